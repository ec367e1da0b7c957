"""Makes modules of the sources that come with it, since Fabric does not have this package."""

import json
import sys
import types
from typing import Any

PACKAGE = "local_spark_mcp"
# Around a JVM's report, which `lsm` cuts down to its cause.
JVM_REPORT = "\x1e"


def load(sources: str, session: dict[str, Any]) -> None:
    """`sources` is a JSON list of names and texts, in the order of import. `session` holds Livy's variables."""
    for package in ("", ".kernel", ".remote", ".spark"):
        _module(PACKAGE + package, __path__=[])
    _module(f"{PACKAGE}.kernel.scope", Json=dict)
    _module(f"{PACKAGE}._native", spark_cause=lambda report: f"{JVM_REPORT}{report}{JVM_REPORT}")
    for name, text in json.loads(sources):
        file = f"/{PACKAGE}/{name.replace('.', '/')}.py"
        exec(compile(text, file, "exec"), vars(_module(f"{PACKAGE}.{name}", __file__=file)))
    sys.modules[f"{PACKAGE}.remote.statements"].begin(session)


def _module(name: str, **attributes: Any) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    parent, _, last = name.rpartition(".")
    vars(module).update(attributes, __package__=name if "__path__" in attributes else parent)
    if parent:
        setattr(sys.modules[parent], last, module)
    return module

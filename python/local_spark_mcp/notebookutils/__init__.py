"""Fabric's `notebookutils`, also known as `mssparkutils`, over the sandbox. Names and parameters are Fabric's."""

import importlib.util
import sys
from types import ModuleType
from typing import Any

from local_spark_mcp.kernel import scope

from . import credentials, env, fs, lakehouse, notebook, runtime, sempy_fabric, session, variableLibrary
from ._common import helper, refusal

__all__ = ["credentials", "env", "fs", "lakehouse", "notebook", "runtime", "session", "variableLibrary"]

mssparkutils = sys.modules[__name__]
help = helper(mssparkutils, "notebookutils")
_replaced: dict[str, ModuleType | None] = {}

for _name in __all__:
    vars(globals()[_name]).update(
        __getattr__=refusal(f"notebookutils.{_name}"), help=helper(globals()[_name], f"notebookutils.{_name}")
    )


def __getattr__(name: str) -> Any:
    if name != "nbResPath":
        refusal("notebookutils")(name)
    running = scope.current()
    if running.notebook and running.notebook.resources:
        return str(running.notebook.resources)
    return running.kernel.settings["project_dir"]


def install() -> None:
    """Makes it importable by Fabric's names. It ships under its own, since the stubs that editors use have those."""
    names: dict[str, ModuleType] = {}
    for package in ("notebookutils", "mssparkutils", "notebookutils.mssparkutils"):
        names |= {package: mssparkutils} | {f"{package}.{name}": globals()[name] for name in __all__}
        names |= {f"{package}.{name}": notebook for name in ("common", "common.exceptions")}
    if "sempy" not in sys.modules and importlib.util.find_spec("sempy") is None:
        sempy = ModuleType("sempy")
        vars(sempy).update(fabric=sempy_fabric, __path__=[], __getattr__=refusal("sempy"))
        names |= {"sempy": sempy, "sempy.fabric": sempy_fabric}
    for name, module in names.items():
        _replaced.setdefault(name, sys.modules.get(name))
        sys.modules[name] = module


def uninstall() -> None:
    while _replaced:
        name, module = _replaced.popitem()
        sys.modules.pop(name, None)
        sys.modules.update({name: module} if module else {})

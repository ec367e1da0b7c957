"""For a host other than the MCP server: turns its `init` into settings, and starts the daemon that it lacks."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from local_spark_mcp import _native
from local_spark_mcp.daemon import own_daemon
from local_spark_mcp.kernel.core import Kernel
from local_spark_mcp.kernel.scope import Json

from .tables import DV_STRATEGY, Tables

# The setting behind each parameter of `init`.
_SETTINGS = {
    **{name: ("spark", name) for name in ("driver_memory", "extra_configs", "env")},
    **{name: ("runtime", name) for name in ("profile", "java_home", "hadoop_home", "default_sql_limit")},
    **{name: ("runtime", name) for name in ("write_mode", "persist_shadow", "state_root")},
    "extra_jars": ("spark", "jars"),
    "extra_packages": ("spark", "packages"),
    "notebooks_root": ("notebooks", "root"),
    "files_mode": ("files", "mode"),
    "files_sync": ("files", "sync"),
    "mirror_root": ("files", "mirror_root"),
    "preload_workers": ("lakehouses", "preload_workers"),
}
_OTHERS = ("app_name", "default_lakehouse", "lakehouses", "onelake", "preload")
_PATHS = ("java_home", "hadoop_home", "state_root", "notebooks_root", "mirror_root")


class Host:
    def __init__(self, params: Json) -> None:
        if unknown := sorted(params.keys() - {*_SETTINGS, *_OTHERS}):
            raise TypeError(f"init has no parameter {', '.join(unknown)}")
        self._params = {name: value for name, value in params.items() if value is not None}
        self.settings = _settings(self._params)
        self.warnings: list[str] = []
        self._registered: dict[str, Json] = {}
        with ExitStack() as self._stack:
            self._daemon = self._stack.enter_context(own_daemon(self.settings))
            for lakehouse in self._params.get("lakehouses", []):
                self.register(lakehouse)
            self._stack = self._stack.pop_all()

    def prepare(self, kernel: Kernel, tables: Tables) -> None:
        """A host expects Spark to be up once `init` answers."""
        if name := self._params.get("default_lakehouse"):
            lakehouse = kernel.find_lakehouse(name)
            schema = self._registered.get(lakehouse["name"], {}).get("default_schema")
            kernel.use_lakehouse(kernel.default, lakehouse, schema if lakehouse["default_schema"] else None)
        kernel.spark.options.app_name = self._params.get("app_name", kernel.spark.options.app_name)
        if self._params.get("preload"):
            tables.preload(self._params["preload"])
        kernel.spark.session(kernel.default)
        if problem := kernel.sandbox["mount_problem"]:
            self.warnings.append(problem)

    def close(self) -> None:
        self._stack.close()

    def register(self, entry: Json) -> Json:
        if missing := [key for key in ("name", "id", "workspace_id") if not entry.get(key)]:
            raise ValueError(f"a lakehouse needs {', '.join(missing)}")
        ids = {"lakehouse": entry["id"], "workspace": entry["workspace_id"]}
        self._daemon.call("attach", name=entry["name"], **ids)
        self._registered[entry["name"]] = entry
        named = {key: entry[key] for key in ("name", "id", "workspace_id")}
        return named | {"schemas": self._schemas(entry), "lakehouses": list(self._registered)}

    def unregister(self, kernel: Kernel, name: str) -> Json:
        known = next((each for each in self._registered if each.lower() == name.lower()), None)
        if known is None:
            raise LookupError(f"no lakehouse {name} is registered, only {', '.join(self._registered)}")
        entry = self._registered[known]
        for context in kernel.contexts.values():
            if context.lakehouse and context.lakehouse["id"] == entry["id"].lower():
                raise ValueError(f"{known} is the default lakehouse of the context {context.id}")
        databases = [known, *(f"{known}__{schema}" for schema in self._schemas(entry))]
        self._daemon.call("detach", name=known)
        del self._registered[known]
        return {"name": known, "dropped_databases": databases, "lakehouses": list(self._registered)}

    def _schemas(self, entry: Json) -> list[str]:
        if entry.get("schemas") is None:
            listed = self._daemon.call("tables", lakehouse=entry["id"], workspace=entry["workspace_id"])
            entry["schemas"] = listed["schemas"]
        return list(entry["schemas"])

    def info(self, kernel: Kernel, tables: Tables) -> Json:
        catalog = kernel.spark.session(kernel.default).catalog
        schemas = {name: self._schemas(entry) for name, entry in self._registered.items()}
        home, shadows = kernel.default.lakehouse, tables.shadow_status()
        return {
            "current_database": catalog.currentDatabase(),
            "current_catalog": catalog.currentCatalog(),
            "databases": [row[0] for row in kernel.default.session.sql("SHOW DATABASES").collect()],
            "lakehouses": list(schemas),
            "lakehouse_schemas": {name: names for name, names in schemas.items() if names},
            "shadow_root": shadows["shadow_root"],
            "shadows": shadows["tables"],
            "deletion_vector_tables": [],
            "dv_strategy": DV_STRATEGY,
            "preload": tables.preload_status(),
            "files_root": home and os.environ["LOCAL_SPARK_FILES_ROOT"],
            "files_link": home and "/lakehouse/default",
            "files_sync": self.settings["files"]["sync"],
            "files_mode": self.settings["files"]["mode"],
            "files_hooks": not kernel.lake.is_mounted,
            "spark_working_dir": home and home["url"],
        }


def _settings(params: Json) -> Json:
    given: dict[str, Any] = {"project_dir": os.getcwd()}
    for name, value in params.items():
        if name in _SETTINGS:
            section, key = _SETTINGS[name]
            given.setdefault(section, {})[key] = os.path.abspath(os.path.expanduser(value)) if name in _PATHS else value
    lakehouses, wanted = params.get("lakehouses", []), params.get("default_lakehouse", "").lower()
    homes = [each for each in lakehouses if each.get("name", "").lower() == wanted]
    if lakehouses:
        given["workspace"] = {"id": (homes or lakehouses)[0].get("workspace_id")}
    if homes:
        given.setdefault("lakehouses", {})["default"] = homes[0].get("id")
    # Only the endpoints: a variable must not change a host's write mode behind its back.
    given["endpoints"] = _native.load_settings(["--no-config"])[0]["endpoints"]
    if (onelake := params.get("onelake") or {}).get("endpoint"):
        given["endpoints"]["host_tokens"] = {"url": onelake["endpoint"], "secret": onelake.get("secret") or ""}
    return _native.default_settings(given)

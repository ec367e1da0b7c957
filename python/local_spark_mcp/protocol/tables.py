"""The methods on tables, shadows and files: the daemon's, in the shapes that hosts expect."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from local_spark_mcp.kernel.core import Kernel
from local_spark_mcp.kernel.scope import Json

# Deletion vectors need no strategy of their own here: such a table is shadowed like any other.
DV_STRATEGY = "clone"


class Tables:
    METHODS = (
        *("list_tables", "mount_table", "mount_tables", "table_features", "preload", "wait_preload", "preload_status"),
        *("shadow_status", "discard_shadow", "restore_shadow", "sync_files", "mirror_status", "clear_mirror"),
    )

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._call = kernel, kernel.daemon.call
        self._preload: Json = {"state": "idle", "lakehouses": {}, "workers": 0, "started_at": None, "finished_at": None}
        self._preloading: threading.Thread | None = None

    def _ids(self, lakehouse: str) -> Json:
        found = self._kernel.find_lakehouse(lakehouse)
        return {"lakehouse": found["id"], "workspace": found["workspace_id"]}

    def _url(self, lakehouse: str, table: str) -> str:
        schema, _, name = table.replace("/", ".").rpartition(".")
        schema = schema or self._kernel.find_lakehouse(lakehouse)["default_schema"]
        found = self._call("find_table", **self._ids(lakehouse), schema=schema, name=name)
        if found is None:
            raise FileNotFoundError(f"{lakehouse} has no table {table}")
        return str(found["url"])

    def list_tables(self, lakehouse: str) -> list[str]:
        tables = self._call("tables", **self._ids(lakehouse))["tables"]
        return ["/".join(filter(None, (table["schema"], table["name"]))) for table in tables]

    def mount_table(self, lakehouse: str, table: str) -> Json:
        url = self._url(lakehouse, table)
        self._call("pin", table=url)
        database = "__".join([lakehouse, *table.replace("/", ".").split(".")[:-1]])
        mode = self._kernel.sandbox["write_mode"]
        return {"lakehouse": lakehouse, "table": table, "database": database, "path": url, "write_mode": mode}

    def _mount_all(self, tally: Json, tables: list[str], workers: int) -> Json:
        def mount(table: str) -> None:
            began = time.monotonic()
            try:
                self.mount_table(tally["lakehouse"], table)
                tally["mounted"].append(table)
            except OSError as error:
                tally["failed"].append({"table": table, "error": str(error)})
            tally["seconds"][table] = round(time.monotonic() - began, 3)

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(mount, tables))
        tally["mounted"].sort()
        return tally

    def mount_tables(self, lakehouse: str, tables: list[str]) -> Json:
        return self._mount_all(_tally(lakehouse), tables, self._kernel.settings["lakehouses"]["preload_workers"])

    def table_features(self, lakehouse: str, tables: list[str]) -> Json:
        def describe(table: str) -> Json:
            try:
                features = self._kernel.daemon.client.table_features(self._url(lakehouse, table))
            except OSError as error:
                return {"features": [], "deletion_vectors": False, "error": str(error)}
            return {"features": features, "deletion_vectors": "deletionVectors" in features, "error": None}

        with ThreadPoolExecutor(self._kernel.settings["lakehouses"]["preload_workers"]) as pool:
            return {"tables": dict(zip(tables, pool.map(describe, tables), strict=True)), "dv_strategy": DV_STRATEGY}

    def preload(self, lakehouses: Any = None, workers: int | None = None) -> Json:
        if self._preload["state"] == "running":
            return self.preload_status()
        wanted = self._wanted(lakehouses)
        count = workers or self._kernel.settings["lakehouses"]["preload_workers"]
        tallies = {name: _tally(name) | {"total": len(tables)} for name, tables in wanted.items()}
        progress = {"state": "running", "lakehouses": tallies, "workers": count, "started_at": time.time()}
        self._preload = progress | {"finished_at": None}

        def work() -> None:
            state = "failed"
            try:
                for name, tables in wanted.items():
                    self._mount_all(tallies[name], tables, count)
                state = "done"
            finally:
                self._preload |= {"state": state, "finished_at": time.time()}

        self._preloading = threading.Thread(target=work, name="preload", daemon=True)
        self._preloading.start()
        return self.preload_status()

    def _wanted(self, given: Any) -> dict[str, list[str]]:
        if isinstance(given, dict):
            return {name: tables or self.list_tables(name) for name, tables in given.items()}
        names = [given] if isinstance(given, str) else given
        if not names or "all" in names:
            names = [lakehouse["name"] for lakehouse in self._call("lakehouses")]
        wanted: dict[str, list[str]] = {}
        for lakehouse, _, table in (name.partition(".") for name in names):
            wanted.setdefault(lakehouse, []).extend([table] if table else self.list_tables(lakehouse))
        return wanted

    def wait_preload(self, timeout: float | None = None) -> Json:
        if self._preloading:
            self._preloading.join(timeout)
        return self.preload_status()

    def preload_status(self) -> Json:
        now = dict(self._preload)
        each = {
            name: {"total": tally["total"], "done": len(tally["mounted"]), "failed": list(tally["failed"])}
            for name, tally in now["lakehouses"].items()
        }
        return now | {
            "lakehouses": each,
            "elapsed_s": now["started_at"] and round((now["finished_at"] or time.time()) - now["started_at"], 3),
            "tables_total": sum(tally["total"] for tally in each.values()),
            "tables_done": sum(tally["done"] for tally in each.values()),
            "tables_failed": sum(len(tally["failed"]) for tally in each.values()),
        }

    def shadow_status(self) -> Json:
        sandbox = self._kernel.sandbox
        return {
            "write_mode": sandbox["write_mode"],
            "shadow_root": sandbox["sandbox_dir"],
            "persistent": sandbox["keeps_shadows"],
            "deletion_vector_tables": [],
            "tables": [_shadow(shadow) for shadow in self._call("shadows")],
        }

    def discard_shadow(self, only: str | None = None, table: str | None = None) -> Json:
        discarded = self._call("discard", only=only, table=table and table.replace("/", "."))
        return {"discarded": len(discarded), "tables": [_shadow(shadow) for shadow in discarded]}

    def restore_shadow(self, table: str, version: int = 0) -> Json:
        rewound = self._call("rewind", table=table.replace("/", "."), local_commits=version)
        return _shadow(rewound.pop("shadow")) | {"restored_to": version} | dict(rewound)

    def sync_files(self, paths: list[str] | None = None, direction: str = "pull", lakehouse: str | None = None) -> Json:
        paths = paths or (self._kernel.settings["files"]["sync"] if direction == "pull" else [])
        return dict(self._call("sync", direction=direction, lakehouse=lakehouse, paths=paths))

    def mirror_status(self) -> Json:
        status, root = self._call("status"), self._kernel.lake.root
        lakehouses = {
            each["name"]: each | {"mirror_dir": f"{root}/{each['name']}/Files", "pulled": [], "fetched": []}
            for each in status["lakehouses"]
        }
        return {
            "root": status["cache_dir"],
            "write_mode": self._kernel.sandbox["write_mode"],
            "files_mode": self._kernel.settings["files"]["mode"],
            "total_files": sum(each["fetched_files"] + each["local_files"] for each in lakehouses.values()),
            "total_bytes": sum(each["fetched_bytes"] + each["local_bytes"] for each in lakehouses.values()),
            "lakehouses": lakehouses,
        }

    def clear_mirror(self, lakehouse: str | None = None, paths: list[str] | None = None) -> Json:
        cleared = self._call("clear", lakehouse=lakehouse, paths=paths or [], edits=False)
        names = [lakehouse] if lakehouse else [each["name"] for each in self._call("lakehouses")]
        return {"removed": cleared["cached_files"], "lakehouses": names}


def _tally(lakehouse: str) -> Json:
    return {"lakehouse": lakehouse, "mounted": [], "failed": [], "seconds": {}}


def _shadow(shadow: Json) -> Json:
    """A version counts local commits, so 0 is the table as it was pinned."""
    return {
        "lakehouse": shadow["lakehouse"],
        "table": shadow["table"],
        "path": shadow["url"],
        "state": "read" if shadow["state"] == "read" else "written",
        "version": shadow["local_commits"],
        "cloned_at": shadow["pinned_at"],
        "registered": shadow["state"] != "dropped",
    }

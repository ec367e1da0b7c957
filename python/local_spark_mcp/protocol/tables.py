"""The methods on tables, shadows and files: the daemon's, in the shapes that hosts expect."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from local_spark_mcp import _native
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
        self._preload: Json = {"state": "idle", "workers": 0, "started_at": None, "finished_at": None}
        self._planned: _native.Preload | None = None
        self._preloading: threading.Thread | None = None

    def list_tables(self, lakehouse: str) -> list[str]:
        found = self._kernel.find_lakehouse(lakehouse)
        tables = self._call("tables", lakehouse=found["id"], workspace=found["workspace_id"])["tables"]
        return ["/".join(filter(None, (table["schema"], table["name"]))) for table in tables]

    def mount_table(self, lakehouse: str, table: str) -> Json:
        url = self._kernel.catalog().table_url(lakehouse, table)
        self._call("pin", table=url)
        database = "__".join([lakehouse, *table.replace("/", ".").split(".")[:-1]])
        mode = self._kernel.sandbox["write_mode"]
        return {"lakehouse": lakehouse, "table": table, "database": database, "path": url, "write_mode": mode}

    def mount_tables(self, lakehouse: str, tables: list[str]) -> Json:
        planned = self._kernel.catalog().plan_preload([f"{lakehouse}.{table}" for table in tables])
        planned.run()
        tally = planned.tallies().get(lakehouse, {"mounted": [], "failed": {}, "seconds": {}})
        return {
            "lakehouse": lakehouse,
            "mounted": tally["mounted"],
            "failed": _failed(tally),
            "seconds": tally["seconds"],
        }

    def table_features(self, lakehouse: str, tables: list[str]) -> Json:
        catalog = self._kernel.catalog()

        def describe(table: str) -> Json:
            try:
                features = self._kernel.daemon.client.table_features(catalog.table_url(lakehouse, table))
            except OSError as error:
                return {"features": [], "deletion_vectors": False, "error": str(error)}
            return {"features": features, "deletion_vectors": "deletionVectors" in features, "error": None}

        with ThreadPoolExecutor(self._kernel.settings["lakehouses"]["preload_workers"]) as pool:
            return {"tables": dict(zip(tables, pool.map(describe, tables), strict=True)), "dv_strategy": DV_STRATEGY}

    def preload(self, lakehouses: Any = None, workers: int | None = None) -> Json:
        if self._preload["state"] == "running":
            return self.preload_status()
        count = workers or self._kernel.settings["lakehouses"]["preload_workers"]
        self._planned = planned = self._kernel.catalog(count).plan_preload(_preload_names(lakehouses))
        self._preload = {"state": "running", "workers": count, "started_at": time.time(), "finished_at": None}

        def work() -> None:
            planned.run()
            self._preload |= {"state": "done", "finished_at": time.time()}

        self._preloading = threading.Thread(target=work, name="preload", daemon=True)
        self._preloading.start()
        return self.preload_status()

    def wait_preload(self, timeout: float | None = None) -> Json:
        if self._preloading:
            self._preloading.join(timeout)
        return self.preload_status()

    def preload_status(self) -> Json:
        now = dict(self._preload)
        each = {
            name: {"total": tally["total"], "done": len(tally["mounted"]), "failed": _failed(tally)}
            for name, tally in (self._planned.tallies() if self._planned else {}).items()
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


def _preload_names(given: Any) -> list[str]:
    """A host gives one name, a list of them, or each lakehouse's tables."""
    if isinstance(given, dict):
        return [name for home, tables in given.items() for name in [f"{home}.{t}" for t in tables or []] or [home]]
    return [given] if given and isinstance(given, str) else given or ["all"]


def _failed(tally: Json) -> list[Json]:
    return [{"table": table, "error": error} for table, error in tally["failed"].items()]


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

"""Looks up lakehouses and their tables."""

import builtins
from typing import Any

from local_spark_mcp.kernel import scope

from ._common import Record

__all__ = ["get", "getWithProperties", "list", "listTables"]


def _find(name: str, workspace: str | None) -> Any:
    return scope.current().kernel.daemon.call("lakehouse", name=name or "default", workspace=workspace or None)


def _describe(found: dict[str, Any]) -> Record:
    base = f"https://onelake.dfs.fabric.microsoft.com/{found['workspace_id']}/{found['id']}"
    properties = Record(abfsPath=found["url"].rstrip("/"), oneLakeFilesPath=f"{base}/Files")
    properties["oneLakeTablesPath"] = f"{base}/Tables"
    if found["default_schema"]:
        properties["defaultSchema"] = found["default_schema"]
    names = {"id": found["id"], "displayName": found["name"], "workspaceId": found["workspace_id"]}
    return Record(names, type="Lakehouse", description="", properties=properties)


def get(name: str = "", workspaceId: str = "") -> Record:
    return _describe(_find(name, workspaceId))


getWithProperties = get


def list(workspaceId: str = "", maxResults: int = 1000) -> builtins.list[Record]:
    found = scope.current().kernel.daemon.call("lakehouses", workspace=workspaceId or None)
    return [_describe(each) for each in found[:maxResults]]


def listTables(lakehouse: str = "", workspaceId: str = "", maxResults: int = 1000) -> builtins.list[Record]:
    home = _find(lakehouse, workspaceId)
    tables = scope.current().kernel.daemon.call("tables", lakehouse=home["id"], workspace=home["workspace_id"])[
        "tables"
    ]
    return [
        Record(name=table["name"], schema=table["schema"], type="Managed", format="delta", location=table["url"])
        for table in tables[:maxResults]
    ]

"""Facts about the run."""

import getpass
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from local_spark_mcp.kernel import scope

__all__ = ["context", "getCurrentWorkspaceId"]


class _Context(Mapping[str, Any]):
    """Always of the notebook that reads it, even if it was imported by name in another."""

    def __getitem__(self, key: str) -> Any:
        return _facts()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(_facts())

    def __len__(self) -> int:
        return len(_facts())

    def __repr__(self) -> str:
        return repr(_facts())


def _facts() -> dict[str, Any]:
    running = scope.current()
    root, workspace = running.lineage[0], running.kernel.sandbox["workspace"]
    lakehouse = running.context.lakehouse or {}
    user = None
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    return {
        "currentNotebookName": running.notebook and running.notebook.name,
        "currentNotebookId": running.notebook and running.notebook.id,
        "currentWorkspaceName": workspace["name"],
        "currentWorkspaceId": workspace["id"],
        "defaultLakehouseName": lakehouse.get("name"),
        "defaultLakehouseId": lakehouse.get("id"),
        "defaultLakehouseWorkspaceName": lakehouse.get("workspace_name"),
        "defaultLakehouseWorkspaceId": lakehouse.get("workspace_id"),
        "rootNotebookName": root.notebook and root.notebook.name,
        "rootNotebookId": root.notebook and root.notebook.id,
        "rootWorkspaceName": workspace["name"],
        "rootWorkspaceId": workspace["id"],
        "activityId": root.id,
        "currentRunId": running.id,
        "parentRunId": running.parent and running.parent.id,
        "rootRunId": root.id,
        "isForPipeline": False,
        "isForInteractive": running.parent is None,
        "isReferenceRun": running.parent is not None,
        "userName": user,
        "userId": None,
        "productType": "Fabric",
    }


context = _Context()


def getCurrentWorkspaceId() -> str:
    return str(context["currentWorkspaceId"])

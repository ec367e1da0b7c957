"""Runs other notebooks."""

import builtins
from typing import Any, NoReturn

from local_spark_mcp import _native
from local_spark_mcp.kernel import scope
from local_spark_mcp.kernel.children import NotebookFailed, Schedule
from local_spark_mcp.kernel.errors import NotebookExit

from ._common import Record

__all__ = ["exit", "list", "run", "runMultiple", "validateDAG"]

DEFAULT_TIMEOUT_SECONDS = 90


class RunMultipleFailedException(NotebookFailed):
    """`result` is what `runMultiple` would have returned."""

    def __init__(self, message: str, result: dict[str, Any]) -> None:
        super().__init__(message)
        self.result = result


def exit(value: object = "") -> NoReturn:
    raise NotebookExit("" if value is None else str(value))


def run(
    path: str,
    timeout_seconds: float | None = DEFAULT_TIMEOUT_SECONDS,
    arguments: dict[str, Any] | None = None,
    workspace: str | None = "",
    *,
    timeoutSeconds: float | None = None,
) -> str:
    """Returns the notebook's exit value. The timeout is for each of its cells."""
    activity = {"name": path, "workspace": workspace, "timeoutPerCellInSeconds": timeoutSeconds or timeout_seconds}
    dag = _native.parse_dag({"activities": [activity], "timeoutInSeconds": 0})
    dag["activities"][0] |= {"args": arguments or {}}
    outcome = Schedule(dag).run()[path]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def runMultiple(
    dag: Any,
    config: dict[str, Any] | None = None,
    *,
    timeoutInSeconds: float | None = None,
    concurrency: int | None = None,
) -> dict[str, Any]:
    graph = _native.parse_dag(dag)
    graph["timeout_seconds"] = timeoutInSeconds or graph["timeout_seconds"]
    graph["concurrency"] = max(1, concurrency or graph["concurrency"])
    outcomes = Schedule(graph).run()
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Exception)}
    result = {
        name: {"exitVal": "" if name in failures else outcome, "exception": failures.get(name)}
        for name, outcome in outcomes.items()
    }
    if failures:
        heading = f"{len(failures)} of {len(outcomes)} notebooks did not succeed"
        raise RunMultipleFailedException("\n".join([heading, *map(str, failures.values())]), result)
    return result


def validateDAG(dag: Any) -> bool:
    """Raises for a repeated name, a missing dependency or a cycle."""
    return bool(_native.parse_dag(dag))


def list(workspaceId: str = "", maxResults: int = 1000) -> builtins.list[Record]:
    kernel = scope.current().kernel
    root, own = kernel.settings["notebooks"]["root"], kernel.sandbox["workspace"]["id"]
    if root and workspaceId in ("", own):
        found = _native.notebooks(root)
    else:
        found = [
            item for item in kernel.daemon.call("items", workspace=workspaceId or None) if item["kind"] == "Notebook"
        ]
    shared = {"type": "Notebook", "description": "", "workspaceId": workspaceId or own}
    return [Record(shared, id=item["id"], displayName=item["name"]) for item in found[:maxResults]]

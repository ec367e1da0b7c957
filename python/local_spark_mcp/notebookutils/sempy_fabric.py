"""The calls of `sempy.fabric` that only look up ids and names, for where sempy is not installed."""

from typing import Any

from local_spark_mcp.kernel import scope

from ._common import refusal
from .runtime import context

__getattr__ = refusal("sempy.fabric")


def get_workspace_id() -> str:
    """The default lakehouse's workspace, else the notebook's."""
    return str(context["defaultLakehouseWorkspaceId"] or context["currentWorkspaceId"])


def get_notebook_workspace_id() -> str:
    return str(context["currentWorkspaceId"])


def get_lakehouse_id() -> str:
    return str(context["defaultLakehouseId"] or "")


def get_artifact_id() -> str:
    return str(context["currentNotebookId"] or "")


def _call(method: str, **params: Any) -> list[dict[str, str]]:
    return list(scope.current().kernel.daemon.call(method, **params))


def _one(what: str, wanted: object, among: list[dict[str, str]]) -> dict[str, str]:
    text = str(wanted)
    found = [each for each in among if each["name"] == text]
    found = found or [each for each in among if text.lower() in (each["id"], each["name"].lower())]
    if len(found) != 1:
        raise ValueError(f"{'more than one' if found else 'no'} {what} is named {text!r}")
    return found[0]


def _workspace(workspace: object) -> dict[str, str]:
    own: dict[str, str] = scope.current().kernel.sandbox["workspace"]
    wanted = str(workspace or get_workspace_id())
    return own if wanted in own.values() else _one("workspace", wanted, _call("workspaces"))


def _items(type: str | None, workspace: object) -> list[dict[str, str]]:
    found = _call("items", workspace=_workspace(workspace)["id"])
    return [item for item in found if type is None or item["kind"].lower() == type.lower()]


def resolve_workspace_id(workspace: object = None) -> str:
    return _workspace(workspace)["id"]


def resolve_workspace_name(workspace: object = None) -> str:
    return _workspace(workspace)["name"]


def resolve_workspace_name_and_id(workspace: object = None) -> tuple[str, str]:
    return resolve_workspace_name(workspace), resolve_workspace_id(workspace)


def resolve_item_id(item_name: str, type: str | None = None, workspace: object = None) -> str:
    return _one(type or "item", item_name, _items(type, workspace))["id"]


def resolve_item_name(item_id: object, type: str | None = None, workspace: object = None) -> str:
    return _one(type or "item", item_id, _items(type, workspace))["name"]


def list_items(type: str | None = None, workspace: object = None) -> Any:
    import pandas

    home = resolve_workspace_id(workspace)
    rows = [(item["id"], item["name"], "", item["kind"], home) for item in _items(type, workspace)]
    return pandas.DataFrame(rows, columns=["Id", "Display Name", "Description", "Type", "Workspace Id"])


def list_workspaces() -> Any:
    import pandas

    rows = [(each["id"], each["name"], "Workspace") for each in _call("workspaces")]
    return pandas.DataFrame(rows, columns=["Id", "Name", "Type"])

"""Finds notebooks and variable libraries: in the Git export if there is one, else in the workspace."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from local_spark_mcp import _native

from .scope import Json

if TYPE_CHECKING:
    from .core import Kernel


@dataclass
class Notebook:
    name: str
    id: str | None
    # None for one that was fetched from the workspace.
    path: str | None
    cells: list[Json]
    lakehouse: Json | None
    environment: Json | None
    python_only: bool
    warnings: list[str]
    faults: list[Json]

    @property
    def resources(self) -> Path | None:
        """The folder that holds its `builtin`, as Git integration writes it."""
        folder = Path(self.path).parent / "Resources" if self.path else None
        return folder if folder and (folder / "builtin").is_dir() else None


def notebook(kernel: Kernel, reference: str, beside: Notebook | None = None, workspace: str | None = None) -> Notebook:
    """By path, else by display name. `beside` is the notebook that asks for it."""
    own, project = kernel.sandbox["workspace"], kernel.settings["project_dir"]
    if workspace and workspace.lower() not in (own["id"], own["name"].lower()):
        return _fetch(kernel, reference, workspace)
    # Local-only mode has nothing to fetch from.
    root = export(kernel) or (project if kernel.sandbox["local_only"] else None)
    item = _native.find_notebook(reference, beside.path if beside else None, project, root)
    return Notebook(**item, **_native.read_notebook(item["path"])) if item else _fetch(kernel, reference, None)


def _fetch(kernel: Kernel, name: str, workspace: str | None) -> Notebook:
    name = name.lstrip("/")
    parts = kernel.daemon.call("definition", item=name, kind="Notebook", workspace=workspace)["parts"]
    parsed = _native.notebook_from_definition(name, parts)
    listed = kernel.daemon.call("items", workspace=workspace)
    same = (item for item in listed if name.lower() in (item["name"].lower(), item["id"]))
    item: Json = next((item for item in same if item["kind"] == "Notebook"), {"name": name, "id": None})
    return Notebook(item["name"], item["id"], None, **parsed)


def library(kernel: Kernel, name: str) -> Json:
    """A variable library's values, under `notebooks.value_set` or else the active set."""
    chosen = kernel.settings["notebooks"]["value_set"]
    try:
        if root := export(kernel):
            # An export does not record which set is active.
            return _native.resolve_variables(_native.library_parts(name, root), chosen or _active_set(kernel, name))
    except FileNotFoundError:
        if not has_fabric(kernel):
            raise
    found = kernel.daemon.call("definition", item=name, kind="VariableLibrary")
    return _native.resolve_variables(found["parts"], chosen or found["active_value_set"])


def export(kernel: Kernel) -> str | None:
    """A folder workspace is laid out as an export is."""
    root: str | None = kernel.settings["notebooks"]["root"] or kernel.settings["workspace"]["path"]
    return root


def has_fabric(kernel: Kernel) -> bool:
    return not (kernel.sandbox["local_only"] or kernel.settings["workspace"]["path"])


def _active_set(kernel: Kernel, name: str) -> str | None:
    try:
        found = kernel.daemon.call("definition", item=name, kind="VariableLibrary") if has_fabric(kernel) else {}
    except FileNotFoundError:
        return None
    return found.get("active_value_set")


def variable(kernel: Kernel, reference: str) -> Any:
    """The value of `$(/**/library/variable)`."""
    name, key = _native.split_variable(reference)
    values = library(kernel, name)
    if key not in values:
        raise KeyError(f"the variable library {name} has no {key}, only {', '.join(values)}")
    return values[key]

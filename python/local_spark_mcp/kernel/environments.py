"""The Spark confs of a notebook's environment: from the Git export if it is there, else from the workspace."""

from __future__ import annotations

import errno
import re
from pathlib import Path
from typing import TYPE_CHECKING

from local_spark_mcp import _native

from . import items
from .output import SHORTEST_SECRET_LINE

if TYPE_CHECKING:
    from .core import Kernel

# The names whose values Spark hides.
_SECRET = re.compile(r"(?i)secret|password|token|access[.]?key")
# Storage credentials. Only the daemon signs in, so Spark is never given them.
_AZURE = re.compile(r"(spark\.hadoop\.)?fs\.azure\.")


def confs(kernel: Kernel, notebook: items.Notebook, warnings: list[str]) -> dict[str, str]:
    """Without those that the user's `spark.extra_configs` set."""
    if notebook.environment is None or notebook.python_only:
        return {}
    try:
        found = _read(kernel, notebook, **notebook.environment)
    except (FileNotFoundError, PermissionError) as error:
        warnings.append(f"its environment cannot be read, so its Spark confs are the server's: {error.strerror}")
        return {}
    warnings.append("its environment's Spark confs apply, but its libraries are the server's")
    for key, value in found.items():
        if _SECRET.search(key) and len(value) >= SHORTEST_SECRET_LINE:
            kernel.output.secrets.add(value)
    own = kernel.spark.options.extra_configs
    return {key: value for key, value in found.items() if key not in own and not _AZURE.match(key)}


def _read(kernel: Kernel, notebook: items.Notebook, id: str, workspace_id: str | None) -> dict[str, str]:
    # A notebook with a logicalId lies in an export, even if no root is set.
    root = items.export(kernel) or (notebook.id and notebook.path and Path(notebook.path).parents[1])
    if root and (exported := _native.environment_confs(id, root)) is not None:
        return exported
    if not items.has_fabric(kernel) or kernel.settings["runtime"]["offline"]:
        raise FileNotFoundError(errno.ENOENT, f"none under notebooks.root has the logicalId {id}")
    return dict(kernel.daemon.call("environment_confs", item=id, workspace=workspace_id))

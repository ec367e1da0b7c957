"""Microsoft Fabric on your own machine: `/lakehouse`, Spark and Delta, in a sandbox."""

from __future__ import annotations

# Importing `typing` for this would cost the server and the daemon a megabyte each.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .api import Mount, NotebookError, Session, mount, session

__all__ = ["Mount", "NotebookError", "Session", "mount", "session"]


def __getattr__(name: str) -> Any:
    # The commands import this package too, and must start without the kernel's modules.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import api

    return getattr(api, name)

"""Microsoft Fabric on your own machine: `/lakehouse`, Spark and Delta, in a sandbox."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import Mount, NotebookError, Session, mount, session

__all__ = ["Mount", "NotebookError", "Session", "mount", "session"]


def __getattr__(name: str) -> Any:
    # The commands import this package too, and must start without the kernel's modules.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import api

    return getattr(api, name)

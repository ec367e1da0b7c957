"""Each child notebook's own pyplot figures."""

from __future__ import annotations

import sys
from typing import Any

from local_spark_mcp.hooks.imports import when_imported

from .. import scope


class _Figures:
    """Takes the place of pyplot's register of open figures, whose last entry is the current one."""

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def __get__(self, *_: Any) -> Any:
        child = scope.child()
        return child.figures if child else self._shared


def install() -> None:
    when_imported("matplotlib._pylab_helpers", lambda module: setattr(module.Gcf, "figs", _Figures(module.Gcf.figs)))


def show() -> None:
    """After a child's cell. IPython's own hook for this keeps state that notebooks on threads cannot share."""
    if scope.current().figures and "inline" in sys.modules["matplotlib"].get_backend():
        sys.modules["matplotlib.pyplot"].show()

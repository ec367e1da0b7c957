"""Changes a module once it is imported, so that a library that no cell uses is never loaded."""

from __future__ import annotations

import importlib.util
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Change = Callable[[Any], None]

_changes: dict[str, Change] = {}


def when_imported(name: str, change: Change) -> None:
    """Calls `change(module)` now or after the import. A module takes one change, however often it is asked for."""
    if not _changes:
        sys.meta_path.insert(0, _Finder())
    if name not in _changes:
        _changes[name] = change
        if name in sys.modules:
            change(sys.modules[name])


class _Finder:
    def __init__(self) -> None:
        self._own = threading.local()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _changes or name in sys.modules or getattr(self._own, "searching", False):
            return None
        self._own.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._own.searching = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, _changes[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, change: Change) -> None:
        self._loader, self._change = loader, change

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__:
            module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._change(module)

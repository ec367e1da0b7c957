"""Where each child notebook's output goes, so that one that redirects or captures it takes only its own."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from .. import scope

_IN_SYS = ("stdout", "stderr", "displayhook")
_shared: dict[str, Any] = {}


class _ForNativeCode:
    """`print` looks in the dict of `sys`, past its class."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(getattr(sys, self.__name), attribute)


def of_caller(name: str) -> property:
    """An attribute that a child sets only for itself and its own children."""

    def read(_: ModuleType) -> Any:
        child = scope.child()
        chosen = (each.streams[name] for each in reversed(child.lineage if child else []) if name in each.streams)
        return next(chosen, _shared[name])

    def assign(_: ModuleType, stream: Any) -> None:
        child = scope.child()
        streams = child.streams if child else _shared
        if not isinstance(stream, _ForNativeCode):
            streams[name] = stream
        elif child:
            # `mock.patch` puts back what it found in the dict.
            streams.pop(name, None)

    return property(read, assign)


class _Sys(ModuleType):
    stdout, stderr, displayhook = map(of_caller, _IN_SYS)

    def __reduce__(self) -> Any:
        """For a UDF that uses `sys`, since cloudpickle knows a module by its exact class."""
        return importlib.import_module, ("sys",)


# Never freed, since `print` holds no reference to the one that it uses.
_FOR_NATIVE_CODE = {name: _ForNativeCode(name) for name in ("stdout", "stderr")}
_lock = threading.Lock()
_runs = 0


@contextmanager
def kept_apart() -> Iterator[None]:
    global _runs
    with _lock:
        if not _runs:
            _shared.update({name: getattr(sys, name) for name in _IN_SYS})
            sys.__class__ = _Sys
            vars(sys).update(_FOR_NATIVE_CODE)
        _runs += 1
    try:
        yield
    finally:
        with _lock:
            _runs -= 1
            if not _runs:
                vars(sys).update({name: _shared[name] for name in _IN_SYS})
                sys.__class__ = ModuleType

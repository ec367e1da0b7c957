"""On Fabric a child notebook has a process of its own. Here it gets its own copy of what notebooks commonly change in
one: environment variables and pyplot's figures."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import chdir, contextmanager
from typing import Any

from local_spark_mcp.hooks.imports import when_imported
from local_spark_mcp.hooks.wrapping import around

from . import scope
from .scope import Scope

# Where `env` stands among the arguments of `Popen.__init__`.
_ENV_POSITION = 11


class _Variables(MutableMapping[Any, Any]):
    """Takes the place of the dict inside `os.environ`. Native code still sees whichever value was set last."""

    def __init__(self, shared: dict[Any, Any]) -> None:
        self._shared = shared
        self.copies: dict[Scope | None, dict[Any, Any]] = {}

    def _own(self) -> dict[Any, Any]:
        return self.copies.get(scope.child(), self._shared)

    def _to_change(self, name: Any) -> list[dict[Any, Any]]:
        if not self.copies:
            return [self._shared]
        # A module is imported once for all notebooks, so what its import sets must reach them all.
        is_import = any(frame.f_code.co_name == "exec_module" for frame, _ in traceback.walk_stack(None))
        return [self._shared, *self.copies.values()] if is_import else [self._own()]

    def __getitem__(self, name: Any) -> Any:
        return self._own()[name]

    def __setitem__(self, name: Any, value: Any) -> None:
        for variables in self._to_change(name):
            variables[name] = value

    def __delitem__(self, name: Any) -> None:
        if name not in self._own():
            raise KeyError(name)
        for variables in self._to_change(name):
            variables.pop(name, None)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._own()))

    def __len__(self) -> int:
        return len(self._own())

    def __reduce__(self) -> Any:
        """For `deepcopy`, and for a UDF that takes `os.environ` along."""
        return dict, (self._own(),)

    def copy_for(self, child: Scope) -> None:
        self.copies[child] = dict(self.copies.get(child.parent, self._shared))

    def end(self, child: Scope) -> None:
        """Leaves native code the value of a child that still runs, else the shared one."""
        own = self.copies.pop(child)
        for name in {name for name in [*own, *self._shared] if own.get(name) != self._shared.get(name)}:
            values = [copy.get(name) for copy in self.copies.values() if copy.get(name) != self._shared.get(name)]
            if (value := [self._shared.get(name), *values][-1]) is None:
                os.unsetenv(name)
            else:
                os.putenv(name, value)


class _Figures:
    """Takes the place of pyplot's register of open figures, whose last entry is the current one."""

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def __get__(self, *_: Any) -> Any:
        child = scope.child()
        return child.figures if child else self._shared


@functools.cache
def _install() -> _Variables:
    """Not before the first child, so that other sessions pay nothing."""
    variables = _Variables(vars(os.environ)["_data"])
    for environ in (os.environ, getattr(os, "environb", os.environ)):
        vars(environ)["_data"] = variables

    def start(original: Callable[..., None], thread: threading.Thread) -> None:
        scope.assign(thread, scope.child())
        original(thread)

    def popen(original: Callable[..., None], /, *args: Any, **options: Any) -> None:
        if variables.copies and len(args) <= _ENV_POSITION and options.get("env") is None:
            options["env"] = dict(os.environ)
        original(*args, **options)

    def system(original: Callable[..., int], /, command: Any) -> int:
        if not variables.copies:
            return original(command)
        code = subprocess.call(command, shell=True)
        # On POSIX it gives what `wait` does.
        return code if sys.platform == "win32" else -code if code < 0 else code << 8

    around(os, "system", system)
    around(threading.Thread, "start", start)
    around(subprocess.Popen, "__init__", popen)
    when_imported("matplotlib._pylab_helpers", lambda module: setattr(module.Gcf, "figs", _Figures(module.Gcf.figs)))
    return variables


_lock = threading.Lock()


@contextmanager
def of(child: Scope) -> Iterator[None]:
    """For the child's own thread."""
    with _lock:
        variables = _install()
        variables.copy_for(child)
    scope.begin_child(child)
    try:
        yield
    finally:
        child.ended = True
        with _lock:
            variables.end(child)


@contextmanager
def kept_for_parent() -> Iterator[None]:
    """Around a run of children. Two that redirect their output at once would each restore the other's."""
    streams = sys.stdout, sys.stderr
    try:
        with chdir(os.getcwd()):
            yield
    finally:
        sys.stdout, sys.stderr = streams


def show_figures() -> None:
    """After a child's cell. IPython's own hook for this keeps state that notebooks on threads cannot share."""
    if scope.current().figures and "inline" in sys.modules["matplotlib"].get_backend():
        sys.modules["matplotlib.pyplot"].show()

"""On Fabric a child notebook has a process of its own. Here it has a thread, and these modules keep apart what
notebooks commonly change in a process."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from local_spark_mcp.hooks.wrapping import around

from .. import scope
from ..scope import Scope
from . import directory, figures, streams, variables

_lock = threading.Lock()


@functools.cache
def _install() -> variables.Variables:
    """Not before the first child, so that other sessions pay nothing."""

    def start(original: Callable[..., None], thread: threading.Thread) -> None:
        scope.assign(thread, scope.child())
        original(thread)

    around(threading.Thread, "start", start)
    directory.install()
    figures.install()
    return variables.install()


@contextmanager
def of(child: Scope) -> Iterator[None]:
    """For the child's own thread."""
    with _lock:
        environment = _install()
        environment.copy_for(child)
    scope.begin_child(child)
    try:
        yield
    finally:
        child.ended = True
        with _lock:
            environment.end(child)


@contextmanager
def of_children() -> Iterator[None]:
    """For their parent's thread, around a run of them."""
    try:
        with streams.kept_apart():
            yield
    finally:
        directory.await_use()

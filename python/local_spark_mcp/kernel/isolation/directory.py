"""A process has one working directory. So a child notebook that changes it runs alone from then until it ends."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from local_spark_mcp.hooks.wrapping import around

from .. import scope
from ..scope import Scope

_POLL_SECONDS = 0.02


@dataclass
class _Turn:
    child: Scope
    go_back: Callable[[], None]


_lock = threading.Lock()
# Each child that is under way, and whether it is waiting here.
_waits: dict[Scope, bool] = {}
# A turn lies within that of an ancestor.
_turns: list[_Turn] = []


def install() -> None:
    def chdir(original: Callable[[Any], None], /, path: Any) -> None:
        if child := scope.child():
            _wait(child, original)
        original(path)

    around(os, "chdir", chdir)


def await_use() -> None:
    """Returns once the working directory is that of the calling notebook."""
    with _lock:
        _drop_finished()
    if child := scope.child():
        _wait(child, None)


def _wait(child: Scope, chdir: Callable[[str], None] | None) -> None:
    # In steps, since a child's thread can be stopped only between them.
    while not _is_finished(child):
        if _may_go_on(child, chdir):
            return
        child.kernel.output.notify("a child notebook changed the working directory, so the children took turns")
        for each in child.lineage:
            each.cell_began = time.monotonic()
        time.sleep(_POLL_SECONDS)
    raise KeyboardInterrupt


def _may_go_on(child: Scope, chdir: Callable[[str], None] | None) -> bool:
    """Given `chdir`, it also begins the child's turn."""
    with _lock:
        _drop_finished()
        _waits[child] = True
        holder = _turns[-1].child if _turns else None
        if holder and holder not in child.lineage:
            return False
        if chdir and holder is not child:
            # A parent does not go on before `await_use`.
            if {each for each, waits in _waits.items() if not waits} - {each.parent for each in _waits}:
                return False
            earlier = os.getcwd()
            _turns.append(_Turn(child, lambda: chdir(earlier)))
        _waits[child] = False
        return True


def _drop_finished() -> None:
    for child in list(filter(_is_finished, _waits)):
        del _waits[child]
    while _turns and _is_finished(_turns[-1].child):
        # The child may have removed that folder.
        with suppress(OSError):
            _turns.pop().go_back()


def _is_finished(child: Scope) -> bool:
    return child.ended or child.stopped

"""Raises `KeyboardInterrupt` in the request that it was meant for, and never in the next."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

MESSAGE = "KeyboardInterrupt: stopped on request"


@dataclass(eq=False)
class Request:
    id: Any
    method: str
    context: str
    began: float = field(default_factory=time.monotonic)
    interrupt_requested: bool = False
    # Asked for, and not raised yet.
    owed: bool = False
    shields: int = 0


_running: Request | None = None


def running() -> Request | None:
    return _running


def install() -> None:
    signal.signal(signal.SIGINT, lambda *_: _raise_if_owed())


def _raise_if_owed() -> None:
    if _running and _running.owed and not _running.shields:
        _running.owed = False
        raise KeyboardInterrupt


@contextmanager
def interruptible(request: Request) -> Iterator[None]:
    """For the main thread, around one request."""
    global _running
    # A cell may have put a handler of its own in place.
    install()
    try:
        _running = request
        _raise_if_owed()
        yield
    finally:
        _running = None


@contextmanager
def shielded() -> Iterator[None]:
    """Holds an interrupt back while state is put in order."""
    request = _running if threading.current_thread() is threading.main_thread() else None
    if request:
        request.shields += 1
    try:
        yield
    finally:
        if request:
            request.shields -= 1


def check() -> None:
    """Between cells: an interrupt that a cell swallowed still ends its notebook."""
    if _running and _running.interrupt_requested:
        raise KeyboardInterrupt


def interrupt(request: Request) -> None:
    """From any thread. The request need not have begun."""
    request.interrupt_requested = request.owed = True
    deliver()


def note_if_lost(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised in a finalizer, and py4j runs many."""
    if unraisable.exc_type is KeyboardInterrupt and _running:
        _running.owed = True
    else:
        sys.__unraisablehook__(unraisable)


def deliver() -> None:
    """Has the main thread raise the interrupt that it owes, if any."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        # Sent to that very thread, so that it also wakes from a sleep or a read.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def caused(error: BaseException) -> bool:
    """Whether an interrupt is behind `error`, which may be that of a job that it cancelled."""
    return isinstance(error, KeyboardInterrupt) or bool(_running and _running.interrupt_requested)

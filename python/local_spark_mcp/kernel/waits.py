"""On Windows no signal ends a wait for a lock, a thread or a process. So these wait in steps, and an interrupt comes
between two."""

import _thread
import functools
import math
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# Too short to notice after an interrupt.
STEP_SECONDS = 0.1


def _steps(timeout: float | None) -> Iterator[float]:
    """Shorter timeouts that add up to this one. Only the main thread is interrupted, so others wait in longer ones."""
    step = STEP_SECONDS if threading.get_ident() == threading.main_thread().ident else 3600
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while (left := deadline - time.monotonic()) > step:
        yield step
    yield max(left, 0)


class _Waiter:
    """What a `Condition` sleeps on, and so an `Event`, a `Queue` and a `Future` too."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self.release = self._lock.release

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._lock.acquire(False):
            return True
        return blocking and any(self._lock.acquire(True, step) for step in _steps(None if timeout < 0 else timeout))


@functools.cache
def install() -> None:
    real_join, real_wait, real_communicate = threading.Thread.join, subprocess.Popen.wait, subprocess.Popen.communicate

    def join(self: threading.Thread, timeout: float | None = None) -> None:
        for step in _steps(timeout):
            real_join(self, step)
            if not self.is_alive():
                return

    def wait(self: Any, timeout: float | None = None) -> Any:
        for step in _steps(timeout):
            with suppress(subprocess.TimeoutExpired):
                return real_wait(self, step)
        raise subprocess.TimeoutExpired(self.args, timeout or 0)

    def communicate(self: Any, input: Any = None, timeout: float | None = None) -> Any:
        # With a timeout, other threads read the pipes, and this one joins them.
        return real_communicate(self, input, math.inf if timeout is None else timeout)

    setattr(threading, "_allocate_lock", _Waiter)  # noqa: B010
    for owner, stepwise in ((threading.Thread, join), (subprocess.Popen, wait), (subprocess.Popen, communicate)):
        setattr(owner, stepwise.__name__, functools.wraps(getattr(owner, stepwise.__name__))(stepwise))

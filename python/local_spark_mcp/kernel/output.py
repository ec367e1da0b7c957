"""What a cell prints and draws, with secrets taken out."""

from __future__ import annotations

import io
import json
import os
import re
import sys
import threading
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from local_spark_mcp import _native

from . import scope
from .scope import Json, Scope

REDACTED = "[REDACTED]"
# Output is streamed by the line, so each line of a key is hidden too. Shorter ones, such as `}`, give nothing away.
SHORTEST_SECRET_LINE = 8
# Each costs a model about as much as a page of text.
MOST_IMAGES = 20
STREAM_INTERVAL_SECONDS = 0.05
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Secrets:
    def __init__(self) -> None:
        self._forms: frozenset[str] = frozenset()
        self._pattern: re.Pattern[str] | None = None
        self._lock = threading.Lock()

    def add(self, secret: str) -> str:
        """Hides `secret` from now on, as itself and as `repr`, JSON and URLs spell it."""
        forms = {secret.strip(), repr(secret)[1:-1], json.dumps(secret)[1:-1]}
        forms |= {urllib.parse.quote(secret, safe=""), urllib.parse.quote_plus(secret)}
        forms |= {line for line in map(str.strip, secret.splitlines()) if len(line) >= SHORTEST_SECRET_LINE}
        with self._lock:
            if secret.strip():
                self._forms |= forms
                self._pattern = re.compile("|".join(map(re.escape, sorted(self._forms, key=len, reverse=True))))
        return secret

    def redact(self, value: Any) -> Any:
        """Text, or plain data that holds text."""
        if self._pattern is None:
            return value
        if isinstance(value, str):
            return self._pattern.sub(REDACTED, value)
        if isinstance(value, dict):
            return {self.redact(key): self.redact(inner) for key, inner in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self.redact, value))
        return [self.redact(inner) for inner in value] if isinstance(value, list) else value

    def occur_in(self, data: bytes) -> bool:
        return any(form.encode(errors="surrogatepass") in data for form in self._forms)


class _Stream(io.TextIOWrapper):
    """Marks each line of a child notebook with its name, since several may print at once."""

    def __init__(self, descriptor: int) -> None:
        pipe = open(descriptor, "wb", closefd=False)  # noqa: SIM115
        super().__init__(pipe, "utf-8", "backslashreplace", newline="\n", line_buffering=True)
        self._unfinished: dict[Scope, dict[threading.Thread, str]] = {}
        self._lock = threading.RLock()

    def write(self, text: str) -> int:
        child, marked = scope.child(), text
        with self._lock:
            if child:
                unfinished, thread = self._unfinished.setdefault(child, {}), threading.current_thread()
                *lines, unfinished[thread] = (unfinished.get(thread, "") + text).split("\n")
                marked = _marked(child, lines)
            super().write(marked)
        return len(text)

    def finish_lines(self, child: Scope) -> None:
        with self._lock:
            super().write(_marked(child, filter(None, self._unfinished.pop(child, {}).values())))

    def close(self) -> None:
        """A cell that closes `sys.stdout` must not silence the next one."""


def _marked(child: Scope, lines: Iterable[str]) -> str:
    return "".join(f"[{child.description}] {line}\n" for line in lines)


class Output:
    def __init__(self) -> None:
        self.secrets = Secrets()
        self.images: list[Json] = []
        self.notices: list[str] = []
        # Set while a host wants tables as Arrow: each one's description and bytes.
        self.tables: list[tuple[Json, bytes]] | None = None
        self._captures: dict[str, _native.Capture] = {}
        self._streams: dict[str, _Stream] = {}

    @contextmanager
    def captured(self) -> Iterator[None]:
        """Takes over the process's stdout and stderr, so that native code and subprocesses are heard too."""
        with ExitStack() as undo:
            for descriptor, name in enumerate(("stdout", "stderr"), start=1):
                getattr(sys, name).flush()
                if name not in self._captures:
                    self._captures[name], self._streams[name] = _native.Capture(), _Stream(descriptor)
                saved = os.dup(descriptor)
                undo.callback(os.close, saved)
                undo.callback(os.dup2, saved, descriptor)
                undo.callback(setattr, sys, name, getattr(sys, name))
                os.dup2(self._captures[name].fileno(), descriptor)
                setattr(sys, name, self._streams[name])
            yield

    @contextmanager
    def streamed(self, send: Callable[[str, str], None]) -> Iterator[None]:
        """Calls `send(stream, text)` as lines are printed."""
        done = threading.Event()

        def forward(finish: bool) -> None:
            for name, capture in self._captures.items():
                if text := capture.take_live(finish):
                    send(name, self.secrets.redact(text))

        def pump() -> None:
            while not done.wait(STREAM_INTERVAL_SECONDS):
                forward(False)

        for capture in self._captures.values():
            capture.take_live(True)
        thread = threading.Thread(target=pump, name="output", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._settle()
            forward(True)

    def finish_lines(self, child: Scope) -> None:
        """For a child notebook, as it ends."""
        for stream in self._streams.values():
            stream.finish_lines(child)

    def add_image(self, mime: str, data: str) -> None:
        if len(self.images) < MOST_IMAGES:
            self.images.append({"mime": mime, "data": data})
        else:
            self.notify(f"only a cell's first {MOST_IMAGES} images are shown; save the others with savefig")

    def notify(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def take_notices(self) -> list[str]:
        notices, self.notices = self.notices, []
        return list(self.secrets.redact(notices))

    def take(self) -> Json:
        """`stdout`, `stderr` and `images` since the last call."""
        self._settle()
        images, self.images = self.images, []
        texts = {name: _COLOURS.sub("", capture.take()) for name, capture in self._captures.items()}
        return {name: self.secrets.redact(text) for name, text in texts.items()} | {"images": images}

    def _settle(self) -> None:
        for name, capture in self._captures.items():
            for stream in (getattr(sys, name), self._streams[name]):
                # A cell may have put anything there, or detached our buffer.
                with suppress(AttributeError, OSError, ValueError):
                    stream.flush()
            capture.settle()

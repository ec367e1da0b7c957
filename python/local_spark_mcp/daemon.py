"""The daemon's local API, and its files as Python file objects."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, cast

from local_spark_mcp import _native

if TYPE_CHECKING:
    from _typeshed import StrPath, WriteableBuffer

DAEMON_FILE_VARIABLE = "LOCAL_SPARK_DAEMON_FILE"
# Makes the cost of a call small beside that of its bytes, and keeps an interrupt prompt.
CHUNK_BYTES = 4 << 20
# Small enough that a reader of a Parquet footer fetches little else.
BUFFER_BYTES = 256 << 10


class Daemon:
    """A client that threads and forked children may share. A failure is an `OSError` of the fitting subclass."""

    def __init__(self, daemon_file: StrPath | None = None) -> None:
        self.daemon_file = Path(daemon_file or os.environ[DAEMON_FILE_VARIABLE])
        self._clients: dict[int, _native.Client] = {}

    @property
    def client(self) -> _native.Client:
        pid = os.getpid()
        if pid not in self._clients:
            self._clients[pid] = _native.Client(self.daemon_file)
        return self._clients[pid]

    def call(self, method: str, /, **params: Any) -> Any:
        """Calls a method of `docs/local-api.md`."""
        return self.client.call({"method": method, "params": params})

    def stat(self, path: str) -> dict[str, Any] | None:
        """The entry, or None if nothing is there. An outage still raises."""
        try:
            return cast(dict[str, Any], self.call("stat", path=path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def store(self, path: str, data: bytes, replace: bool) -> None:
        """Makes a file without the temporary copy that `open` needs."""
        handle = self.client.create(path, "overwrite" if replace else "new")
        handle.write(data)
        handle.close()

    def open(
        self,
        path: str,
        mode: str = "r",
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        """Like the built-in `open`. What is written shows once the file is closed."""
        if set(mode) - set("rwxabt+") or sum(map(mode.count, "rwxa")) != 1:
            raise ValueError(f"invalid mode: {mode!r}")
        file: Any
        if "+" in mode:
            file = io.BufferedRandom(Draft(self, path, mode))
        elif "r" in mode:
            file = io.BufferedReader(Reader(self.client.open(path), path), BUFFER_BYTES)
        else:
            file = io.BufferedWriter(Draft(self, path, mode))
        return cast(IO[Any], file if "b" in mode else io.TextIOWrapper(file, encoding, errors, newline))


@contextmanager
def own_daemon(settings: dict[str, Any]) -> Iterator[Daemon]:
    """A daemon for this process, whose environment becomes that of a kernel: without Azure's sign-in."""
    process = _native.DaemonProcess(settings)
    try:
        for name, value in process.environment.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        yield Daemon(process.daemon_file)
    finally:
        process.stop()


class Reader(io.RawIOBase):
    """One version of a file, fetched as it is read."""

    mode = "rb"

    def __init__(self, handle: _native.Handle, name: str) -> None:
        self.name = name
        self._handle = handle
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._handle.size)[whence]
        if position < 0:
            raise OSError(f"cannot seek before the start of {self.name}")
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        target = memoryview(buffer).cast("B")
        data = self._next(min(len(target), CHUNK_BYTES))
        target[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(CHUNK_BYTES), b""))

    def _next(self, length: int) -> bytes:
        data = self._handle.read_at(self._position, length) if self._position < self._handle.size else b""
        self._position += len(data)
        return data

    def close(self) -> None:
        self._handle.close()
        super().close()


class Draft(io.FileIO):
    """A temporary file that is stored on `close`. The local API cannot seek as it writes, and zipfile must."""

    def __init__(self, daemon: Daemon, path: str, mode: str) -> None:
        self._handle: _native.Handle | None = None
        keeps_content = "r" in mode or ("a" in mode and "+" in mode and daemon.stat(path) is not None)
        how: Literal["new", "overwrite", "append"] = "overwrite"
        if "x" in mode:
            how = "new"
        elif "a" in mode and not keeps_content:
            how = "append"
        handle = daemon.client.create(path, how)
        with tempfile.TemporaryFile() as spool:
            if keeps_content:
                with daemon.open(path, "rb") as source:
                    spool.writelines(iter(lambda: source.read(CHUNK_BYTES), b""))
                spool.flush()
            super().__init__(os.dup(spool.fileno()), "r+")
        # An appended part starts where the file ends, so that `tell` is right. The gap is sparse and never sent.
        self._start = handle.size if how == "append" else 0
        if self._start:
            self.truncate(self._start)
        self.seek(0, os.SEEK_END if "a" in mode else os.SEEK_SET)
        self._appends = "a" in mode
        self.name = path
        self._handle = handle

    def write(self, data: Any) -> int:
        if self._appends:
            self.seek(0, os.SEEK_END)
        return super().write(data)

    def close(self) -> None:
        handle, self._handle = self._handle, None
        try:
            if handle is not None:
                self.seek(self._start)
                while data := self.read(CHUNK_BYTES):
                    handle.write(data)
                handle.close()
        finally:
            super().close()

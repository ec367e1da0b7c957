"""Makes Python's own file calls find `/lakehouse` where it is not a real mount.

With FUSE at another place, a path is only translated. Without FUSE, listings and changes to folders go to the daemon,
and a file is fetched whole as it is opened.
"""

from __future__ import annotations

import builtins
import errno
import functools
import io
import os
import posixpath
import shutil
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Self

from . import lake
from .imports import when_imported
from .lake import Lake

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OPEN_OPTIONS = ("mode", "buffering", "encoding", "errors", "newline", "closefd", "opener")
_real_getcwd = os.getcwd


class _Hook:
    """Not a function, since the built-in that it replaces does not become a method when a class holds it."""

    def __init__(self, real: Callable[..., Any], keywords: tuple[str, ...], unmounted: Callable[..., Any]) -> None:
        functools.update_wrapper(self, real)
        self._real, self._keywords, self._unmounted = real, keywords, unmounted

    def __reduce__(self) -> Any:
        return _hook_named, (self._real.__name__,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        active = lake.active
        if active is None or active.is_mounted:
            return self._real(*args, **kwargs)
        named = [kwargs.pop(keyword) for keyword in self._keywords[len(args) :] if keyword in kwargs]
        args = (*args, *named) or ((".",) if self._real.__name__ in ("listdir", "scandir") else ())
        given, rest = args[: len(self._keywords)], args[len(self._keywords) :]
        relative_to_cwd = not any(kwargs.get(name) for name in ("dir_fd", "src_dir_fd", "dst_dir_fd"))
        own = [_own(active, path, relative_to_cwd) for path in given]
        if not any(own):
            return self._real(*args, **kwargs)
        if sys.platform == "win32" and self._keywords == ("file",):
            rest, kwargs = (), _with_unix_newlines(dict(zip(_OPEN_OPTIONS, rest, strict=False)) | kwargs)
        try:
            if active.is_lazy:
                local = (active.local(path) if path else other for path, other in zip(own, given, strict=True))
                return self._real(*local, *rest, **kwargs)
            if not all(own):
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            return self._unmounted(_Call(active, self._real, given[0]), *own, *rest, **kwargs)
        except OSError as error:
            error.filename = os.fspath(given[0])
            raise


def _with_unix_newlines(options: dict[str, Any]) -> dict[str, Any]:
    """So that a text file gets the bytes that it would on Fabric."""
    only_writes_text = not set(options.get("mode", "r")) & set("rb+")
    return options | {"newline": "\n"} if only_writes_text and options.get("newline") is None else options


def _hook_named(name: str) -> Any:
    return getattr(os, name, None) if name != "open" else open


def _own(active: Lake, path: object, relative_to_cwd: bool) -> str | None:
    found = active.on_mount(path)
    if found or not relative_to_cwd or active.presenter != "directory" or not isinstance(path, str | os.PathLike):
        return found
    if os.path.isabs(path):
        return None
    try:
        # After `os.chdir` into a lakehouse.
        return active.on_mount(os.path.join(_real_getcwd(), path))
    except (OSError, TypeError):
        return None


class _Call:
    """One file call where there is no FUSE. Each method takes the path as `/lakehouse/…`."""

    def __init__(self, active: Lake, real: Callable[..., Any], given: Any) -> None:
        self._lake, self._daemon, self._real, self._given = active, active.daemon, real, given

    def open(self, path: str, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if self._lake.presenter == "none":
            text = dict(zip(("buffering", "encoding", "errors", "newline"), args, strict=False)) | kwargs
            return self._daemon.open(path, mode, text.get("encoding"), text.get("errors"), text.get("newline"))
        write = bool(set(mode) & set("wax+"))
        local = self._lake.local(path, write=write, content="w" not in mode, recursive=False)
        return self._real(local, mode, *args, **kwargs)

    def open_descriptor(self, path: str, flags: int, *args: Any, **kwargs: Any) -> Any:
        local = self._lake.local(path, write=bool(flags & _WRITING_FLAGS), recursive=False)
        return self._real(local, flags, *args, **kwargs)

    def laid_out(self, path: str, *args: Any, **kwargs: Any) -> Any:
        if self._lake.presenter == "none" and self._real.__name__ in ("chmod", "utime"):
            # OneLake keeps neither, and `shutil.copy` sets both.
            self.stat(path)
            return None
        return self._real(self._lake.local(path, recursive=False), *args, **kwargs)

    def stat(self, path: str, **_: Any) -> os.stat_result:
        return _stat_result(path, self._daemon.call("stat", path=path))

    def access(self, path: str, *_: Any, **__: Any) -> bool:
        return self._daemon.stat(path) is not None

    def listdir(self, path: str) -> list[str]:
        return [entry["name"] for entry in self._daemon.call("list", path=path)]

    def scandir(self, path: str) -> _Listing:
        folder = os.fsdecode(self._given)
        return _Listing(_Entry(folder, path, entry) for entry in self._daemon.call("list", path=path))

    def listxattr(self, path: str, **_: Any) -> list[str]:
        return []

    def mkdir(self, path: str, *_: Any, **__: Any) -> None:
        if self._daemon.stat(path):
            raise _error(errno.EEXIST)
        self.stat(posixpath.dirname(path))
        self._daemon.call("mkdirs", path=path)

    def remove(self, path: str, **_: Any) -> None:
        if stat.S_ISDIR(self.stat(path).st_mode):
            raise _error(errno.EISDIR)
        self._daemon.call("delete", path=path)

    def rmdir(self, path: str, recursive: bool = False, **_: Any) -> None:
        if not stat.S_ISDIR(self.stat(path).st_mode):
            raise _error(errno.ENOTDIR)
        self._daemon.call("delete", path=path, recursive=recursive)

    def rmtree(self, path: str, ignore_errors: bool = False, *_: Any, **__: Any) -> None:
        try:
            self.rmdir(path, recursive=True)
        except OSError:
            if not ignore_errors:
                raise

    def rename(self, source: str, target: str, **_: Any) -> None:
        self._daemon.call("rename", **{"from": source, "to": target, "overwrite": True})

    def link(self, source: str, target: str, **_: Any) -> None:
        self._daemon.call("copy", **{"from": source, "to": target, "overwrite": False})


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _stat_result(path: str, entry: dict[str, Any]) -> os.stat_result:
    mode = stat.S_IFREG | 0o644 if entry["kind"] == "file" else stat.S_IFDIR | 0o755
    owner = (os.getuid(), os.getgid()) if sys.platform != "win32" else (0, 0)
    # `shutil` takes two files with the same number for one.
    number = zlib.crc32(os.fsencode(path)) << 32 | zlib.adler32(os.fsencode(path))
    milliseconds = entry["modified_ms"]
    times = {f"st_{kind}time": milliseconds / 1000 for kind in "amc"}
    times |= {f"st_{kind}time_ns": milliseconds * 1_000_000 for kind in "amc"}
    return os.stat_result((mode, number, 0, 1, *owner, entry["size"], *[milliseconds // 1000] * 3), times)


class _Entry:
    """As `os.DirEntry`."""

    def __init__(self, folder_as_given: str, folder: str, entry: dict[str, Any]) -> None:
        self.name, self.path = entry["name"], os.path.join(folder_as_given, entry["name"])
        self._stat = _stat_result(f"{folder}/{self.name}", entry)

    def __fspath__(self) -> str:
        return str(self.path)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._stat

    def inode(self) -> int:
        return self._stat.st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISDIR(self._stat.st_mode)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return not self.is_dir()

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink


class _Listing:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __enter__, __exit__ = __iter__, close


_OS_CALLS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("chdir", "chmod", "utime", "truncate", "statvfs", "readlink"), _Call.laid_out),
    **dict.fromkeys(("stat", "lstat"), _Call.stat),
    **dict.fromkeys(("remove", "unlink"), _Call.remove),
    **{name: getattr(_Call, name) for name in ("access", "listdir", "scandir", "listxattr", "mkdir", "rmdir")},
    "open": _Call.open_descriptor,
}
_TWO_PATH_CALLS = {"rename": _Call.rename, "replace": _Call.rename, "link": _Call.link}


@functools.cache
def install() -> None:
    for keywords, calls in ((("path",), _OS_CALLS), (("src", "dst"), _TWO_PATH_CALLS)):
        for name, unmounted in calls.items():
            if real := getattr(os, name, None):
                setattr(os, name, hook := _Hook(real, keywords, unmounted))
                for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                    able.update([hook] if real in able else [])
    shutil.rmtree = _Hook(shutil.rmtree, ("path",), _Call.rmtree)  # type: ignore[assignment]
    builtins.open = io.open = _Hook(io.open, ("file",), _Call.open)

    # These keep their own reference to the function.
    when_imported("tarfile", lambda module: setattr(module, "bltn_open", open))
    when_imported("bz2", lambda module: setattr(module, "_builtin_open", open))
    when_imported("glob", _hook_globber)
    when_imported("sqlite3", _hook_sqlite)


def _hook_globber(glob: Any) -> None:
    """`Path.glob` goes through this class from Python 3.13."""
    for name in ("_Globber", "_StringGlobber"):
        for call in ("scandir", "lstat"):
            held = getattr(getattr(glob, name, None), call, None)
            if held is getattr(os, call).__wrapped__:
                setattr(getattr(glob, name), call, getattr(os, call))


def _hook_sqlite(sqlite3: Any) -> None:
    sqlite3.connect = _Hook(sqlite3.connect, ("database",), _Call.laid_out)

"""The two kinds of place that `fs` works on: the daemon's lakehouses, and the driver's own disk."""

from __future__ import annotations

import errno
import os
import posixpath
import re
import shutil
from dataclasses import dataclass
from typing import IO, Any

from local_spark_mcp.daemon import Daemon
from local_spark_mcp.hooks.lake import storage_url
from local_spark_mcp.kernel import scope

Entry = dict[str, Any]


@dataclass(frozen=True)
class InLake:
    """`path` is the daemon's canonical URL."""

    daemon: Daemon
    path: str

    @property
    def url(self) -> str:
        return self.path

    def at(self, path: str) -> InLake:
        return InLake(self.daemon, path)

    def stat(self) -> Entry | None:
        return self.daemon.stat(self.path)

    def list(self) -> list[Entry]:
        return list(self.daemon.call("list", path=self.path))

    def open(self, mode: str) -> IO[bytes]:
        return self.daemon.open(self.path, mode)

    def store(self, data: bytes, replace: bool) -> None:
        self.daemon.store(self.path, data, replace)

    def mkdirs(self) -> None:
        self.daemon.call("mkdirs", path=self.path)

    def delete(self, recursive: bool) -> None:
        self.daemon.call("delete", path=self.path, recursive=recursive)


@dataclass(frozen=True)
class OnDisk:
    path: str

    @property
    def url(self) -> str:
        return f"file:{self.path}"

    def at(self, path: str) -> OnDisk:
        return OnDisk(path)

    def stat(self) -> Entry | None:
        try:
            found = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        kind, size = ("directory", 0) if os.path.isdir(self.path) else ("file", found.st_size)
        name = posixpath.basename(self.path)
        return {"name": name, "kind": kind, "size": size, "modified_ms": found.st_mtime_ns // 1_000_000}

    def list(self) -> list[Entry]:
        return list(filter(None, (child(self, name).stat() for name in sorted(os.listdir(self.path)))))

    def open(self, mode: str) -> IO[bytes]:
        if "r" not in mode:
            parent(self).mkdirs()
        return open(self.path, mode)

    def store(self, data: bytes, replace: bool) -> None:
        with self.open("wb" if replace else "xb") as target:
            target.write(data)

    def mkdirs(self) -> None:
        os.makedirs(self.path, exist_ok=True)

    def delete(self, recursive: bool) -> None:
        if os.path.islink(self.path) or not os.path.isdir(self.path):
            os.remove(self.path)
        else:
            (shutil.rmtree if recursive else os.rmdir)(self.path)


Place = InLake | OnDisk


def child(place: Place, name: str) -> Place:
    return place.at(posixpath.join(place.path, name))


def parent(place: Place) -> Place:
    return place.at(posixpath.dirname(place.path))


def existing(place: Place) -> Entry:
    entry = place.stat()
    if entry is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), place.url)
    return entry


def copy(source: Place, target: Place, fast: bool) -> None:
    # A link may lead into this process's own /lakehouse, which the daemon does not see.
    ends = (locate(f"file:{os.path.realpath(it.path)}") if isinstance(it, OnDisk) else it for it in (source, target))
    start, end = (place.path if isinstance(place, InLake) else {"disk": place.path} for place in ends)
    scope.current().kernel.daemon.call("copy", **{"from": start, "to": end}, overwrite=True, fast=fast)


def locate(given: str | os.PathLike[str]) -> Place:
    running, path = scope.current(), os.fspath(given)
    kernel = running.kernel
    if not path:
        raise ValueError("the path is empty")
    if is_local := path.startswith("file:"):
        path = os.path.abspath(re.sub(r"^file:(//(?=/))?", "", path))
    else:
        path = re.sub(r"^synfs:/+(notebook/)?[^/]+", "", path)
        for point, source in sorted(running.context.mounts.items(), reverse=True):
            if (path + "/").startswith(point + "/"):
                path = source.rstrip("/") + path[len(point) :]
                break
    in_lake = storage_url(path) or kernel.lake.on_mount(path)
    if not in_lake and "://" in path:
        raise ValueError(f"{path.partition('://')[0]}:// is not available here, only OneLake, ADLS Gen2 and file:")
    # As on Fabric, a pure-Python notebook's paths are those of the driver.
    if not in_lake and (is_local or (running.notebook and running.notebook.python_only)):
        return OnDisk(os.path.abspath(path).replace(os.sep, "/"))
    if not in_lake and os.path.isabs(path):
        # Fabric would not take it for the driver's disk, so `rm` must not.
        raise ValueError(f"{path} is neither in a lakehouse nor on a mount; for the local disk, write file:{path}")
    return InLake(kernel.daemon, kernel.daemon.call("resolve", path=in_lake or path)["url"].rstrip("/"))

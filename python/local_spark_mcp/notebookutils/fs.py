"""Files and mounts."""

from __future__ import annotations

import codecs
import errno
import posixpath
from dataclasses import dataclass
from typing import Any

from local_spark_mcp.kernel import scope

from ._places import InLake, OnDisk, Place, child, copy, existing, locate, parent

__all__ = [
    *("append", "cp", "exists", "fastcp", "getMountPath", "head", "ls", "mkdirs", "mount", "mounts", "mv", "put"),
    *("refreshMounts", "rm", "unmount"),
]

DEFAULT_MOUNT = "/default"


@dataclass(frozen=True)
class FileInfo:
    path: str
    name: str
    size: int
    isDir: bool
    isFile: bool
    modifyTime: int


@dataclass(frozen=True)
class MountPointInfo:
    mountPoint: str
    source: str
    localPath: str
    scope: str = "job"


def ls(dir: str = "", *, path: str = "") -> list[FileInfo]:
    def describe(place: Place, entry: dict[str, Any]) -> FileInfo:
        is_file = entry["kind"] == "file"
        return FileInfo(place.url, entry["name"], entry["size"] * is_file, not is_file, is_file, entry["modified_ms"])

    place = locate(dir or path or ".")
    if (entry := existing(place))["kind"] == "file":
        return [describe(place, entry)]
    return [describe(child(place, entry["name"]), entry) for entry in place.list()]


def exists(file: str = "", *, path: str = "") -> bool:
    try:
        return locate(file or path).stat() is not None
    except FileNotFoundError:
        return False


def mkdirs(dir: str = "", *, path: str = "") -> bool:
    locate(dir or path).mkdirs()
    return True


def rm(dir: str = "", recurse: bool = False, *, path: str = "") -> bool:
    locate(dir or path).delete(recurse)
    return True


def put(file: str, content: str, overwrite: bool = False) -> bool:
    locate(file).store(content.encode(), overwrite)
    return True


def append(file: str, content: str, createFileIfNotExists: bool = False) -> bool:
    place, data = locate(file), content.encode()
    is_new = createFileIfNotExists and place.stat() is None
    if not is_new:
        existing(place)
    with place.open("xb" if is_new else "ab") as target:
        target.write(data)
    return True


def head(file: str, max_bytes: int = 100 << 10, *, maxBytes: int | None = None) -> str:
    place = locate(file)
    with place.open("rb") as source:
        data = source.read(min(max_bytes if maxBytes is None else maxBytes, existing(place)["size"]))
    # Unlike `decode`, this leaves out a character that the limit cut in two.
    return codecs.getincrementaldecoder("utf-8")("replace").decode(data)


def _ends(src: str, dest: str) -> tuple[Place, Place]:
    """As in Hadoop, a destination that is a folder takes the source inside it."""
    source, target = locate(src), locate(dest)
    existing(source)
    entry = target.stat()
    if entry["kind"] != "file" if entry else dest.endswith("/") and existing(source)["kind"] == "file":
        target = child(target, posixpath.basename(source.path))
    if (target.url + "/").startswith(source.url + "/"):
        raise OSError(errno.EINVAL, "cannot copy or move a path onto or into itself", source.url)
    return source, target


def _copy(src: str, dest: str, recurse: bool, fast: bool) -> bool:
    source, target = _ends(src, dest)
    if existing(source)["kind"] != "file" and not recurse:
        raise IsADirectoryError(errno.EISDIR, "to copy a folder, pass recurse=True", source.url)
    if parent(target).stat() is None:
        parent(target).mkdirs()
    copy(source, target, fast)
    return True


def cp(src: str = "", dest: str = "", recurse: bool = False, *, from_: str = "", to: str = "") -> bool:
    return _copy(src or from_, dest or to, recurse, fast=False)


def fastcp(src: str, dest: str, recurse: bool = True, extraConfigs: Any = None) -> bool:
    return _copy(src, dest, recurse, fast=True)


def mv(
    src: str = "",
    dest: str = "",
    create_path: bool | None = None,
    overwrite: bool = False,
    *,
    from_: str = "",
    to: str = "",
) -> bool:
    source, target = _ends(src or from_, dest or to)
    notebook = scope.current().notebook
    if parent(target).stat() is None:
        if not (notebook and notebook.python_only if create_path is None else create_path):
            raise FileNotFoundError(errno.ENOENT, "to make the folder, pass create_path=True", parent(target).url)
        parent(target).mkdirs()
    if not overwrite and target.stat():
        raise FileExistsError(errno.EEXIST, "to replace it, pass overwrite=True", target.url)
    if isinstance(source, InLake) and isinstance(target, InLake) and _item(source) == _item(target):
        source.daemon.call("rename", **{"from": source.path, "to": target.path, "overwrite": overwrite})
    else:
        if (entry := target.stat()) and entry["kind"] != "file" and target.list():
            # As a rename would refuse it. A copy would mix the two folders' files.
            raise OSError(errno.ENOTEMPTY, "the folder is not empty; to replace it, remove it first", target.url)
        copy(source, target, fast=False)
        source.delete(recursive=True)
    return True


def _item(place: InLake) -> list[str]:
    """OneLake renames only within one item."""
    return place.path.split("/")[:4]


def _point(mount_point: str) -> str:
    return "/" + mount_point.strip("/")


def mount(source: str, mountPoint: str, extraConfigs: Any = None) -> bool:
    """Only gives `source` another name, so credentials among `extraConfigs` are not used."""
    place, known = locate(source), scope.current().context.mounts
    if isinstance(place, OnDisk):
        raise ValueError(f"only a lakehouse or ADLS Gen2 can be mounted, not {source}")
    existing(place)
    point = _point(mountPoint)
    if point in known and locate(known[point]) != place:
        raise FileExistsError(errno.EEXIST, f"it is already a mount of {known[point]}", point)
    known[point] = source
    return True


def unmount(mountPoint: str, extraConfigs: Any = None) -> bool:
    return scope.current().context.mounts.pop(_point(mountPoint), None) is not None


def mounts(extraConfigs: Any = None) -> list[MountPointInfo]:
    context = scope.current().context
    found = [MountPointInfo(point, source, getMountPath(point)) for point, source in context.mounts.items()]
    if context.lakehouse:
        found.insert(0, MountPointInfo(DEFAULT_MOUNT, context.lakehouse["url"], "/lakehouse/default", "default_lh"))
    return found


def refreshMounts() -> bool:
    scope.current().kernel.daemon.call("refresh")
    return True


def getMountPath(mountPoint: str, scope: str = "") -> str:
    return _local_path(_point(mountPoint))


def _local_path(point: str) -> str:
    running = scope.current()
    if not any((point + "/").startswith(each + "/") for each in running.context.mounts):
        if point == DEFAULT_MOUNT:
            return f"{running.kernel.lake.root}/default"
        raise FileNotFoundError(errno.ENOENT, "nothing is mounted there; call fs.mount first", point)
    below = running.kernel.daemon.call("resolve", path=locate(point).path)["mount_path"]
    return posixpath.join(running.kernel.lake.root, below.strip("/"))

"""An fsspec file system for `abfss://` that goes through the daemon, whatever credentials it is given."""

from __future__ import annotations

import datetime
import posixpath
from typing import IO, Any

from fsspec import AbstractFileSystem

from . import lake


class LakeFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """A path is the URL without its scheme: `workspace@host/item/Files/…`."""

    protocol = ("abfss", "abfs", "az", "azure")
    # fsspec would keep an instance for each set of credentials.
    cachable = False

    def __init__(self, *_: Any, account_name: str | None = None, **__: Any) -> None:
        super().__init__()
        self._options = {"account_name": account_name} if account_name else {}

    def _url(self, path: str) -> str:
        return lake.storage_url(f"abfss://{self._strip_protocol(path)}", self._options) or path

    def _call(self, method: str, path: str, **params: Any) -> Any:
        return lake.current().daemon.call(method, path=self._url(path), **params)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return _describe(self._strip_protocol(path), self._call("stat", path))

    def exists(self, path: str, **_: Any) -> bool:
        """The base class would take an outage for absence."""
        return lake.current().daemon.stat(self._url(path)) is not None

    def isdir(self, path: str) -> bool:
        return self.exists(path) and self.info(path)["type"] == "directory"

    def isfile(self, path: str) -> bool:
        return self.exists(path) and self.info(path)["type"] == "file"

    def modified(self, path: str) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self.info(path)["mtime"], datetime.UTC)

    def ls(self, path: str, detail: bool = False, **_: Any) -> list[Any]:
        folder = self._strip_protocol(path)
        try:
            entries = [_describe(f"{folder}/{entry['name']}", entry) for entry in self._call("list", path)]
        except NotADirectoryError:
            entries = [self.info(path)]
        return entries if detail else [entry["name"] for entry in entries]

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not self.exists(path):
            self._call("mkdirs", path)
        elif not exist_ok:
            raise FileExistsError(path)

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        self.makedirs(path, exist_ok=True)

    def rm_file(self, path: str) -> None:
        self._call("delete", path)

    rmdir = _rm = rm_file

    def rm(self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None) -> None:
        """A folder goes in one call: file by file, removing a shortcut would empty its target."""
        if recursive and maxdepth is not None:
            # What lies deeper stays, and so do the folders.
            for each in filter(self.isfile, self.expand_path(path, recursive=True, maxdepth=maxdepth)):
                self.rm_file(each)
            return
        for each in reversed(self.expand_path(path)):
            self._call("delete", each, recursive=recursive)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        is_folder = self.isdir(path1)
        self.makedirs(path2 if is_folder else posixpath.dirname(path2), exist_ok=True)
        if not is_folder:
            lake.current().daemon.call("copy", **{"from": self._url(path1), "to": self._url(path2), "overwrite": True})

    def _open(self, path: str, mode: str = "rb", *_: Any, **__: Any) -> IO[Any]:
        return lake.current().daemon.open(self._url(path), mode)


def _describe(path: str, entry: dict[str, Any]) -> dict[str, Any]:
    kind = "file" if entry["kind"] == "file" else "directory"
    return {"name": path, "size": entry["size"], "type": kind, "mtime": entry["modified_ms"] / 1000}

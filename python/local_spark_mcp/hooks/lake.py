"""Which paths belong to the daemon, and where on this machine each can be reached."""

from __future__ import annotations

import errno
import os
import posixpath
import re
from contextlib import suppress
from typing import Any

from local_spark_mcp.daemon import Daemon

LAKEHOUSE = "/lakehouse"
_ABFS = re.compile(r"(?i)abfss?://[^/]*@")
_HTTPS = re.compile(r"(?i)https?://[\w.-]*(\.(dfs|blob)|onelake)\.fabric\.microsoft\.com(:443)?/")
# delta-rs, polars and adlfs take the account as an option, and DuckDB as the host.
_WITHOUT_ACCOUNT = re.compile(r"(?i)(?:abfss?|az|azure|adl)://([^/]+)(.*)", re.DOTALL)
_ACCOUNT_OPTIONS = ("account_name", "azure_storage_account_name")
GLOB = re.compile(r"/[^/]*[*?\[].*", re.DOTALL)


class Lake:
    def __init__(self, daemon: Daemon, info: dict[str, Any]) -> None:
        self.daemon = daemon
        self.presenter: str = info["presenter"]
        self.write_mode: str = info["write_mode"]
        self.mountpoint: str | None = info["mountpoint"]
        self.is_lazy = self.presenter in ("fuse", "projfs")
        self.is_mounted = False
        # On Windows `/lakehouse` is on whichever drive is current, so it is always translated.
        if self.presenter == "fuse" and self.mountpoint:
            with suppress(OSError):
                self.is_mounted = os.path.samefile(LAKEHOUSE, self.mountpoint)
        # What to give other programs in place of `/lakehouse`.
        self.root = LAKEHOUSE if self.is_mounted else self.mountpoint or LAKEHOUSE

    def on_mount(self, path: object) -> str | None:
        """`path` as `/lakehouse/…`, if it is there or under the daemon's own mount point."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        text = os.fsdecode(path).replace(os.sep, "/")
        for root in (LAKEHOUSE, self.root.replace(os.sep, "/")):
            if text.startswith(root) and ((clean := posixpath.normpath(text)) + "/").startswith(root + "/"):
                return LAKEHOUSE + clean[len(root) :]
        return None

    def local(self, path: str, *, write: bool = False, content: bool = True, recursive: bool = True) -> str:
        """A real path for a URL or a path on the mount. Without FUSE, its files are fetched first."""
        if self.presenter == "directory":
            return str(self.daemon.call("lay_out", path=path, recursive=recursive, content=content, write=write))
        if not self.is_lazy:
            raise OSError(errno.ENOTSUP, "nothing is mounted, so only Spark, pandas and `open` can reach", path)
        if below := self.on_mount(path):
            below = below[len(LAKEHOUSE) :]
        else:
            below = "/" + self.daemon.call("resolve", path=path)["mount_path"].lstrip("/")
        if self.presenter == "projfs" and ":" in below:
            # NTFS would take what follows for a hidden stream of another file.
            raise OSError(errno.EINVAL, "Windows forbids `:` in a name; use Spark or notebookutils.fs for", path)
        return self.root + below

    def for_native_code(self, path: object, options: Any = None, write: bool = False) -> str | None:
        """The real path that a library with its own file code must get, or None if `path` will do."""
        own = storage_url(path, options) or (None if self.is_mounted else self.on_mount(path))
        if own is None:
            return None
        pattern = GLOB.search(own, own.find("/", len("https://")))
        fixed = own[: pattern.start()] if pattern else own
        if write:
            # Object stores have no folders, so nobody makes one before writing to a URL.
            parent = posixpath.dirname(fixed.rstrip("/"))
            if self.daemon.stat(parent) is None:
                self.daemon.call("mkdirs", path=parent)
        ending = pattern[0] if pattern else "/" if os.fsdecode(path).endswith("/") else ""  # type: ignore[arg-type]
        return self.local(fixed, write=write).rstrip("/") + ending


def storage_url(path: object, options: Any = None) -> str | None:
    """`path` as the daemon takes it, if it is a URL on OneLake or ADLS."""
    if not isinstance(path, str):
        return None
    if _ABFS.match(path):
        return path
    if _HTTPS.match(path):
        # A signature in the query would only be a way round the sandbox.
        return path.partition("?")[0]
    if found := _WITHOUT_ACCOUNT.fullmatch(path):
        authority, rest = found.groups()
        if "@" in authority:
            return f"abfss://{authority}{rest}"
        if "." in authority and (parts := re.fullmatch(r"/([^/]+)(.*)", rest, re.DOTALL)):
            return f"abfss://{parts[1]}@{authority}{parts[2]}"
        given = {str(key).lower(): value for key, value in dict(options or {}).items()}
        account = next((given[key] for key in _ACCOUNT_OPTIONS if key in given), "onelake")
        domain = "fabric.microsoft.com" if account == "onelake" else "core.windows.net"
        return f"abfss://{authority}@{account}.dfs.{domain}{rest}"
    return None


# The lake that the hooks use. With none, they change nothing.
active: Lake | None = None


def current() -> Lake:
    if active is None:
        raise RuntimeError("OneLake URLs work only in a cell, or inside `with local_spark_mcp.mount()`")
    return active

"""Sends the lakehouse paths and OneLake URLs of Python libraries through the daemon."""

from __future__ import annotations

from typing import Any

from local_spark_mcp.daemon import Daemon

from . import lake, libraries, paths, programs
from .lake import Lake


def install(daemon: Daemon, info: dict[str, Any]) -> Lake:
    lake.active = Lake(daemon, info)
    libraries.install()
    if not lake.active.is_mounted:
        paths.install()
    if lake.active.presenter == "directory":
        programs.install()
    return lake.active


def uninstall() -> None:
    """The hooks stay, and pass everything on unchanged."""
    lake.active = None

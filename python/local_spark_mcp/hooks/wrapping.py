"""Puts our code around a library's functions."""

from __future__ import annotations

import ctypes
import functools
import gc
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import lake

_PATH_KEYWORDS = (
    *("base_dir", "base_path", "database", "file", "file_glob", "file_globs", "file_name", "path", "path_or_buffer"),
    *("root_path", "source", "table_or_uri", "table_uri", "target", "uri", "where", "workbook"),
)
_CREDENTIALS = ("storage_options", "credential_provider")


def around(owner: Any, name: str, advice: Callable[..., Any], always: bool = False) -> None:
    """While there is a lake, or `always`, `owner.name(…)` becomes `advice(original, …)`."""
    original = getattr(owner, name, None)
    if original is None:
        return
    held = vars(owner).get(name)
    if isinstance(held, classmethod):
        original = held.__func__

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return advice(original, *args, **kwargs) if always or lake.active else original(*args, **kwargs)

    _replace(owner, name, type(held)(hooked) if isinstance(held, classmethod | staticmethod) else hooked)
    if isinstance(owner, ModuleType):
        # It can also be imported from the package's other modules.
        package = owner.__name__.partition(".")[0]
        for known_as, module in list(sys.modules.items()):
            if known_as.partition(".")[0] == package and getattr(module, "__dict__", {}).get(name) is original:
                setattr(module, name, hooked)


def _replace(owner: Any, name: str, value: Any) -> None:
    try:
        setattr(owner, name, value)
    except TypeError:
        # A compiled class shows only a read-only view of its dict.
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def localize(owner: Any, name: str, position: int = 0, write: bool = False) -> None:
    """Gives the function a real path in place of the URL, or list of them, at `position`."""

    def call(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        keyword = next((keyword for keyword in _PATH_KEYWORDS if keyword in kwargs), None)
        given = args[position] if len(args) > position else kwargs.get(keyword or "")
        paths = given if isinstance(given, list | tuple) else [given]
        options = kwargs.get("storage_options")
        # With a file system of the caller's own, a path means something only to that.
        local = [] if kwargs.get("filesystem") else [lake.current().for_native_code(p, options, write) for p in paths]
        if not any(local):
            return original(*args, **kwargs)
        replaced: Any = [new or old for new, old in zip(local, paths, strict=True)]
        replaced = replaced if paths is given else replaced[0]
        kwargs = {key: value for key, value in kwargs.items() if key not in _CREDENTIALS}
        if len(args) > position:
            return original(*args[:position], replaced, *args[position + 1 :], **kwargs)
        return original(*args, **kwargs | {str(keyword): replaced})

    around(owner, name, call)


def lake_filesystem(account_name: str | None = None) -> Any:
    from .filesystem import LakeFileSystem

    return LakeFileSystem(account_name=account_name)

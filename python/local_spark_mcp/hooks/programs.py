"""Without FUSE another program sees only real files, so those that its command names are laid out first."""

from __future__ import annotations

import errno
import functools
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from . import lake
from .lake import GLOB, LAKEHOUSE, Lake
from .wrapping import around

# What one path may fetch unasked: about a minute on a home line.
MOST_BYTES = 1 << 30
MOST_FILES = 10_000
# Taken before it is hooked, since it must tell what is on the disk.
_real_stat = os.stat


@functools.cache
def install() -> None:
    def popen(original: Callable[..., Any], process: Any, /, args: Any, *rest: Any, **options: Any) -> Any:
        is_one = isinstance(args, str | bytes | os.PathLike)
        given = [args] if is_one else list(args)
        lay_out_for([*given, options.get("cwd") or ""])
        return original(process, args if is_one else given, *rest, **options)

    def system(original: Callable[..., Any], /, command: Any) -> Any:
        lay_out_for([command])
        return original(command)

    around(subprocess.Popen, "__init__", popen)
    around(os, "system", system)


def lay_out_for(arguments: Iterable[Any]) -> None:
    """Each argument may be a path, or a shell's command line."""
    active = lake.active
    if active is None or active.presenter != "directory":
        return
    named = {active.on_mount(GLOB.sub("", word)) for each in arguments for word in _words(os.fsdecode(each))}
    # The top is always there, and `ls /lakehouse` must not fetch the workspace.
    for path in sorted(filter(None, named - {LAKEHOUSE})):
        try:
            if (entry := active.daemon.stat(path)) and entry["kind"] != "file":
                _check_size(active, path)
            active.local(path)
        except OSError as error:
            # The program may be about to make it, or the text may only start with a path.
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL, errno.ENAMETOOLONG):
                raise


def _words(text: str) -> Iterator[str]:
    yield text
    for line in os.path.expandvars(text).replace(os.sep, "/").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        # An argument that is no shell's may have a quote that never closes.
        with suppress(ValueError):
            yield from (re.sub(r"^[\w-]+=", "", word) for word in lexer)


def _check_size(active: Lake, folder: str) -> None:
    files, size, folders = 0, 0, [folder]
    while folders:
        here = folders.pop()
        for entry in active.daemon.call("list", path=here):
            path = f"{here}/{entry['name']}"
            if entry["kind"] == "directory":
                folders.append(path)
            elif not _is_laid_out(active, path):
                files, size = files + 1, size + entry["size"]
        if files > MOST_FILES or size > MOST_BYTES:
            limit = f"{MOST_FILES} files or {MOST_BYTES >> 30} GiB"
            advice = "name a file or a smaller folder, or fetch it first with sync_files"
            raise OSError(errno.EFBIG, f"without FUSE a program needs the whole folder, over {limit}; {advice}", folder)


def _is_laid_out(active: Lake, path: str) -> bool:
    try:
        return bool(_real_stat(active.root + path.removeprefix(LAKEHOUSE)))
    except OSError:
        return False

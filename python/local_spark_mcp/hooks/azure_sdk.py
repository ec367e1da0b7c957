"""Keeps the Azure SDK's clients from changing storage outside writethrough.

The kernel has no sign-in, but a cell can get an account key or a client secret from Key Vault.
"""

from __future__ import annotations

import errno
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, urlsplit

from . import lake
from .wrapping import around

_STORAGE_HOST = re.compile(r".*(\.(dfs|blob)\.core\.windows\.net|(\.(dfs|blob)|onelake)\.fabric\.microsoft\.com)")
# These are POST requests that only read.
_READING_OPERATIONS = (["query"], ["userdelegationkey"])


def hook(pipeline: Any) -> None:
    """Every request of every client goes through one of these two."""
    for owner in (pipeline.Pipeline, pipeline.AsyncPipeline):
        around(owner, "run", _unless_it_writes)


def _unless_it_writes(original: Callable[..., Any], pipeline: Any, request: Any, **options: Any) -> Any:
    url, mode = urlsplit(request.url), lake.current().write_mode
    reads = request.method in ("GET", "HEAD", "OPTIONS") or parse_qs(url.query).get("comp") in _READING_OPERATIONS
    if mode != "writethrough" and not reads and _STORAGE_HOST.fullmatch(url.hostname or ""):
        raise OSError(
            errno.EROFS,
            f"an Azure SDK client would change the real {url.hostname}, and runtime.write_mode is {mode}. Write to an "
            "abfss:// URL with notebookutils.fs, pandas or Spark instead, or use writethrough",
        )
    return original(pipeline, request, **options)

"""The contenders for a workload on files: our mount, rclone's with several sets of flags, and the local disk."""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import local_spark_mcp.api

from scripts.benchmarks.harness import OURS, Bench, Trial
from scripts.benchmarks.report import DISK
from tests.support.mount import eventually, is_mounted, rclone_remote, run

# The first that reads one file over several connections.
OLDEST_RCLONE = (1, 68)

TUNED = "--dir-cache-time=1h --attr-timeout=1h --vfs-fast-fingerprint --no-checksum --azureblob-disable-checksum"
STREAMS = f"{TUNED} --vfs-read-chunk-streams=24 --vfs-read-chunk-size=1M --buffer-size=0"
UPLOADS = f"{TUNED} --transfers=64 --azureblob-upload-concurrency=32"
TUNED_COPY = (
    "--transfers=64 --checkers=64 --multi-thread-streams=24 --multi-thread-cutoff=8M --multi-thread-chunk-size=8M "
    "--azureblob-upload-concurrency=32 --ignore-checksum --azureblob-disable-checksum --no-check-dest"
)
# Each comes after `--vfs-cache-mode=full`, without which ordinary writes fail and nothing is kept.
RCLONE_FLAGS = {
    "default": "",
    "tuned": TUNED,
    "streams": STREAMS,
    "streams, direct": f"{STREAMS} --direct-io",
    "small chunks": f"{TUNED} --vfs-read-chunk-size=1M --buffer-size=0 --direct-io",
    "direct": f"{TUNED} --direct-io",
    "refresh": f"{TUNED} --vfs-refresh",
    "no uploads": f"{TUNED} --direct-io --vfs-write-back=1h",
    "uploads after 1 s": f"{UPLOADS} --direct-io --vfs-write-back=1s",
    "uploads at once": f"{UPLOADS} --direct-io --vfs-write-back=10ms",
}

# Gets the folder to work in.
Workload = Callable[[Trial, Path], None]


def remote_folder(bench: Bench, name: str) -> Path:
    """The folder `Files/<name>` as the emulator stores it."""
    folder = bench.emulator.root / "Analytics/Sales.Lakehouse/Files" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def contenders(
    name: str, workload: Workload, rclones: list[str], disk: bool = False, **settings: str
) -> dict[str, Callable[[Trial], None]]:
    """Each contender runs `workload` on its own view of `Files/<name>`. `settings` are for our mount."""
    check_rclone()
    views = {OURS: functools.partial(our_mount, **settings)}
    views |= {f"rclone/{flags}": functools.partial(rclone_mount, flags=RCLONE_FLAGS[flags]) for flags in rclones}
    views |= {DISK: local_copy} if disk else {}
    return {label: lambda trial, view=view: workload(trial, view(trial, name)) for label, view in views.items()}


def our_mount(trial: Trial, name: str, **settings: str) -> Path:
    folder = trial.lake.mount(**settings).files / name
    # rclone is mounted at this folder, so finding it is on neither's time.
    os.stat(folder)
    return folder


def python_session(trial: Trial, **settings: str) -> local_spark_mcp.api.Session:
    """A session in this process, which has found its lakehouse and starts no Spark."""
    trial.enter(mock.patch.dict(os.environ, trial.lake.env(**settings), clear=True))
    lab = trial.enter(local_spark_mcp.session())
    lab.notebookutils.fs.ls("Files")
    return lab


def rclone_mount(trial: Trial, name: str, flags: str) -> Path:
    folder = trial.lake.mountpoint("rclone")
    remote = rclone_remote(trial.bench.emulator, "Analytics", f"Sales.Lakehouse/Files/{name}")
    options = ["--quiet", f"--cache-dir={trial.lake.state}", "--vfs-cache-mode=full", *flags.split()]
    process = trial.enter(subprocess.Popen(["rclone", "mount", *remote, folder, *options]))
    trial.lake.cleanup.callback(process.kill)
    eventually(lambda: is_mounted(folder))
    return folder


def local_copy(trial: Trial, name: str) -> Path:
    copy = shutil.copytree(remote_folder(trial.bench, name), trial.lake.folder / name)
    os.sync()
    return copy


@functools.cache
def check_rclone() -> None:
    found = re.search(r"v(\d+)\.(\d+)", run("rclone", "version")) if shutil.which("rclone") else None
    if not found or tuple(map(int, found.groups())) < OLDEST_RCLONE:
        oldest = ".".join(map(str, OLDEST_RCLONE))
        sys.exit(f"A fair comparison needs rclone {oldest} or later; put it on the PATH or in target/tools/bin.")
    print(f"Comparing with rclone {found[0]}.")

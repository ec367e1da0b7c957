"""Whole folders by `sync_files`, `lsm sync` and `notebookutils.fs.cp`, beside `rclone copy`."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from scripts.benchmarks.filesystems import TUNED_COPY, python_session, remote_folder
from scripts.benchmarks.harness import OURS, Bench, Scenario, Trial, check
from scripts.benchmarks.mount import large_source, small_source
from scripts.benchmarks.report import size
from scripts.benchmarks.sessions import Server
from scripts.benchmarks.targets import versus
from tests.support.mount import rclone_remote, run

# Gets its row's name, and the folder with the files to transfer.
Way = Callable[[Trial, str, Path], None]


def check_copy(source: Path, copy: Path) -> None:
    run("diff", "--recursive", "--brief", source, copy)


def check_cached(trial: Trial, source: Path) -> None:
    check_copy(source, trial.lake.mount(sandbox="offline", offline="1").files / source.name)


def rclone_copy(trial: Trial, row: str, folder: str, ends: Callable[[str], list[str | Path]]) -> None:
    remote, *options = rclone_remote(trial.bench.emulator, "Analytics", f"Sales.Lakehouse/Files/{folder}")
    with trial.timing(row):
        run("rclone", "copy", *ends(remote), *options, *TUNED_COPY.split())


def download_by_rclone(trial: Trial, row: str, source: Path) -> None:
    rclone_copy(trial, row, source.name, lambda remote: [remote, trial.lake.folder / "copy"])
    check_copy(source, trial.lake.folder / "copy")


def download_by_tool(trial: Trial, row: str, source: Path) -> None:
    server = Server(trial)
    server.call("list_lakehouses")
    with trial.timing(row):
        server.call("sync_files", paths=[source.name])
    check_cached(trial, source)


def download_by_command(trial: Trial, row: str, source: Path) -> None:
    """Starting a daemon and finding the workspace are on its time."""
    with trial.timing(row):
        trial.lake.lsm("sync", source.name)
    check_cached(trial, source)


def download_by_cp(trial: Trial, row: str, source: Path) -> None:
    fs = python_session(trial).notebookutils.fs
    with trial.timing(row):
        fs.cp(f"Files/{source.name}", f"file:{trial.lake.folder}/copy", True)
    check_copy(source, trial.lake.folder / "copy")


def upload_by_rclone(trial: Trial, row: str, source: Path) -> None:
    rclone_copy(trial, row, f"sent/{source.name}", lambda remote: [source, remote])


def upload_by_tool(trial: Trial, row: str, source: Path) -> None:
    sandbox = trial.lake.mount()
    run("cp", "--recursive", source, sandbox.files / "sent")
    sandbox.stop()
    server = Server(trial, write_mode="writethrough")
    server.call("list_lakehouses")
    with trial.timing(row):
        synced = server.call("sync_files", paths=["sent"], direction="push")
    check(not synced["errors"], f"the push failed: {synced}")


def upload_by(function: str, original: str) -> Way:
    def way(trial: Trial, row: str, source: Path) -> None:
        copy = getattr(python_session(trial, write_mode="writethrough").notebookutils.fs, function)
        with trial.timing(row):
            copy(original.format(source), "Files/sent", True)

    return way


def copy_within_by_rclone(trial: Trial, row: str, source: Path) -> None:
    """The emulator has no server-side copy."""
    rclone_copy(trial, row, f"sent/{source.name}", lambda to: [to.replace("sent/", ""), to, "--disable=Copy"])


def uploading(way: Way) -> Way:
    def checked(trial: Trial, row: str, source: Path) -> None:
        trial.uploads_to = remote_folder(trial.bench, "sent")
        way(trial, row, source)
        check_copy(source, trial.uploads_to / source.name)

    return checked


def scenarios(bench: Bench, ways: dict[str, tuple[Way, Way]]) -> Iterator[Scenario]:
    small, large = small_source(bench), large_source(bench)
    sources = {f"{len(list(small.iterdir())):,} files of 16 KiB": small, size(large.stat().st_size): large.parent}
    for what, source in sources.items():
        for how, pair in ways.items():
            row = how.format(what)
            ours, rclone = (functools.partial(way, row=row, source=source) for way in pair)
            yield Scenario({row: [versus("rclone")]}, {OURS: ours, "rclone/copy": rclone})


def down(bench: Bench) -> Iterator[Scenario]:
    ways = {"`sync_files`": download_by_tool, "`lsm sync`": download_by_command, "`fs.cp`": download_by_cp}
    return scenarios(bench, {f"Download {{}} by {name}": (way, download_by_rclone) for name, way in ways.items()})


def up(bench: Bench) -> Iterator[Scenario]:
    ways: dict[str, tuple[Way, Way]] = {"Upload {} by `sync_files`": (upload_by_tool, upload_by_rclone)}
    for name in ("cp", "fastcp"):
        ways[f"Upload {{}} by `fs.{name}`"] = (upload_by(name, "file:{}"), upload_by_rclone)
        ways[f"Copy {{}} within OneLake by `fs.{name}`"] = (upload_by(name, "Files/{.name}"), copy_within_by_rclone)
    return scenarios(bench, {how: (uploading(ours), uploading(rclone)) for how, (ours, rclone) in ways.items()})


MAKERS = [down, up]

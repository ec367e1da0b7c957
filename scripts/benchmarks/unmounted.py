"""File by file from Python: `open` over the plain directory, and `notebookutils.fs`. rclone is mounted."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from scripts.benchmarks.filesystems import contenders, python_session, remote_folder
from scripts.benchmarks.harness import OURS, Bench, Scenario, Trial, check
from scripts.benchmarks.mount import create_all, large_source, read_in_order, read_through, walk_and_stat, wide_tree
from scripts.benchmarks.report import size
from scripts.benchmarks.targets import versus
from tests.support.mount import KIB, write_tree

NO_FUSE = {"files_mode": "mirror"}


def text_source(bench: Bench) -> tuple[Path, dict[str, bytes]]:
    """`fs.head` and `fs.put` take only text."""
    tree = {f"{n:05}.json": b"%07d\n" % n * (2 * KIB) for n in range(bench.scaled(500))}
    write_tree(remote_folder(bench, "text"), tree)
    return remote_folder(bench, "text"), tree


def create(folder: Path, tree: dict[str, bytes]) -> int:
    create_all(folder, tree)
    return len(os.listdir(folder))


def scenario(
    row: str,
    name: str,
    expected: object,
    rclone: str,
    ours: Callable[[Any, Path], object],
    theirs: Callable[[Path], object],
    **settings: str,
) -> Scenario:
    """`ours` gets the session, and the folder under `/lakehouse`."""

    def timed(trial: Trial, work: Callable[[], object]) -> None:
        with trial.timing(row):
            found = work()
        check(found == expected, "the result differs")

    def in_session(trial: Trial) -> None:
        lab, folder = python_session(trial, **settings), Path("/lakehouse/default/Files", name)
        os.stat(folder)
        timed(trial, lambda: ours(lab, folder))

    rivals = contenders(name, lambda trial, folder: timed(trial, lambda: theirs(folder)), [rclone])
    return Scenario({row: [versus("rclone")]}, rivals | {OURS: in_session})


def plain_directory(bench: Bench) -> Iterator[Scenario]:
    (source, tree), large, wide = text_source(bench), large_source(bench), wide_tree(bench)

    def reading(what: str, source: Path, rclone: str, read: Callable[[Path], object]) -> Scenario:
        return scenario(
            f"Plain directory: {what}", source.name, read(source), rclone, lambda _, at: read(at), read, **NO_FUSE
        )

    yield reading(f"read {len(tree):,} files of 16 KiB", source, "direct", read_in_order)
    yield reading(
        f"read {size(large.stat().st_size)}", large.parent, "streams", lambda at: read_through(at / large.name)
    )
    yield reading(f"walk {bench.scaled(10_000):,} files", wide, "refresh", lambda at: sorted(walk_and_stat(at)))
    row, new = f"Plain directory: create {len(tree):,} files", remote_folder(bench, "new")
    yield scenario(
        row, new.name, len(tree), "no uploads", lambda _, at: create(at, tree), lambda at: create(at, tree), **NO_FUSE
    )


def notebookutils(bench: Bench) -> Iterator[Scenario]:
    (source, tree), wide = text_source(bench), wide_tree(bench)

    def heads(lab: Any, folder: Path) -> dict[str, bytes]:
        fs = lab.notebookutils.fs
        return {file.name: fs.head(file.path).encode() for file in fs.ls(str(folder))}

    def walk(lab: Any, folder: Path | str) -> list[tuple[str, int]]:
        entries = lab.notebookutils.fs.ls(str(folder))
        return sorted(each for e in entries for each in (walk(lab, e.path) if e.isDir else [(e.name, e.size)]))

    def put(lab: Any, folder: Path) -> int:
        for name, content in tree.items():
            lab.notebookutils.fs.put(f"{folder}/{name}", content.decode())
        return len(lab.notebookutils.fs.ls(str(folder)))

    yield scenario(f"`fs.head` of {len(tree):,} files of 16 KiB", source.name, tree, "direct", heads, read_in_order)
    row, listed = f"`fs.ls` through {bench.scaled(10_000):,} files", lambda folder: sorted(walk_and_stat(folder))
    yield scenario(row, wide.name, listed(wide), "refresh", walk, listed)
    row, new = f"`fs.put` of {len(tree):,} files", remote_folder(bench, "new")
    yield scenario(row, new.name, len(tree), "no uploads", put, lambda at: create(at, tree))


MAKERS = [plain_directory, notebookutils]

"""The mount under other orders of access than those that have targets, all cold."""

import os
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.benchmarks.filesystems import contenders, remote_folder
from scripts.benchmarks.harness import Bench, Scenario, Trial, check
from scripts.benchmarks.mount import large_source, read_ranges, read_through, small_source, walk_and_stat, wide_tree
from scripts.benchmarks.report import size
from scripts.benchmarks.targets import versus
from tests.support.mount import MIB, noise, write_tree

THREADS = 8


def reading(row: str, source: Path, read: Callable[[Path], object], rclones: list[str]) -> Scenario:
    """`read` must give the same on each contender's view of `source` as on `source` itself."""
    expected = read(source)

    def workload(trial: Trial, folder: Path) -> None:
        with trial.timing(row):
            found = read(folder)
        check(found == expected, "the result differs")

    return Scenario({row: [versus("rclone")]}, contenders(source.name, workload, rclones))


def small_files(bench: Bench) -> Iterator[Scenario]:
    source = small_source(bench)
    names = sorted(os.listdir(source))
    shuffled = random.Random(2).sample(names, len(names))

    def read(order: list[str], threads: int) -> Callable[[Path], object]:
        def all_of(folder: Path) -> list[bytes]:
            with ThreadPoolExecutor(threads) as pool:
                return list(pool.map(lambda name: (folder / name).read_bytes(), order))

        return all_of

    orders = {"backwards": read(names[::-1], 1), "shuffled": read(shuffled, 1)}
    for how, reader in (orders | {f"on {THREADS} threads": read(names, THREADS)}).items():
        yield reading(f"Read {len(names):,} files of 16 KiB {how}", source, reader, ["direct"])


def medium_files(bench: Bench) -> Iterator[Scenario]:
    for count, mebibytes in ((bench.scaled(100), 3), (bench.scaled(12), 40)):
        source = remote_folder(bench, f"medium{mebibytes}")
        write_tree(source, {f"{n:05}.csv": noise(mebibytes * MIB, n) for n in range(count)})
        row = f"Read {count} files of {mebibytes} MiB in order"
        yield reading(row, source, lambda folder: list(map(read_through, sorted(folder.iterdir()))), ["streams"])


def large_file(bench: Bench) -> Iterator[Scenario]:
    source = large_source(bench)
    length = source.stat().st_size

    def ends(folder: Path, offsets: range) -> list[bytes]:
        return [read_ranges(folder / source.name, [(offset, MIB)])[0][-32:] for offset in offsets]

    def in_parts(folder: Path) -> list[list[bytes]]:
        part = length // THREADS
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda n: ends(folder, range(n * part, (n + 1) * part, MIB)), range(THREADS)))

    tail = range(length - MIB, length * 7 // 8 - 1, -MIB)
    yield reading(f"Read {size(length)} in {THREADS} parts at once", source.parent, in_parts, ["tuned", "streams"])
    row = f"Read the last {size(len(tail) * MIB)} backwards"
    yield reading(row, source.parent, lambda folder: ends(folder, tail), ["small chunks", "streams"])


def walks(bench: Bench) -> Iterator[Scenario]:
    def by_levels(folder: Path) -> list[str]:
        level, found = [folder], []
        while entries := [entry for path in level for entry in os.scandir(path)]:
            level, found = [entry for entry in entries if entry.is_dir()], found + [entry.name for entry in entries]
        return sorted(found)

    yield reading(f"Walk {bench.scaled(10_000):,} files level by level", wide_tree(bench), by_levels, ["refresh"])
    days, source = bench.scaled(1000), remote_folder(bench, "days")
    write_tree(source, {f"year={n // 360}/month={n // 30 % 12}/day={n % 30}/part.csv": b"1" for n in range(days)})
    row = f"Walk {days:,} daily partitions"
    yield reading(row, source, lambda folder: sorted(walk_and_stat(folder)), ["refresh"])


MAKERS = [small_files, medium_files, large_file, walks]

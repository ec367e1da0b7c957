"""Workloads on files. What was read or written is checked after the clock has stopped."""

import filecmp
import os
import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarks.filesystems import contenders, remote_folder
from scripts.benchmarks.harness import Bench, Scenario, Trial, check
from scripts.benchmarks.report import DISK, size
from scripts.benchmarks.targets import faster_than, moves_at_most, share_of_link
from tests.support.mount import KIB, MIB, noise, snapshot, write_tree

# Warm runs are short, so each trial takes several.
WARM_RUNS = 3
# Of each block of a large read, this much is kept to be checked. Keeping it all would time the copying.
KEPT = 32
UPLOAD_PATIENCE_S = 600


def large_source(bench: Bench) -> Path:
    path = remote_folder(bench, "large") / "data.bin"
    if not path.exists():
        with open(path, "wb") as file:
            file.writelines(noise(MIB, block) for block in range(bench.scaled(512)))
    return path


def read_through(path: Path) -> tuple[int, list[bytearray]]:
    block, total, kept = bytearray(MIB), 0, []
    with open(path, "rb") as file:
        while count := file.readinto(block):
            total += count
            kept.append(block[-KEPT:])
    return total, kept


def large_file(bench: Bench) -> Iterator[Scenario]:
    source = large_source(bench)
    length, expected = source.stat().st_size, read_through(source)
    cold, warm = f"Read {size(length)}, cold", f"Read {size(length)}, warm"

    def workload(trial: Trial, folder: Path) -> None:
        for row in [cold] + [warm] * WARM_RUNS:
            with trial.timing(row):
                found = read_through(folder / source.name)
            check(found == expected, f"read {found[0]} bytes of {length}, or the wrong ones")
        filecmp.clear_cache()
        check(filecmp.cmp(folder / source.name, source, shallow=False), "the file differs")

    rows = {
        cold: [share_of_link(bench, length, 0.85), faster_than("rclone", 1)],
        warm: [faster_than(DISK, 0.7), faster_than("rclone", 8)],
    }
    yield Scenario(rows, contenders("large", workload, ["streams", "streams, direct"], disk=True))


def read_ranges(path: Path, ranges: list[tuple[int, int]]) -> list[bytes]:
    with open(path, "rb", buffering=0) as file:
        return [os.pread(file.fileno(), length, offset) for offset, length in ranges]


def ranges(bench: Bench) -> Iterator[Scenario]:
    source, rng = large_source(bench), random.Random(1)
    total = source.stat().st_size
    lengths = [min(total, 64 * KIB << doublings) for doublings in rng.sample(range(9), 9)]
    wanted = [(total - 64 * KIB, 64 * KIB), *((rng.randint(0, total - length), length) for length in lengths)]
    row, expected = "A footer, then 9 ranges of 64 KiB to 16 MiB, cold", read_ranges(source, wanted)

    def workload(trial: Trial, folder: Path) -> None:
        with trial.timing(row):
            found = read_ranges(folder / source.name, wanted)
        check(found == expected, "a range differs")

    targets = [faster_than("rclone", 1), moves_at_most(sum(2 * length + MIB for _, length in wanted))]
    rclones = ["default", "small chunks", "streams", "streams, direct"]
    yield Scenario({row: targets}, contenders("large", workload, rclones))


def read_in_order(folder: Path) -> dict[str, bytes]:
    found = {}
    for name in sorted(os.listdir(folder)):
        descriptor = os.open(f"{folder}/{name}", os.O_RDONLY)
        found[name] = os.read(descriptor, 64 * KIB)
        os.close(descriptor)
    return found


def small_source(bench: Bench) -> Path:
    write_tree(remote_folder(bench, "small"), {f"{n:05}.json": noise(16 * KIB, n) for n in range(bench.scaled(500))})
    return remote_folder(bench, "small")


def small_files(bench: Bench) -> Iterator[Scenario]:
    tree = snapshot(small_source(bench))
    cold, warm = (f"Read {len(tree):,} files of 16 KiB in order, {state}" for state in ("cold", "warm"))

    def workload(trial: Trial, folder: Path) -> None:
        for row in [cold] + [warm] * WARM_RUNS:
            with trial.timing(row):
                found = read_in_order(folder)
            check(found == tree, "a file differs")

    rows = {cold: [faster_than("rclone", 15)], warm: [faster_than(DISK, 1 / 5), faster_than("rclone", 10)]}
    yield Scenario(rows, contenders("small", workload, ["tuned", "direct"], disk=True))


def walk_and_stat(folder: str | Path) -> list[tuple[str, int]]:
    found = []
    for entry in os.scandir(folder):
        found += walk_and_stat(entry.path) if entry.is_dir() else [(entry.name, entry.stat().st_size)]
    return found


def wide_tree(bench: Bench) -> Path:
    """Folders of 50 files, two levels down."""
    tree = {f"{n // 1000}/{n // 50}/{n}.csv": bytes(n % 100) for n in range(bench.scaled(10_000))}
    write_tree(remote_folder(bench, "tree"), tree)
    return remote_folder(bench, "tree")


def walk(bench: Bench) -> Iterator[Scenario]:
    expected = sorted(walk_and_stat(wide_tree(bench)))
    cold, warm = (f"Walk and stat {len(expected):,} files, {state}" for state in ("cold", "warm"))

    def workload(trial: Trial, folder: Path) -> None:
        for row in [cold] + [warm] * WARM_RUNS:
            with trial.timing(row):
                found = walk_and_stat(folder)
            check(sorted(found) == expected, f"found {len(found)} files of {len(expected)}, or the wrong sizes")

    rows = {cold: [faster_than("rclone", 3)], warm: [faster_than(DISK, 1 / 2)]}
    yield Scenario(rows, contenders("tree", workload, ["tuned", "refresh"], disk=True))


def guessing(bench: Bench) -> Iterator[Scenario]:
    """Where fetching ahead would be waste. The requests and bytes are the point."""
    count = bench.scaled(10_000)
    write_tree(remote_folder(bench, "crowd"), {f"{n}.json": noise(KIB, n) for n in range(count)})
    top = sorted(os.listdir(wide_tree(bench)))
    one, listing = f"Read one file in a folder of {count:,}, cold", f"List the top of a tree of {count:,} files, cold"

    def read_one(trial: Trial, folder: Path) -> None:
        with trial.timing(one):
            found = (folder / f"{count // 2}.json").read_bytes()
        check(found == noise(KIB, count // 2), "the file differs")

    def list_top(trial: Trial, folder: Path) -> None:
        with trial.timing(listing):
            found = os.listdir(folder)
        check(sorted(found) == top, "the listing differs")

    yield Scenario({one: []}, contenders("crowd", read_one, ["tuned"]))
    yield Scenario({listing: []}, contenders("tree", list_top, ["tuned"]))


def wait_until_stored(remote: Path, sizes: dict[str, int]) -> None:
    """Watches the emulator's own folder, which is the same test for every contender."""
    deadline = time.monotonic() + UPLOAD_PATIENCE_S
    for name, length in sizes.items():
        while not (remote / name).exists() or (remote / name).stat().st_size != length:
            check(time.monotonic() < deadline, f"{name} was never stored")
            time.sleep(0.005)


def create_all(folder: Path, tree: dict[str, bytes]) -> None:
    for name, content in tree.items():
        with open(f"{folder}/{name}", "wb", buffering=0) as file:
            file.write(content)


def create(bench: Bench) -> Iterator[Scenario]:
    tree, remote = {f"{n}.json": noise(4 * KIB, n) for n in range(bench.scaled(1000))}, remote_folder(bench, "new")
    local, stored = (f"Create {len(tree):,} files of 4 KiB {how}" for how in ("in the sandbox", "until all are stored"))

    def in_sandbox(trial: Trial, folder: Path) -> None:
        with trial.timing(local):
            create_all(folder, tree)
        check(snapshot(folder) == tree, "a file differs")

    def in_writethrough(trial: Trial, folder: Path) -> None:
        trial.uploads_to = remote
        with trial.timing(stored):
            create_all(folder, tree)
            wait_until_stored(remote, dict.fromkeys(tree, 4 * KIB))
        check(snapshot(remote) == tree, "a stored file differs")

    yield Scenario({local: [faster_than("rclone", 4)]}, contenders("new", in_sandbox, ["no uploads"], disk=True))
    rivals = contenders("new", in_writethrough, ["uploads after 1 s", "uploads at once"], write_mode="writethrough")
    yield Scenario({stored: [faster_than("rclone", 1)]}, rivals)


def upload(bench: Bench) -> Iterator[Scenario]:
    source, remote = large_source(bench), remote_folder(bench, "upload")
    length = source.stat().st_size
    row = f"Upload {size(length)}, from close"

    def workload(trial: Trial, folder: Path) -> None:
        trial.uploads_to = remote
        with open(source, "rb") as original, open(folder / source.name, "wb") as copy:
            shutil.copyfileobj(original, copy, MIB)
            with trial.timing(row):
                copy.close()
                wait_until_stored(remote, {source.name: length})
        filecmp.clear_cache()
        check(filecmp.cmp(remote / source.name, source, shallow=False), "the stored file differs")

    rivals = contenders("upload", workload, ["uploads at once"], write_mode="writethrough")
    yield Scenario({row: [share_of_link(bench, length, 0.8)]}, rivals)


MAKERS = [large_file, ranges, small_files, walk, guessing, create, upload]

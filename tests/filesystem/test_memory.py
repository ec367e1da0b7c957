"""The daemon's memory stays bounded."""

import os
from concurrent.futures import ThreadPoolExecutor

from tests.support.mount import MIB, SOAK, run

READERS = 64
FILE_SIZE = 64 * MIB
# The short run reads the start of each file, enough for read-ahead to grow past the limit if nothing bounds it.
READ_SIZE = FILE_SIZE if SOAK else 4 * MIB
ENTRIES = 1_000_000 if SOAK else 50_000
FOLDER_SIZE = 1000
# What the replies to guessed listings take while they are parsed, whatever the size of the walk.
LISTING_AHEAD = 40e6


def test_64_readers_of_large_files_take_under_300_mb(lake):
    def read(n):
        with open(mount.files / f"{n}", "rb", buffering=0) as opened:
            return sum(len(opened.read(MIB)) for _ in range(READ_SIZE // MIB))

    for n in range(READERS):
        (lake.files / f"{n}").touch()
        os.truncate(lake.files / f"{n}", FILE_SIZE)
    lake.emulator.configure(link={"latency_ms": 30})
    mount = lake.mount(cache_max_size="2GiB")
    with ThreadPoolExecutor(READERS) as pool:
        assert list(pool.map(read, range(READERS))) == [READ_SIZE] * READERS
    print(f"peak: {mount.peak_memory() / 1e6:.0f} MB")
    assert mount.peak_memory() < 300e6


def test_a_walk_of_a_million_entries_takes_under_500_mb(lake):
    for n in range(ENTRIES // FOLDER_SIZE):
        folder = lake.files / f"year={n // 100}/day={n % 100}"
        folder.mkdir(parents=True)
        (folder / "_SUCCESS").touch()
        # Links are far quicker to make than files.
        for part in range(1, FOLDER_SIZE):
            os.link(f"{folder}/_SUCCESS", f"{folder}/part-{part:05}-0869ab64-e69d-407f-80d4-{n:012}.snappy.parquet")
    mount = lake.mount()
    idle = mount.peak_memory()
    assert len(run("find", mount.files, "-type", "f", "-size", "0", "-printf", ".")) == ENTRIES
    print(f"idle: {idle / 1e6:.0f} MB, peak: {mount.peak_memory() / 1e6:.0f} MB")
    assert mount.peak_memory() < (500e6 if SOAK else idle + LISTING_AHEAD + 500 * ENTRIES)

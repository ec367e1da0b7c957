"""Delta tables for the benchmarks, written by delta-rs into the emulator's folder."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from scripts.benchmarks.harness import Bench

SMALL_ROWS = 10_000
# Rows of four random 8-byte columns, which make a file of about 32 MB.
ROWS_PER_FILE = 1_000_000


def tables_of(bench: Bench, lakehouse: str) -> Path:
    folder = bench.emulator.root / "Analytics" / f"{lakehouse}.Lakehouse"
    for area in ("Files", "Tables"):
        (folder / area).mkdir(parents=True, exist_ok=True)
    return folder / "Tables"


def small_tables(bench: Bench, lakehouse: str, count: int) -> list[str]:
    """Tables `t0`, `t1`… of five commits. `id` counts from 0, and `amount` is 1."""
    folder, names = tables_of(bench, lakehouse), [f"t{n}" for n in range(count)]
    if not (folder / "t0").exists():
        for ids in np.split(np.arange(SMALL_ROWS), 5):
            write_deltalake(folder / "t0", pa.table({"id": ids, "amount": np.ones_like(ids)}), mode="append")
    for name in names:
        if not (folder / name).exists():
            shutil.copytree(folder / "t0", folder / name)
    return names


def large_table(bench: Bench) -> list[list[int]]:
    """Makes `Sales.large` of 1 GB, and returns its row count and the greatest value of each column."""
    rng, rows, greatest = np.random.default_rng(1), bench.scaled(32 * ROWS_PER_FILE), np.zeros(4, np.int64)
    for start in range(0, rows, ROWS_PER_FILE):
        columns = rng.integers(1 << 62, size=(4, min(ROWS_PER_FILE, rows - start)))
        greatest = np.maximum(greatest, (columns % 1_000_000_007).max(axis=1))
        table = pa.table(dict(zip("abcd", columns, strict=True)))
        write_deltalake(tables_of(bench, "Sales") / "large", table, mode="append")
    return [[rows, *greatest.tolist()]]


def long_history(bench: Bench, commits: int) -> None:
    """Makes `Sales.history`, with one row from each commit and delta-rs's checkpoint after every hundredth."""
    folder = tables_of(bench, "Sales") / "history"
    for n in range(2):
        write_deltalake(folder, pa.table({"id": [n]}), mode="append")
    # Later commits are copies of the second, since delta-rs reads the whole log for each.
    commit = (folder / f"_delta_log/{1:020}.json").read_text()
    [data] = (file for file in folder.glob("*.parquet") if file.name in commit)
    for n in range(2, commits):
        shutil.copy(data, folder / f"part-{n}.parquet")
        (folder / f"_delta_log/{n:020}.json").write_text(commit.replace(data.name, f"part-{n}.parquet"))
        if n % 100 == 99:
            DeltaTable(folder).create_checkpoint()

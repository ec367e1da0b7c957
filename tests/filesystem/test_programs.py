"""Real programs change a remote file that was never read, and make a new one."""

import os
import sqlite3
import zipfile
from contextlib import closing

import deltalake
import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.mount import KIB, noise, run, snapshot, tool, write_tree

TREE = {f"folder {n % 3}/file{n}.bin": noise(n * 7 * KIB, n) for n in range(12)}


@pytest.fixture
def twice(lake, start):
    """Calls `step` on a remote path before mounting and again through the mount, then twice on a new path."""

    def twice(step, name, area="files"):
        step(getattr(lake, area) / f"remote-{name}")
        mount = start()
        paths = [getattr(mount, area) / f"{origin}-{name}" for origin in ("remote", "local")]
        for path in [*paths, paths[1]]:
            step(path)
        mount.restart()
        return paths

    return twice


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite(twice, journal):
    def insert(path):
        with closing(sqlite3.connect(path)) as writer, closing(sqlite3.connect(path)) as reader:
            assert writer.execute(f"pragma journal_mode={journal}").fetchone() == (journal,)
            writer.execute("create table if not exists t(n, blob)")
            with writer:
                writer.executemany("insert into t values (?, randomblob(500))", [(n,) for n in range(500)])
            assert reader.execute("select max(n) from t").fetchone() == (499,)

    for path in twice(insert, "data.db"):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
            assert database.execute("select count(*) from t").fetchone() == (1000,)


def test_openpyxl(twice):
    def add_row(path):
        book = openpyxl.load_workbook(path) if path.exists() else openpyxl.Workbook()
        book.active.append(["row", 1])
        book.save(path)

    for path in twice(add_row, "book.xlsx"):
        assert list(openpyxl.load_workbook(path).active.values) == [("row", 1)] * 2


def test_zipfile(twice):
    def add_member(path):
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(str(len(archive.namelist())), noise(200 * KIB))

    for path in twice(add_member, "archive.zip"):
        with zipfile.ZipFile(path) as archive:
            assert [archive.read(name) for name in ("0", "1")] == [noise(200 * KIB)] * 2


def test_duckdb(twice):
    def insert(path):
        with duckdb.connect(path) as database:
            database.execute("create table if not exists t(n int); insert into t from range(1000)")

    for path in twice(insert, "data.duckdb"):
        with duckdb.connect(path, read_only=True) as database:
            assert database.execute("select count(*), sum(n) from t").fetchone() == (2000, 999_000)


def test_pyarrow(twice):
    def add_files(path):
        pq.write_to_dataset(pa.table({"part": ["a b", "c/d"], "n": [1, 2]}), path, partition_cols=["part"])

    for path in twice(add_files, "dataset"):
        assert sorted(pq.read_table(path, memory_map=True)["n"].to_pylist()) == [1, 1, 2, 2]


def column(table, name):
    return pa.table(table.scan())[name].to_pylist()


def test_deltalake(twice):
    def append(path):
        deltalake.write_deltalake(path, pa.table({"n": [1, 2]}), mode="append")
        table = deltalake.DeltaTable(path)
        table.delete("n = 2")
        table.create_checkpoint()

    for path in twice(append, "table", area="tables"):
        table = deltalake.DeltaTable(path)
        assert (table.version(), column(table, "n")) == (3, [1, 1])


def test_git(twice, write_mode):
    def git(path, *args):
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return run(tool("git"), "-C", path, "-c", "user.name=Test", "-c", "user.email=test@example.com", *args, env=env)

    def commit(path):
        write_tree(path, {name: os.urandom(8) + content for name, content in TREE.items()})
        for args in (["init", "--template="], ["add", "."], ["commit", "-m", "Change"], ["gc"]):
            git(path, *args)

    for path in twice(commit, "repository"):
        git(path, "fsck", "--strict")
        assert git(path, "rev-list", "--count", "HEAD") == "2\n"
        # OneLake stores no modes.
        assert git(path, "-c", f"core.fileMode={write_mode == 'sandbox'}", "status", "--porcelain") == ""


def test_tar(lake, start):
    write_tree(lake.files / "remote", TREE)
    files = start().files
    (files / "unpacked").mkdir()
    run(tool("tar"), "-C", files / "remote", "-czf", files / "tree.tgz", ".")
    run(tool("tar"), "-C", files / "unpacked", "-xpf", files / "tree.tgz")
    assert snapshot(files / "unpacked") == TREE


@pytest.mark.parametrize("how", ["--whole-file", "--inplace"])
def test_rsync(lake, start, how):
    write_tree(lake.files / "copy", {"folder 1/file1.bin": b"outdated", "extra/file": b"extra"})
    write_tree(lake.folder / "source", TREE)
    copy = start().files / "copy"
    rsync = [tool("rsync"), "--archive", "--delete", "--itemize-changes", how, f"{lake.folder}/source/", copy]
    run(*rsync)
    assert snapshot(copy) == TREE
    assert [line for line in run(*rsync).splitlines() if line.startswith(">")] == []

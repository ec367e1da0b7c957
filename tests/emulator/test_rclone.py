"""rclone, the benchmark's baseline, works against the Blob API."""

import random

from tests.support.mount import rclone_remote, run, snapshot, tool, write_tree


def test_a_tree_goes_up_and_comes_back(emulator, files, tmp_path_factory):
    rclone = [tool("rclone"), "--retries=1", "--low-level-retries=1"]
    remote = rclone_remote(emulator, "Analytics", "Sales.Lakehouse/Files/up")
    tree = {"big": random.Random(1).randbytes(3_000_000), "a b/c&d+é.txt": b"text", "a b/e/empty": b"", "z": b"z"}
    source, copy = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("copy")
    write_tree(source, tree)
    emulator.configure(page_size=2, empty_pages=True)

    run(*rclone, "copy", source, *remote, "--azureblob-chunk-size=1M")
    assert snapshot(files / "up") == tree
    assert emulator.stats()["operations"]["put_block"] >= 3
    run(*rclone, "copy", *remote, copy)
    assert snapshot(copy) == tree
    assert sorted(run(*rclone, "lsf", "-R", "--fast-list", "--files-only", *remote).splitlines()) == sorted(tree)
    run(*rclone, "delete", *remote)
    assert snapshot(files / "up") == {}

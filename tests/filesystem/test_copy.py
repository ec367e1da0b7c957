"""The local API's `copy`, which serves `notebookutils.fs`: within the lake, and to and from the local disk."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mount import MIB, eventually, noise, refused, snapshot, write_tree

TREE = {"a #1.txt": b"a", "empty": b"", "deep/er/large": noise(5 * MIB)}


def copy(api, source, target, **options):
    start, end = (end if isinstance(end, str) else {"disk": str(end)} for end in (source, target))
    api.call("copy", {"from": start, "to": end} | options)


@pytest.fixture
def source(lake):
    write_tree(lake.folder / "source", TREE)
    (lake.folder / "source/hollow").mkdir()
    return lake.folder / "source"


@pytest.mark.parametrize("write_mode", ["sandbox", "writethrough"])
def test_a_folder_goes_up_across_and_down_whole(lake, source, write_mode):
    (source / "dangling").symlink_to("nowhere")
    mount = lake.mount(write_mode=write_mode)
    assert not (mount.files / "up").exists()
    copy(mount.api, source, "Files/up")
    copy(mount.api, "Files/up", "Files/across")
    copy(mount.api, "Files/across", lake.folder / "down")
    copy(mount.api, lake.folder / "down", lake.folder / "again")
    (source / "dangling").unlink()
    assert snapshot(lake.folder / "again", folders=True) == snapshot(source, folders=True)
    assert snapshot(mount.files / "up") == TREE
    assert bool(lake.emulator.changes()) == (write_mode == "writethrough")

    (source / "empty").write_bytes(b"filled")
    for target in ("Files/up", lake.folder / "down"):
        with refused("exists"):
            copy(mount.api, source, target)
        copy(mount.api, source, target, overwrite=True)
    assert (mount.files / "up/empty").read_bytes() == (lake.folder / "down/empty").read_bytes() == b"filled"


@pytest.mark.parametrize(("fast", "each"), [(False, 4), (True, 1)])
def test_the_requests_for_a_small_file(lake, fast, each):
    write_tree(lake.folder / "many", {f"{n}": b"x" for n in range(100)})
    mount = lake.mount(write_mode="writethrough")
    lake.emulator.reset()
    copy(mount.api, lake.folder / "many", "Files/many", fast=fast)
    assert 100 * each <= lake.emulator.stats()["requests"] < 100 * each + 20
    assert len(snapshot(lake.files)) == 100


def test_what_cannot_be_copied_is_named_and_nothing_is_lost(lake, source):
    mount = lake.mount()
    (lake.folder / "alias").symlink_to(source)
    for target in (source, lake.folder / "alias", lake.folder / "alias/deep/inside"):
        with refused("invalid", saying="itself"):
            copy(mount.api, source, target, overwrite=True)
    (lake.folder / "linked").mkdir()
    os.link(source / "a #1.txt", lake.folder / "linked/a #1.txt")
    with refused("invalid", saying="itself"):
        copy(mount.api, source, lake.folder / "linked", overwrite=True)
    assert snapshot(source) == TREE

    with refused("not_found", saying="missing"):
        copy(mount.api, lake.folder / "missing", "Files/up")
    os.mkfifo(source / "pipe")
    with refused("invalid", saying="pipe"):
        copy(mount.api, source, "Files/up")
    (source / "pipe").unlink()
    (source / "deep/circle").symlink_to(source)
    with refused("io", saying="circle"):
        copy(mount.api, source, "Files/up")
    (source / "deep/circle").unlink()
    (source / "empty").unlink()
    (source / "empty").symlink_to("/lakehouse/default/Files/absent")
    write_tree(lake.folder / "plain", {"empty": b"x"})
    for ends in ((source, "Files/up"), (lake.folder / "plain", source)):
        with refused("not_permitted", saying="link"):
            copy(mount.api, *ends, overwrite=True)
    with refused("read_only"):
        copy(lake.mount("other", write_mode="readonly").api, lake.folder / "plain", "Files/up")
    assert os.listdir(mount.files) == []


def test_a_copy_stops_when_its_caller_hangs_up(lake):
    write_tree(lake.folder / "many", {f"{n}": b"x" for n in range(200)})
    mount = lake.mount(write_mode="writethrough")
    lake.emulator.configure(faults={"rate": 1, "kinds": ["stall"], "operations": ["create"]})
    with ThreadPoolExecutor() as pool:
        pool.submit(copy, mount.api, lake.folder / "many", "Files/many")
        eventually(lambda: lake.emulator.stats()["faults"])
        mount.api.socket.shutdown(socket.SHUT_RDWR)
    lake.emulator.configure(faults={})
    eventually(lambda: any("given up" in line for line in mount.audit()))
    eventually(lambda: os.listdir(lake.files / "many") == [])
    assert mount.stop() == 0
    assert "append" not in [change["operation"] for change in lake.emulator.changes()]

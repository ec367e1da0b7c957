"""Changes on OneLake show, a read is of one version, and an outage is never taken for absence."""

import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mount import MIB, fails_with, noise, refused, snapshot, write_tree

BEFORE = {"changed": b"old", "grown": b"old", "removed": b"old", "folder/inner": b"old", "becomes folder": b"old"}
AFTER = {"changed": b"new", "grown": b"new and longer", "added": b"new", "becomes folder/inner": b"new"}


def change_onelake_after_a_look(lake, mount):
    assert snapshot(mount.files) == BEFORE
    assert not (mount.files / "added").exists()
    for name in ("removed", "folder/inner", "becomes folder"):
        (lake.files / name).unlink()
    (lake.files / "folder").rmdir()
    write_tree(lake.files, AFTER)


def assert_changes_show(mount):
    # By name first: a listing could repair what the kernel remembers.
    assert {name: (mount.files / name).read_bytes() for name in AFTER} == AFTER
    assert not (mount.files / "removed").exists()
    assert snapshot(mount.files) == AFTER


def test_changes_show_within_the_listing_ttl(lake):
    write_tree(lake.files, BEFORE)
    mount = lake.mount(listing_ttl=1)
    change_onelake_after_a_look(lake, mount)
    time.sleep(1.1)
    assert_changes_show(mount)


def test_changes_show_at_once_after_lsm_refresh(lake):
    write_tree(lake.files, BEFORE)
    mount = lake.mount(listing_ttl=3600)
    change_onelake_after_a_look(lake, mount)
    assert not (mount.files / "added").exists()
    lake.lsm("refresh")
    assert_changes_show(mount)


def test_a_refresh_keeps_local_edits(lake):
    write_tree(lake.files, {"edited": b"0123456789", "deleted": b"old"})
    mount = lake.mount()
    with open(mount.files / "edited", "r+b") as opened:
        opened.write(b"local")
    (mount.files / "deleted").unlink()
    write_tree(lake.files, {"edited": b"theirs, and longer", "deleted": b"new"})
    mount.api.refresh()
    assert snapshot(mount.files) == {"edited": b"local56789"}


def test_writes_through_the_api_show_on_the_mount_at_once(lake, start):
    write_tree(lake.files, {"changed": b"old", "removed": b"old", "folder/a": b"a"})
    mount = start()
    assert len(snapshot(mount.files)) == 3
    assert not (mount.files / "new").exists()
    mount.api.put("Files/changed", b"longer than before")
    mount.api.put("Files/new/added", b"new")
    mount.api.delete(path="Files/removed")
    mount.api.move("Files/folder", "Files/moved")
    expected = {"changed": b"longer than before", "new/added": b"new", "moved/a": b"a"}
    assert {name: (mount.files / name).read_bytes() for name in expected} == expected
    assert not (mount.files / "removed").exists()
    assert snapshot(mount.files) == expected


@pytest.mark.parametrize("new_size", [MIB, 96 * MIB, None])
@pytest.mark.parametrize("reopened", [False, True])
def test_a_file_replaced_in_the_middle_of_a_read_gives_the_old_version_or_estale(lake, new_size, reopened):
    size = 96 * MIB
    (lake.files / "big").write_bytes(b"o" * size)
    mount = lake.mount()
    with open(mount.files / "big", "rb", buffering=0) as reader:
        assert reader.read(10) == b"o" * 10
        (lake.files / "big").unlink()
        if new_size:
            (lake.files / "big").write_bytes(b"n" * new_size)
        if reopened:
            mount.api.refresh()
            if new_size:
                with open(mount.files / "big", "rb", buffering=0) as other:
                    assert os.pread(other.fileno(), 10, new_size - 10) == b"n" * 10
        try:
            assert os.pread(reader.fileno(), 10, size - 10) == b"o" * 10
        except OSError as error:
            assert error.errno == errno.ESTALE


def test_a_file_replaced_since_it_was_listed_opens_as_the_new_version(lake):
    (lake.files / "a").write_bytes(b"old")
    mount = lake.mount(listing_ttl=3600)
    assert (mount.files / "a").stat().st_size == 3
    (lake.files / "a").write_bytes(b"new and longer")
    try:
        content = (mount.files / "a").read_bytes()
    except OSError as error:
        assert error.errno == errno.ESTALE
        content = (mount.files / "a").read_bytes()
    assert content == b"new and longer"


@pytest.mark.parametrize("upstream", ["changed", "deleted"])
def test_a_renamed_file_whose_base_is_gone_is_stale_and_not_missing(lake, upstream):
    write_tree(lake.files, {"file": noise(MIB), "folder/file": noise(MIB)})
    mount = lake.mount()
    (mount.files / "file").rename(mount.files / "moved")
    (mount.files / "folder").rename(mount.files / "moved folder")
    for name in ("file", "folder/file"):
        (lake.files / name).unlink()
        if upstream == "changed":
            (lake.files / name).write_bytes(b"other")
    mount.api.refresh()
    for name in ("moved", "moved folder/file"):
        with fails_with(errno.ESTALE):
            (mount.files / name).read_bytes()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("refuse_sign_in", "sign_in"), ("forbidden", "forbidden"), ("outage", "unavailable")],
)
def test_a_failure_of_onelake_is_reported_as_that_and_passes_with_it(lake, mode, kind):
    write_tree(lake.files, {"listed": b"data", "one/a": b"a", "two/a": b"a", "three/a": b"a"})
    mount = lake.mount()
    assert len(os.listdir(mount.files)) == 4
    lake.emulator.configure(mode=mode)
    calls = [(mount.files / "listed").read_bytes, (mount.files / "one/a").stat, lambda: os.listdir(mount.files / "two")]
    # Together, since each waits out the retries.
    with ThreadPoolExecutor() as pool:
        outcomes = [pool.submit(call) for call in calls]
        with refused(kind):
            mount.api.list(path="Files/three")
    for outcome in outcomes:
        with fails_with(errno.EIO, errno.EACCES):
            outcome.result()
    assert all(name in mount.log() for name in ("listed", "one", "two"))

    lake.emulator.configure(mode="normal")
    assert snapshot(mount.files) == snapshot(lake.files)


@pytest.mark.parametrize("later", [lambda mount: mount.api.refresh(), lambda mount: mount.restart()])
def test_a_new_folder_that_appears_on_onelake_too_shows_both_unless_it_is_a_dataset(lake, later):
    write_tree(lake.files, {"replaced/old": b"theirs"})
    mount = lake.mount()
    shutil.rmtree(mount.files / "replaced")
    ours = {"landing/notes": b"ours", "landing/out/part-0.csv": b"ours", "replaced/new": b"ours"}
    write_tree(mount.files, ours)
    (mount.files / "landing/day").mkdir()
    assert os.listdir(mount.files / "landing/day") == []
    write_tree(lake.files, dict.fromkeys(["landing/day/a", "landing/notes", "landing/out/part-1.csv"], b"theirs"))
    later(mount)
    assert (mount.files / "landing/day/a").read_bytes() == b"theirs"
    assert snapshot(mount.files) == ours | {"landing/day/a": b"theirs"}
    shutil.rmtree(mount.files / "landing/out")
    (mount.files / "landing/out").mkdir()
    assert os.listdir(mount.restart().files / "landing/out") == []
    shutil.rmtree(mount.files / "landing")
    assert snapshot(mount.restart().files) == {"replaced/new": b"ours"}

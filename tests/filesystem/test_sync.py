"""Pull, push, status and clear."""

import pytest

from tests.support.mount import KIB, MIB, ApiError, eventually, noise, refused, snapshot, write_tree

TREE = {"in/a": noise(3 * MIB), "in/deep/b": noise(KIB), "in/empty": b"", "out/c": noise(2 * KIB)}
PULLED = 3 * MIB + KIB


@pytest.fixture(autouse=True)
def remote_tree(lake):
    write_tree(lake.files, TREE)


def sales(mount):
    return next(lakehouse for lakehouse in mount.api.status()["lakehouses"] if lakehouse["name"] == "Sales")


def test_a_pull_fetches_what_is_named_once_and_it_then_works_offline(lake):
    mount = lake.mount()
    first = mount.api.sync(direction="pull", paths=["in"])
    assert (first["transferred"] + first["skipped"], first["bytes"], first["errors"]) == (3, PULLED, [])
    again = mount.api.sync(direction="pull", paths=["Files/in"])
    assert (again["transferred"], again["skipped"], again["bytes"]) == (0, 3, 0)
    assert lake.data_bytes() == sales(mount)["fetched_bytes"] == PULLED
    assert snapshot(mount.restart(offline="true").files / "in") == snapshot(lake.files / "in")


def test_a_pull_sees_the_latest_onelake_and_keeps_edits(lake):
    mount = lake.mount(listing_ttl=3600)
    snapshot(mount.files)
    (mount.files / "in/a").write_bytes(b"edited")
    (mount.files / "out/c").unlink()
    write_tree(lake.files, {"in/a": b"theirs", "in/new": b"new"})
    mount.api.sync(direction="pull", paths=[])
    expected = {"in/a": b"edited", "in/deep/b": TREE["in/deep/b"], "in/empty": b"", "in/new": b"new"}
    assert snapshot(mount.restart(offline="true").files) == expected


def test_a_pull_names_what_failed_and_resumes(lake):
    mount = lake.mount()
    lake.emulator.configure(faults={"rate": 1, "kinds": ["forbidden"], "operations": ["read"], "path_contains": "/b"})
    (error,) = mount.api.sync(direction="pull", paths=["in"])["errors"]
    assert "deep/b" in error
    lake.emulator.configure(faults={})
    mount.kill()
    assert mount.start().api.sync(direction="pull", paths=["in"])["bytes"] == KIB


def test_a_pull_of_a_missing_path_says_so(lake):
    try:
        complaints = lake.mount().api.sync(direction="pull", paths=["nowhere"])["errors"]
    except ApiError as error:
        complaints = [str(error)]
    assert "nowhere" in complaints[0]


def test_files_sync_prefetches_at_start(lake):
    lake.mount(files_sync="in")
    eventually(lambda: lake.data_bytes() >= PULLED)
    assert not any(path.endswith("out/c") for path in lake.emulator.stats()["data_bytes_by_path"])


def test_a_push_works_only_in_writethrough_and_sends_only_what_is_named(lake):
    mount = lake.mount()
    write_tree(mount.files, {"in/a": b"edited", "in/new/file": b"new", "out/private": b"private"})
    with refused("read_only", "not_permitted", saying="writethrough"):
        mount.api.sync(direction="push", paths=["in"])
    mount.restart(write_mode="writethrough").api.sync(direction="push", paths=[])
    assert lake.emulator.changes() == []
    assert mount.api.sync(direction="push", paths=["in"])["transferred"] == 2
    assert snapshot(lake.files) == snapshot(mount.files) == TREE | {"in/a": b"edited", "in/new/file": b"new"}
    again = mount.api.sync(direction="push", paths=["in"])
    assert (again["transferred"], again["errors"]) == (0, [])


def test_a_push_does_not_overwrite_a_change_made_since_the_edit(lake):
    mount = lake.mount()
    (mount.files / "in/a").write_bytes(b"edited")
    (lake.files / "in/a").write_bytes(b"theirs")
    (error,) = mount.restart(write_mode="writethrough").api.sync(direction="push", paths=["in"])["errors"]
    assert "in/a" in error
    assert (lake.files / "in/a").read_bytes() == b"theirs"
    assert (mount.restart(write_mode="sandbox").files / "in/a").read_bytes() == b"edited"


def test_clear_drops_cached_bytes_and_edits_only_when_told_to(lake):
    mount = lake.mount()
    mount.api.sync(direction="pull", paths=[])
    edits = {"in/new": b"new", "out/c": b"edited"}
    write_tree(mount.files, edits)
    assert (sales(mount)["local_files"], sales(mount)["local_bytes"]) == (2, 9)

    cleared = mount.api.clear(paths=["in"], edits=False)
    assert (cleared["cached_bytes"], cleared["edits"]) == (PULLED, 0)
    assert snapshot(mount.files) == TREE | edits
    assert mount.api.clear(paths=["out"], edits=True)["edits"] == 1
    assert snapshot(mount.files) == TREE | {"in/new": b"new"}


@pytest.mark.parametrize("daemon_is_running", [False, True])
def test_the_commands(lake, daemon_is_running):
    if daemon_is_running:
        lake.mount()
    lake.lsm("sync", "in")
    lake.lsm("sync", "in")
    assert lake.data_bytes() == PULLED
    assert "Sales" in lake.lsm("status")
    lake.lsm("cache", "clear")
    lake.lsm("sync", "in")
    assert lake.data_bytes() == 2 * PULLED

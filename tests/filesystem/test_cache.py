"""The disk cache, and working offline from it."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mount import KIB, MIB, eventually, fails_with, noise, refused, run, snapshot, write_tree


def cache_files(lake):
    return [os.path.join(folder, name) for folder, _, names in os.walk(lake.state / "cache") for name in names]


def disk_use(lake):
    try:
        return sum(os.stat(path).st_blocks * 512 for path in cache_files(lake))
    except FileNotFoundError:
        return disk_use(lake)


def test_data_crosses_the_network_once_for_all_sandboxes_and_again_for_a_new_version(lake):
    tree = {"small": b"small", "large": noise(9 * MIB), "empty": b""}
    write_tree(lake.files, tree)
    mount = lake.mount()
    assert snapshot(mount.files) == tree
    assert snapshot(mount.restart().files) == tree
    assert snapshot(lake.mount("other").files) == tree
    assert lake.data_bytes() == 9 * MIB + 5

    (lake.files / "small").write_bytes(b"SMALL")
    assert (mount.restart().files / "small").read_bytes() == b"SMALL"


def test_listing_fetches_no_data_and_a_small_read_fetches_little(lake):
    write_tree(lake.files, {f"{n}": bytes(32 * MIB) for n in range(3)})
    mount = lake.mount()
    assert [entry.stat().st_size for entry in os.scandir(mount.files)] == [32 * MIB] * 3
    assert lake.data_bytes() == 0
    with open(mount.files / "1", "rb", buffering=0) as opened:
        assert os.pread(opened.fileno(), 100, 32 * MIB - 100) == bytes(100)
    assert lake.data_bytes() <= 2 * MIB


def test_a_walk_takes_whole_subtrees_and_still_enters_shortcuts(lake):
    tree = {f"top/{n // 100}/{n // 10}/{n}/part.csv": b"" for n in range(500)}
    write_tree(lake.files, tree)
    write_tree(lake.workspace / "Gold.Lakehouse/Files", {"shared/linked.csv": b""})
    (lake.files / "top/4/link").symlink_to(lake.workspace / "Gold.Lakehouse/Files/shared")
    mount = lake.mount()
    lake.emulator.reset()
    assert snapshot(mount.files) == tree | {"top/4/link/linked.csv": b""}
    assert lake.emulator.stats()["requests"] < 150, "there are over 550 folders"


def test_a_subtree_that_was_listed_ahead_of_a_refresh_is_not_shown_after_it(lake):
    write_tree(lake.files, {"a/file": b"", "b/file": b"", "c/deep/old": b""})
    mount = lake.mount()
    for folder in ("", "a"):
        os.listdir(mount.files / folder)
    # Each reply is made at once. That for `b` then takes a quarter of a second on its way, and that for `c` twice that.
    lake.emulator.configure(link={"connection_bytes_per_s": 1200})
    os.listdir(mount.files / "b")
    (lake.files / "c/deep/old").rename(lake.files / "c/deep/new")
    mount.api.refresh()
    lake.emulator.configure(link={})
    time.sleep(0.5)
    assert os.listdir(mount.files / "c/deep") == ["new"]


@pytest.mark.parametrize(("length", "fetches_ahead"), [(-1, True), (100, False)])
def test_the_next_larger_files_are_fetched_only_for_a_reader_of_whole_files(lake, length, fetches_ahead):
    write_tree(lake.files, {f"{n}.csv": noise(4 * MIB, n) for n in range(8)})
    mount = lake.mount()
    for n in range(3):
        with open(mount.files / f"{n}.csv", "rb") as opened:
            assert opened.read(length)[:100] == noise(4 * MIB, n)[:100]
    if fetches_ahead:
        eventually(lambda: lake.data_bytes() == 32 * MIB)
    else:
        assert mount.stop() == 0 and lake.data_bytes() <= 3 * MIB


def test_the_least_recently_used_goes_first(lake):
    write_tree(lake.files, {f"{n}/file": noise(4 * MIB, n) for n in range(7)})
    mount = lake.mount(cache_max_size="24MiB")
    for n in (0, 1, 2, 3):
        mount.api.get(f"Files/{n}/file")
    # Use is recorded once a second.
    time.sleep(1.1)
    for n in (0, 4, 5, 6):
        mount.api.get(f"Files/{n}/file")
    eventually(lambda: disk_use(lake) <= 25 * MIB)
    lake.emulator.reset()
    mount.api.get("Files/0/file")
    assert lake.data_bytes() == 0
    mount.api.get("Files/1/file")
    assert lake.data_bytes() == 4 * MIB


def test_a_file_larger_than_the_cache_reads_and_evicts_no_edit(lake):
    large = noise(64 * MIB)
    (lake.files / "large").write_bytes(large)
    mount = lake.mount(cache_max_size="8MiB")
    (mount.files / "edit").write_bytes(large[: 16 * MIB])
    assert (mount.files / "large").read_bytes() == large
    assert lake.data_bytes() <= 2 * len(large)
    eventually(lambda: disk_use(lake) <= 9 * MIB)
    assert (mount.restart().files / "edit").read_bytes() == large[: 16 * MIB]


def test_daemons_share_a_small_cache_safely(lake):
    tree = {f"{n}": noise(n * 300 * KIB + 1, n) for n in range(16)}
    write_tree(lake.files, tree)
    mounts = [lake.mount(f"sandbox{n}", cache_max_size="8MiB") for n in range(3)]
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda mount: snapshot(mount.files) == tree, mounts * 2))
    eventually(lambda: disk_use(lake) <= 9 * MIB)


def flip_a_bit(content):
    middle = len(content) // 2
    return content and content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [flip_a_bit, lambda content: content[: len(content) // 2], lambda content: bytes(len(content)), lambda _: b""],
    ids=["flipped bit", "cut short", "zeroed", "emptied"],
)
def test_a_damaged_cache_is_refetched(lake, damage):
    tree = {"small": noise(1000), "large": noise(5 * MIB)}
    write_tree(lake.files, tree)
    mount = lake.mount()
    snapshot(mount.files)
    mount.stop()
    write_tree(lake.state / "cache", {name: damage(data) for name, data in snapshot(lake.state / "cache").items()})
    lake.emulator.reset()
    assert snapshot(mount.start().files) == tree
    assert lake.data_bytes() > 0


def test_the_cache_can_be_deleted_under_a_running_daemon(lake):
    write_tree(lake.files, {"a/file": noise(3 * MIB), "b/file": noise(3 * MIB, 1)})
    mount = lake.mount()
    mount.api.get("Files/a/file")
    run("rm", "-rf", lake.state / "cache")
    assert snapshot(mount.files) == snapshot(lake.files)


def test_offline_what_was_seen_works_and_the_rest_fails_with_the_reason(lake):
    write_tree(lake.files, {"seen/read": b"read", "listed/unread": noise(8 * MIB), "unseen/file": b"unseen"})
    mount = lake.mount()
    assert snapshot(mount.files / "seen") == {"read": b"read"}
    assert mount.api.names("Files/listed") == ["unread"]
    lakehouses = mount.api.lakehouses()
    mount.stop()
    lake.emulator.reset()

    mount.start(offline="true", listing_ttl=0)
    assert mount.api.lakehouses() == lakehouses
    assert snapshot(mount.files / "seen") == {"read": b"read"}
    assert (mount.files / "listed/unread").stat().st_size == 8 * MIB
    with refused("offline", saying="offline"):
        mount.api.get("Files/listed/unread")
    with refused("offline", saying="offline"):
        mount.api.list(path="/lakehouse/Gold/Files")
    with fails_with(errno.EIO, errno.ENETDOWN, errno.ENETUNREACH):
        (mount.files / "listed/unread").read_bytes()
    assert "offline" in mount.log()
    (mount.files / "seen/new").write_bytes(b"new")
    assert snapshot(mount.files / "seen") == {"read": b"read", "new": b"new"}
    assert lake.emulator.stats()["requests"] == 0


def test_offline_with_nothing_cached_says_so(lake):
    assert "offline" in lake.lsm_mount("--daemon", "--offline", lake.mountpoint("main"), status=None)
    assert lake.emulator.stats()["requests"] == 0

"""Failing requests, expiring tokens, kill -9 and a full disk lose nothing."""

import errno
import itertools
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.filesystem.microsoft import SERVICE_PRINCIPAL, behind_proxy
from tests.support.mount import KIB, MIB, SEED, SOAK, fails_with, noise, run, snapshot, write_tree

KILLS = 200 if SOAK else 12
# A run must outlast two tokens, so the short run has shorter ones.
TOKEN_LIFETIME_S = 60 if SOAK else 3


def random_tree(seed):
    rng = random.Random(seed)
    sizes = [0, 12 * MIB, *(rng.randrange(1 << rng.randrange(1, 20)) for _ in range(30))]
    return {f"folder {n % 3}/sub{n % 2}/file#{n}": rng.randbytes(size) for n, size in enumerate(sizes)}


def test_a_tree_copied_each_way_arrives_intact_under_faults_and_expiring_tokens(lake):
    lake.emulator.configure(faults={"rate": 0.1, "seed": SEED}, token_lifetime_s=TOKEN_LIFETIME_S, page_size=3)
    with behind_proxy(lake) as env:
        mount = lake.mount(write_mode="writethrough", env=env | SERVICE_PRINCIPAL)
        deadline = time.monotonic() + 2 * TOKEN_LIFETIME_S
        for turn in itertools.count():
            tree = random_tree(SEED + turn)
            write_tree(lake.files / f"down{turn}", tree)
            mount.api.refresh()
            run("cp", "-r", mount.files / f"down{turn}", lake.folder / "copy")
            run("cp", "-r", lake.folder / "copy", mount.files / f"up{turn}")
            mount.api.flush()
            assert snapshot(lake.folder / "copy") == tree
            assert snapshot(lake.files / f"up{turn}") == tree
            shutil.rmtree(lake.folder / "copy")
            if time.monotonic() > deadline:
                break
        assert mount.stop() == 0
    stats = lake.emulator.stats()
    assert stats["faults"] > stats["requests"] / 20
    assert 2 < stats["tokens_issued"] < stats["requests"] / 5


class Writer:
    """Changes files until the mount fails, and keeps what was acknowledged."""

    def __init__(self, root, acknowledged, seed):
        self.root, self.acknowledged, self.rng = root, acknowledged, random.Random(seed)
        self.may_have_happened = None
        self.operations = 0

    def write_until_it_fails(self):
        # The kernel gives EIO for a call that the daemon was just reading. The daemon's own would be in its log.
        with fails_with(errno.ENOTCONN, errno.ECONNABORTED, errno.EIO):
            while True:
                self.rng.choice([self.replace, self.append, self.append, self.rename, self.delete])()
                self.operations += 1

    def attempt(self, changes, call):
        """`changes` has None for a file that goes."""
        after = {name: content for name, content in (self.acknowledged | changes).items() if content is not None}
        self.may_have_happened = after
        call()
        self.acknowledged = after

    def name(self):
        return f"{self.rng.choice('ab')}/{self.rng.randrange(6)}"

    def append(self):
        # Within one page a write is all or nothing, so only the two ends of it can be seen after a crash.
        name = self.name()
        if name not in self.acknowledged:
            self.attempt({name: b""}, (self.root / name).touch)
        before = self.acknowledged[name]
        data = self.rng.randbytes(self.rng.randint(1, 4 * KIB - len(before) % (4 * KIB)))

        def write():
            with open(self.root / name, "ab", buffering=0) as opened:
                opened.write(data)
                if self.rng.random() < 0.3:
                    os.fsync(opened.fileno())

        self.attempt({name: before + data}, write)

    def replace(self):
        name, data = self.name(), self.rng.randbytes(self.rng.randrange(300 * KIB))
        (self.root / "scratch").write_bytes(data)
        self.attempt({name: data}, lambda: (self.root / "scratch").replace(self.root / name))

    def rename(self):
        source, target = self.name(), self.name()
        if source in self.acknowledged and source != target:
            changes = {source: None, target: self.acknowledged[source]}
            self.attempt(changes, lambda: (self.root / source).replace(self.root / target))

    def delete(self):
        if (name := self.name()) in self.acknowledged:
            self.attempt({name: None}, (self.root / name).unlink)


def test_kill_9_at_random_moments_loses_nothing_that_was_acknowledged(lake, write_mode):
    rng = random.Random(SEED)
    tree = {f"{folder}/{n}": noise(200 * KIB, n) for folder in "ab" for n in range(6)}
    write_tree(lake.files, tree)
    lake.emulator.configure(link={"latency_ms": 2})
    mount = lake.mount(write_mode=write_mode)
    operations = 0
    for _ in range(KILLS):
        writer = Writer(mount.files, tree, rng.random())
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(writer.write_until_it_fails)
            time.sleep(rng.uniform(0.02, 0.25))
            mount.kill()
            writing.result()
        operations += writer.operations
        mount.start().api.flush()
        tree = snapshot(mount.files)
        if write_mode == "writethrough":
            assert sizes(snapshot(lake.files)) == sizes(tree)
        tree.pop("scratch", None)
        assert sizes(tree) in (sizes(writer.acknowledged), sizes(writer.may_have_happened or writer.acknowledged))
    assert operations > KILLS
    assert "Input/output error" not in mount.log()


def sizes(tree):
    """Compares like the tree, and is short enough to read."""
    return {name: (len(content), hash(content)) for name, content in tree.items()}


@pytest.fixture
def small_disk(lake):
    """Puts the state folder on a disk of 48 MiB."""
    if os.geteuid() != 0:
        pytest.skip("mounting a small disk needs root")
    disk = lake.folder / "disk"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", disk)
    lake.cleanup.callback(run, "umount", "--lazy", disk)
    lake.state = disk / "state"
    return disk


def fill(disk):
    with fails_with(errno.ENOSPC):
        (disk / "ballast").write_bytes(bytes(64 * MIB))


def test_a_full_disk_refuses_writes_and_loses_nothing(lake, small_disk, write_mode):
    acknowledged = {"remote": noise(5 * MIB)}
    write_tree(lake.files, acknowledged)
    mount = lake.mount(write_mode=write_mode)
    # In writethrough, stored files would leave the disk.
    lake.emulator.configure(faults={"rate": 1, "kinds": ["stall"], "operations": ["put_blob", "create"]})
    with fails_with(errno.ENOSPC):
        for n in range(100):
            (mount.files / f"{n}").write_bytes(noise(MIB, n))
            acknowledged[f"{n}"] = noise(MIB, n)
    assert len(acknowledged) > 20
    fill(small_disk)
    with fails_with(errno.ENOSPC), open(mount.files / "remote", "r+b") as opened:
        opened.write(b"no room for the copy")
    assert sizes({name: (mount.files / name).read_bytes() for name in acknowledged}) == sizes(acknowledged)

    mount.kill()
    lake.emulator.configure(faults={})
    (small_disk / "ballast").unlink()
    run("mount", "-o", "remount,size=96m", small_disk)
    mount.start().api.flush()
    home = lake.files if write_mode == "writethrough" else mount.files
    assert sizes({name: (home / name).read_bytes() for name in acknowledged}) == sizes(acknowledged)


def test_deleting_a_file_is_a_way_out_of_a_full_disk(lake, small_disk):
    mount = lake.mount()
    with fails_with(errno.ENOSPC):
        (mount.files / "huge").write_bytes(bytes(64 * MIB))
    (mount.files / "huge").unlink()
    (mount.files / "small").write_bytes(b"fits")
    assert snapshot(mount.restart().files) == {"small": b"fits"}


def test_the_cache_leaves_disk_space_free(lake, small_disk):
    (lake.files / "large").write_bytes(noise(80 * MIB))
    mount = lake.mount()
    assert (mount.files / "large").read_bytes() == noise(80 * MIB)
    assert shutil.disk_usage(small_disk).free > MIB

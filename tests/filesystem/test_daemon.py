"""The life of `lsm-mount`."""

import errno
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.emulator import binary
from tests.support.mount import detach, eventually, fails_with, is_mounted, run, snapshot, tool, write_tree

NOBODY = 65534


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.skipif(not os.access("/dev/fuse", os.W_OK), reason="this user cannot open /dev/fuse")
def test_daemon_returns_once_the_mount_is_ready_and_unmount_ends_it(lake):
    (lake.files / "a").write_bytes(b"a")
    path = lake.mountpoint("main")
    lake.lsm_mount("--daemon", path)
    pid = json.loads((lake.state / "sandboxes/main/daemon.json").read_text())["pid"]
    lake.cleanup.callback(lambda: has_ended(pid) or os.kill(pid, signal.SIGKILL))
    assert (path / "default/Files/a").read_bytes() == b"a"
    assert lake.emulator.token not in Path(f"/proc/{pid}/cmdline").read_text()
    lake.lsm_mount("--unmount", path)
    assert not is_mounted(path)
    eventually(lambda: has_ended(pid))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly_even_with_a_file_open(lake, how):
    mount = lake.mount()
    with suppress(OSError), open(mount.files / "open", "wb", buffering=0) as opened:
        opened.write(b"written")
        status = mount.stop(how)
    assert status == 0
    assert not is_mounted(mount.path)
    assert not mount.daemon_file.exists()
    assert snapshot(mount.start().files) == {"open": b"written"}


def test_it_ends_when_unmounted_from_outside(lake):
    mount = lake.mount()
    detach(mount.path)
    eventually(lambda: mount.process.poll() == 0)


def test_it_recovers_from_a_stale_mount_point(lake):
    mount = lake.mount()
    (mount.files / "a").write_bytes(b"a")
    mount.kill()
    with fails_with(errno.ENOTCONN):
        os.statvfs(mount.path)
    assert snapshot(mount.start().files) == {"a": b"a"}
    mount.kill()
    lake.lsm_mount("--unmount", mount.path)
    assert not is_mounted(mount.path)


def test_a_mount_point_or_sandbox_in_use_is_refused_and_left_working(lake):
    mount = lake.mount()
    assert str(mount.path) in lake.lsm_mount(mount.path, sandbox="other", status=None)
    assert "main" in lake.lsm_mount(lake.mountpoint("other"), status=None)
    (mount.files / "a").write_bytes(b"a")
    assert mount.api.get("Files/a") == b"a"


@pytest.mark.parametrize(
    ("settings", "mode", "words"),
    [
        ({"workspace_name": "Analytcs"}, "normal", ["Analytcs", "Analytics"]),
        ({"default_lakehouse": "Sails"}, "normal", ["Sails", "Sales"]),
        ({}, "refuse_sign_in", ["LOCAL_SPARK_TOKEN"]),
    ],
)
def test_a_start_that_cannot_work_says_why_and_mounts_nothing(lake, settings, mode, words):
    lake.emulator.configure(mode=mode)
    path = lake.mountpoint("main")
    message = lake.lsm_mount("--daemon", path, status=None, **settings)
    assert all(word in message for word in words), message
    assert not is_mounted(path)


def test_a_folder_can_stand_in_for_onelake(lake, write_mode):
    (lake.files / "a").write_bytes(b"original")
    mount = lake.mount(workspace_name=None, workspace_path=lake.workspace, write_mode=write_mode)
    with open(mount.files / "a", "ab") as opened:
        opened.write(b" and more")
        opened.flush()
        os.fsync(opened.fileno())
    assert mount.api.get("Files/a") == b"original and more"
    assert snapshot(lake.files) == {"a": b"original" if write_mode == "sandbox" else b"original and more"}
    assert lake.emulator.stats()["requests"] == 0


def test_sandboxes_are_listed_reset_and_removed(lake):
    mounts = {name: lake.mount(name) for name in ("first", "second")}
    for name, mount in mounts.items():
        (mount.files / name).write_bytes(b"edit")
    assert all(name in lake.lsm("sandbox", "list") for name in mounts)

    lake.lsm("sandbox", "reset", "first")
    assert (os.listdir(mounts["first"].files), os.listdir(mounts["second"].files)) == ([], ["second"])
    lake.lsm("sandbox", "remove", "first", status=None)
    mounts["first"].stop()
    lake.lsm("sandbox", "remove", "first")
    assert os.listdir(lake.state / "sandboxes") == ["second"]


def test_two_servers_and_a_mount_each_see_their_own_lakehouse(site):
    write_tree(site.sales, {"Files/whose": b"Sales"})
    write_tree(site.gold, {"Files/whose": b"Gold"})
    cell = "import subprocess; print(subprocess.getoutput('cat /lakehouse/default/Files/whose'))"
    edit = "open('/lakehouse/default/Files/whose', 'a').write(' edited')"
    path = site.project / "mount"
    path.mkdir()
    run(binary("lsm-mount"), "--daemon", path, env=site.env(), cwd=site.project)
    try:
        with site.start() as sales, site.start(default_lakehouse="Gold") as gold:
            sales.code(edit)
            assert (sales.code(cell), gold.code(cell)) == ("Sales edited", "Gold")
            assert (path / "default/Files/whose").read_bytes() == b"Sales"
    finally:
        run(binary("lsm-mount"), "--unmount", path, env=site.env(), cwd=site.project)


# Runs in a mount namespace of its own, so that the machine's /dev/fuse and /tmp stay as they are.
AS_AN_ORDINARY_USER = f"""
set -e
exec 3<"$1"
mount -t tmpfs tmpfs /tmp
cd /tmp
cat <&3 >lsm-mount
chmod 755 lsm-mount
mknod -m 666 fuse c 10 229
mount --bind fuse /dev/fuse
exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups sh -ec '
    mkdir lake
    ./lsm-mount --daemon lake
    trap "./lsm-mount --unmount lake; grep -c /tmp/lake /proc/self/mounts || true" EXIT
    cd lake/default/Files
    echo edited >>a
    cp a read-only
    chmod 400 read-only
    stat -c %u a
    cat read-only
    (echo more >>read-only) 2>/dev/null || echo refused
    cd /tmp
'
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")
def test_it_works_for_a_user_other_than_root(lake):
    (lake.files / "a").write_bytes(b"remote\n")
    env = lake.env(state_root="/tmp/state", env={"HOME": "/tmp", "TMPDIR": None})
    output = run(tool("unshare"), "--mount", "sh", "-c", AS_AN_ORDINARY_USER, "sh", binary("lsm-mount"), env=env)
    assert output.split()[-5:] == [str(NOBODY), "remote", "edited", "refused", "0"]

"""Any name works, no path leads out of the sandbox, and only the owner gets in."""

import errno
import os
import stat
from contextlib import suppress

import pytest

from tests.support.mount import Api, ApiError, fails_with, refused, run, snapshot, tool, write_tree

NAMES = [
    "with space", " leading", "a#b.csv", "a?b=c", "100%", "a%20b", "a%2Fb", "a&b", "a+b", "a;b,c", "a'b\"c", "a:b*",
    "a_b", "[a]", "A", "日本語", "данные", "עברית", "😀", "\u00e9", "e\u0301", "-rf", "...x", "x" * 255,
]  # fmt: skip


def test_odd_names_are_read_written_renamed_and_deleted(lake, start):
    bystander = {"a": b"bystander"}
    tree = {f"{name}/{name}": name.encode() for name in NAMES}
    write_tree(lake.files, tree | bystander)
    mount = start()
    assert snapshot(mount.files) == tree | bystander
    for name in NAMES:
        assert mount.api.get(f"Files/{name}/{name}") == name.encode()
        (mount.files / name / name).rename(mount.files / name / "moved")
        (mount.files / name / name).write_bytes(b"new")
        (mount.files / name / "moved").unlink()
    mount.restart()
    assert snapshot(mount.files) == dict.fromkeys(tree, b"new") | bystander


def test_a_name_that_onelake_cannot_hold_is_refused(lake, start):
    files = start().files
    with fails_with(errno.ENAMETOOLONG):
        (files / ("x" * 1025)).touch()
    with fails_with(errno.EINVAL, errno.EILSEQ):
        (files / os.fsdecode(b"latin-1 \xe9")).touch()
    assert os.listdir(files) == []


def test_the_top_of_the_mount(lake):
    write_tree(lake.emulator.root, {"Other WS/Raw.Lakehouse/Files/a": b"elsewhere"})
    (lake.files / "a").write_bytes(b"here")
    top = lake.mount().path
    assert [name for name in sorted(os.listdir(top)) if not name.startswith(".")] == ["Gold", "Sales", "default"]
    assert sorted(os.listdir(top / "Gold")) == ["Files", "Tables"]
    assert (top / "default/Files/a").read_bytes() == b"here"
    assert (top / ".onelake/Other WS/Raw.Lakehouse/Files/a").read_bytes() == b"elsewhere"
    (top / "Sales/Files/a").write_bytes(b"edited")
    assert (top / ".onelake/Analytics/Sales.Lakehouse/Files/a").read_bytes() == b"edited"


def test_managed_folders_cannot_be_changed(lake, start):
    top = start().path
    changes = [
        (top / "New").mkdir,
        (top / "Sales/file").touch,
        (top / "Sales/Tables").rmdir,
        (top / "default").unlink,
        lambda: (top / "Sales/Files").rename(top / "Gold/Files/moved"),
        lambda: (top / "Sales").rename(top / "Renamed"),
    ]
    for change in changes:
        with fails_with(errno.EPERM, errno.EACCES, errno.EROFS):
            change()
    assert lake.emulator.changes() == []


def test_no_path_given_to_the_api_leads_outside(lake):
    outside = lake.folder / "outside"
    write_tree(outside, {"kept": b"private"})
    mount = lake.mount()
    with suppress(OSError):
        (mount.files / "link").symlink_to(outside)
    climb = "../" * 12 + str(outside).lstrip("/")
    host = "onelake.dfs.fabric.microsoft.com"
    folders = [
        outside,
        f"file://{outside}",
        "Files/link",
        f"Files/{climb}",
        f"/lakehouse/default/Files/{climb}",
        f"abfss://Analytics@{host}/Sales.Lakehouse/Files/{climb}",
        f"https://{host}/Analytics/Sales.Lakehouse/Files/{climb.replace('../', '%2E%2E%2F')}",
    ]
    for folder in folders:
        with pytest.raises(ApiError):
            mount.api.get(f"{folder}/kept")
        with suppress(ApiError):
            mount.api.put(f"{folder}/planted", b"x")
        with suppress(ApiError):
            mount.api.clear(paths=[f"{folder}/kept"], edits=True)
        with suppress(ApiError):
            mount.api.delete(path=f"{folder}/kept")
    assert snapshot(outside) == {"kept": b"private"}


def test_a_sandbox_name_cannot_lead_outside(lake):
    assert "sandbox" in lake.lsm_mount(lake.mountpoint("main"), "--sandbox", "../../outside", status=2)
    assert not (lake.folder / "outside").exists()


def test_the_api_needs_the_secret(lake):
    mount = lake.mount()
    with refused("not_permitted", "forbidden"):
        Api(mount.daemon_file, secret="wrong")
    with pytest.raises((ApiError, ConnectionError)):
        Api(mount.daemon_file, secret="").info()


def test_state_is_private_whatever_the_umask_and_holds_no_token(lake):
    (lake.files / "remote").write_bytes(b"remote")
    mount = lake.mount(prefix=["sh", "-c", 'umask 0; exec "$@"', "sh"], write_mode="writethrough")
    (mount.files / "copy").write_bytes((mount.files / "remote").read_bytes())
    mount.api.flush()
    for path in (lake.state, mount.daemon_file):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    mount.stop()
    written = [*snapshot(lake.state).values(), (lake.folder / "stderr.log").read_bytes()]
    assert not any(lake.emulator.token.encode() in content for content in written)


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")
def test_another_user_cannot_use_the_mount(lake):
    (lake.files / "a").write_bytes(b"a")
    mount = lake.mount()
    (mount.files / "a").chmod(0o644)
    # From inside the mount, so that the folders above it are not what refuses.
    as_nobody = [tool("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    assert "Permission denied" in run(*as_nobody, "cat", "a", cwd=mount.files, status=1, env={"PATH": os.defpath})

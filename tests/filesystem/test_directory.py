"""Where nothing can be mounted, real files are laid out in a plain directory, and edits to them are taken in."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import deltalake
import pyarrow as pa
import pytest

from tests.support.mount import MIB, ApiError, eventually, is_mounted, noise, refused, run, snapshot, tool, write_tree
from tests.support.profiles import command

TREE = {"in/a": noise(2 * MIB + 1), "in/deep/b": b"b", "in/deep/c": b"c", "in/empty": b"", "out/d": b"d"}
PULLED = {name: content for name, content in TREE.items() if name.startswith("in/")}


@pytest.fixture
def lay_out(lake):
    def lay_out(paths=("in",), **settings):
        mount = lake.mount(files_mode="mirror", **settings)
        assert mount.api.sync(direction="pull", paths=paths)["errors"] == []
        return mount

    write_tree(lake.files, TREE)
    return lay_out


def through_api(mount, folder="Files"):
    tree = {}
    for entry in mount.api.list(path=folder):
        path = f"{folder}/{entry['name']}"
        is_folder = entry["kind"] == "directory"
        tree |= through_api(mount, path) if is_folder else {path.removeprefix("Files/"): mount.api.get(path)}
    return tree


def edit_natively(files):
    """Returns the lakehouse as it should be afterwards."""
    script = """
        echo more >>deep/b
        sed -i s/c/C/ deep/c
        mv a moved
        rm empty
        mkdir -p new/sub; echo new >new/sub/file
    """
    run("sh", "-ec", script, cwd=files / "in")
    edited = {"in/deep/b": b"bmore\n", "in/deep/c": b"C", "in/moved": TREE["in/a"], "in/new/sub/file": b"new\n"}
    return edited | {"out/d": b"d"}


def test_a_pull_lays_out_real_files_and_only_those_named(lake, lay_out):
    mount = lay_out()
    assert (mount.api.info()["presenter"], is_mounted(mount.path)) == ("directory", False)
    assert snapshot(mount.path / "default/Files") == PULLED
    assert int((mount.files / "in/a").stat().st_mtime) == int((lake.files / "in/a").stat().st_mtime)
    assert mount.restart().api.edits() == []
    assert lake.data_bytes() == sum(map(len, PULLED.values()))


def test_one_file_is_laid_out_on_demand(lake, lay_out):
    api = lake.mount(files_mode="mirror").api
    laid_out = Path(api.lay_out(path="/lakehouse/default/Files/in/deep/b"))
    assert snapshot(laid_out.parents[2]) == {"in/deep/b": b"b"}
    Path(api.lay_out(path="Files/in/a", content=False, write=True)).write_bytes(b"replaced")
    Path(api.lay_out(path="Files/out/new", content=False, write=True)).write_bytes(b"new")
    assert not Path(api.lay_out(path="Files/nowhere/new")).parent.exists()
    assert (api.get("Files/in/a"), api.get("Files/out/new"), lake.data_bytes()) == (b"replaced", b"new", 1)


def test_edits_by_native_tools_show_through_the_api_at_once(lake, lay_out, write_mode):
    mount = lay_out(write_mode=write_mode)
    expected = edit_natively(mount.files)
    assert through_api(mount) == expected
    mount.api.flush()
    assert snapshot(lake.files) == (expected if write_mode == "writethrough" else TREE)


def test_the_watcher_picks_up_edits_unasked(lake, lay_out):
    def onelake():
        with suppress(FileNotFoundError):
            return snapshot(lake.files)

    expected = edit_natively(lay_out(write_mode="writethrough").files)
    eventually(lambda: onelake() == expected)


def test_a_file_that_is_still_being_written_is_not_uploaded(lake, lay_out):
    mount = lay_out(write_mode="writethrough")
    with open(mount.files / "in/deep/b", "wb", buffering=0) as opened:
        opened.write(b"first half")
        (mount.files / "in/marker").write_bytes(b"")
        eventually((lake.files / "in/marker").exists)
        mount.api.flush()
        assert (lake.files / "in/deep/b").read_bytes() == b"b"
        opened.write(b", second half")
    mount.api.flush()
    assert (lake.files / "in/deep/b").read_bytes() == b"first half, second half"


def test_a_change_that_opens_nothing_is_uploaded(lake, lay_out):
    mount = lay_out(write_mode="writethrough")
    os.truncate(mount.files / "in/a", 5)
    mount.api.flush()
    assert (lake.files / "in/a").read_bytes() == TREE["in/a"][:5]


@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_edits_made_while_the_daemon_was_down_are_found_at_start(lay_out, write_mode, stop):
    mount = lay_out(write_mode=write_mode)
    files = mount.files.resolve()
    getattr(mount, stop)()
    expected = edit_natively(files)
    assert through_api(mount.start()) == expected


def test_an_edit_that_keeps_the_size_and_the_time_is_found(lay_out):
    mount = lay_out()
    before = (mount.files / "in/deep/b").stat()
    mount.kill()
    (mount.files / "in/deep/b").write_bytes(b"B")
    os.utime(mount.files / "in/deep/b", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert mount.start().api.get("Files/in/deep/b") == b"B"


def test_changes_through_the_api_show_in_laid_out_files(lay_out, write_mode):
    mount = lay_out(write_mode=write_mode)
    mount.api.put("Files/in/a", b"replaced")
    mount.api.put("Files/in/new/file", b"new")
    mount.api.delete(path="Files/in/empty")
    mount.api.move("Files/in/deep", "Files/in/moved")
    mount.api.put("Files/out/d", b"never laid out")
    expected = {"a": b"replaced", "new": None, "new/file": b"new", "moved": None, "moved/b": b"b", "moved/c": b"c"}
    assert snapshot(mount.files / "in", folders=True) == expected
    assert os.listdir(mount.files) == ["in"]


def test_a_pull_or_a_refresh_brings_changes_from_onelake_and_keeps_edits(lake, lay_out):
    mount = lay_out(listing_ttl=3600)
    (mount.files / "in/a").write_bytes(b"edited")
    write_tree(lake.files, {"in/a": b"theirs", "in/deep/b": b"B", "in/new": b"new"})
    (lake.files / "in/empty").unlink()
    mount.api.sync(direction="pull", paths=["in"])
    assert snapshot(mount.files / "in") == {"a": b"edited", "deep/b": b"B", "deep/c": b"c", "new": b"new"}
    shutil.rmtree(lake.files / "in/deep")
    mount.api.refresh()
    assert snapshot(mount.files / "in") == {"a": b"edited", "new": b"new"}


def test_clear_removes_laid_out_files_and_edits_only_when_told_to(lay_out):
    mount = lay_out()
    (mount.files / "in/a").write_bytes(b"edited")
    mount.api.clear(paths=["in"], edits=False)
    assert snapshot(mount.files) == {"in/a": b"edited"}
    assert through_api(mount) == TREE | {"in/a": b"edited"}
    mount.api.clear(paths=["in"], edits=True)
    assert (snapshot(mount.files), through_api(mount)) == ({}, TREE)


def test_removing_a_folder_removes_only_what_was_laid_out(lake, lay_out, write_mode):
    mount = lay_out(paths=["in/deep/b", "out"], write_mode=write_mode)
    run("rm", "-r", mount.files / "in", mount.files / "out")
    mount.api.flush()
    assert mount.api.names("Files") == ["in"]
    assert through_api(mount) == {name: TREE[name] for name in ("in/a", "in/deep/c", "in/empty")}


@pytest.mark.parametrize("removed", ["", "Sales", "Sales/Files"])
@pytest.mark.parametrize("running", [False, True])
def test_removing_the_directory_itself_removes_nothing_from_the_lakehouse(lake, lay_out, removed, running):
    mount = lay_out(write_mode="writethrough")
    doomed = mount.files.resolve().parents[1] / removed
    running or mount.stop()
    shutil.rmtree(doomed)
    running or mount.start()
    mount.api.flush()
    assert lake.emulator.changes() == []
    mount.api.sync(direction="pull", paths=["in"])
    assert snapshot(mount.path / "default/Files") == PULLED


@pytest.mark.parametrize("name", ["in/deep/b", "in/unseen"])
def test_writethrough_keeps_a_change_that_the_editor_had_not_seen(lake, lay_out, name):
    mount = lay_out(write_mode="writethrough")
    mount.kill()
    write_tree(lake.files, {name: b"theirs", "in/deep/c": b"changed"})
    (mount.files / name).write_bytes(b"ours")
    (mount.files / "in/deep/c").unlink()
    with suppress(ApiError):
        mount.start().api.flush()
    stored = snapshot(lake.files)
    assert (stored[name], stored["in/deep/c"]) == (b"theirs", b"changed")
    assert [content for path, content in stored.items() if ".conflict-" in path] == [b"ours"]


def test_edits_made_in_a_sandbox_are_not_uploaded_by_a_later_writethrough(lake, lay_out):
    mount = lay_out()
    (mount.files / "in/a").write_bytes(b"taken in")
    mount.kill()
    write_tree(mount.files, {"in/deep/b": b"not yet taken in", "in/new": b"new"})
    mount.start(write_mode="writethrough").api.sync(direction="pull", paths=["in"])
    assert snapshot(mount.files) == PULLED
    mount.restart(write_mode="sandbox")
    assert through_api(mount) == TREE | {"in/a": b"taken in", "in/deep/b": b"not yet taken in", "in/new": b"new"}
    assert lake.emulator.changes() == []


def test_readonly_takes_in_nothing_and_says_so(lay_out):
    mount = lay_out(write_mode="readonly")
    with refused("read_only"):
        mount.api.lay_out(path="Files/in/a", write=True)
    assert (mount.files / "in/a").stat().st_mode & 0o222 == 0
    (mount.files / "in/new").write_bytes(b"new")
    with refused("read_only", saying="in/new"):
        mount.api.flush()
    assert through_api(mount) == TREE
    assert (mount.files / "in/new").read_bytes() == b"new"


def test_links_are_never_followed(lake, lay_out):
    outside = lake.folder / "outside"
    write_tree(outside, {"private": b"private"})
    mount = lay_out()
    (mount.files / "in/link").symlink_to(outside / "private")
    (mount.files / "out").symlink_to(outside)
    with pytest.raises(ApiError):
        mount.api.lay_out(path="Files/out/d")
    assert through_api(mount) == TREE
    assert snapshot(outside) == {"private": b"private"}


def test_a_directory_that_holds_other_files_is_refused(lake):
    write_tree(lake.mountpoint("main"), {"Sales/Files/mine": b"mine"})
    assert "empty" in lake.lsm_mount("--daemon", lake.mountpoint("main"), files_mode="mirror", status=None)


def test_a_directory_is_served_by_one_daemon_until_it_is_unmounted(lake, lay_out):
    mount = lay_out(write_mode="writethrough")
    assert "in use" in lake.lsm_mount(mount.path, files_mode="mirror", sandbox="other", status=None)
    (mount.files / "in/new").write_bytes(b"new")
    lake.lsm_mount("--unmount", mount.path)
    assert (os.listdir(mount.path), (lake.files / "in/new").read_bytes()) == ([], b"new")
    eventually(lambda: mount.process.poll() == 0)


def append_row(table, n):
    deltalake.write_deltalake(table, pa.table({"n": [n]}), mode="append")


def rows(table):
    return sorted(pa.table(deltalake.DeltaTable(table).scan())["n"].to_pylist())


def test_a_native_commit_becomes_a_shadow_that_can_be_discarded(lake, lay_out):
    append_row(lake.tables / "t", 1)
    mount = lay_out(paths=["Tables/t"])
    append_row(mount.tables / "t", 2)
    assert [(shadow["table"], shadow["local_commits"]) for shadow in mount.api.shadows()] == [("t", 1)]
    mount.api.discard()
    assert snapshot(mount.tables) == snapshot(lake.tables)


def test_a_native_commit_goes_after_its_data_and_never_over_another(lake, lay_out):
    append_row(lake.tables / "t", 1)
    mount = lay_out(paths=["Tables/t"], write_mode="writethrough")
    append_row(mount.tables / "t", 2)
    mount.api.flush()
    stored = [change["path"] for change in lake.emulator.changes() if change["operation"] in ("put_blob", "rename")]
    assert [Path(path).suffix for path in stored] == [".parquet", ".json"]

    append_row(lake.tables / "t", 3)
    append_row(mount.tables / "t", 4)
    with refused("exists", saying="02.json"):
        mount.api.flush()
    assert rows(mount.api.lay_out(path="Tables/t", recursive=True)) == rows(lake.tables / "t") == [1, 2, 3]


def test_an_edit_made_during_an_outage_is_sent_after_it(lake, lay_out):
    mount = lay_out(write_mode="writethrough")
    lake.emulator.configure(mode="forbidden")
    (mount.files / "in/deep/b").write_bytes(b"edited")
    with refused("forbidden"):
        mount.api.flush()
    lake.emulator.configure(mode="normal")
    mount.api.flush()
    assert (lake.files / "in/deep/b").read_bytes() == b"edited"


@pytest.mark.skipif(os.geteuid() != 0, reason="a mount namespace without FUSE needs root")
def test_a_session_falls_back_by_itself_where_there_is_no_fuse(site):
    cell = """
import subprocess
path = '/lakehouse/default/Files/raw/countries.csv'
print(open(path).read().split()[1])
print(subprocess.getoutput(f'echo SE,Sweden >>{path}; tail -1 {path}'), open(path).read().split()[-1])
"""
    without_fuse = [tool("unshare"), "--mount", "sh", "-c", 'mount --bind /dev/null /dev/fuse; exec "$@"', "sh"]
    output = run(*without_fuse, command("lsm"), "code", cell, env=site.env(), cwd=site.project)
    assert output.split()[-3:] == ["FI,Finland", "SE,Sweden", "SE,Sweden"]
    assert "countries.csv" in site.lsm("diff").stdout

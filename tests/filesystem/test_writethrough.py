"""What reaches OneLake in writethrough, and when."""

import base64
import errno
import hashlib
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.request import Request, urlopen

import pytest

from tests.support.mount import MIB, ApiError, eventually, fails_with, noise, refused, run, snapshot, write_tree

UPLOAD = ["put_blob", "create", "append", "flush"]
STALL = {"rate": 1, "kinds": ["stall"], "operations": UPLOAD}
FORBID = {"rate": 1, "kinds": ["forbidden"], "operations": UPLOAD}
LOG = "t/_delta_log"
COMMIT_0, COMMIT_1 = (f"{LOG}/{version:020}.json" for version in range(2))
# Long enough for a call that does not wait to have returned.
MOMENT_S = 0.3


@pytest.fixture
def mount(lake):
    write_tree(lake.files, {"report.csv": b"original"})
    write_tree(lake.tables, {COMMIT_0: b"{}"})
    return lake.mount(write_mode="writethrough")


def fsync(path):
    with open(path, "rb") as opened:
        os.fsync(opened.fileno())


def conflict_copies(lake):
    return [content for name, content in snapshot(lake.files).items() if re.fullmatch(r".+\.conflict-.+\.csv", name)]


def test_a_file_is_still_ours_when_a_rename_gives_it_a_new_etag(lake, mount):
    first, second, third = (mount.files / f"{name}.csv" for name in ("report", "second", "third"))
    with open(first, "rb") as unread:
        first.rename(second)
        assert unread.read() == b"original"
    with open(second, "ab", buffering=0) as held:
        for more in (b"1", b"2"):
            held.write(more)
            os.fsync(held.fileno())
        second.rename(third)
        held.write(b"3")
    mount.api.flush()
    assert snapshot(lake.files) == {"third.csv": b"original123"}


@pytest.mark.parametrize("keep_md5", [True, False])
@pytest.mark.parametrize("size", [4, MIB])
def test_a_file_that_replaces_ours_just_after_its_rename_is_not_taken_for_it(lake, mount, size, keep_md5):
    ours, theirs = noise(size, 1), noise(size, 2)
    stall = STALL | {"operations": ["properties"], "path_contains": "report.csv"}
    lake.emulator.configure(faults=stall, keep_md5=keep_md5)
    (mount.files / "report.csv").write_bytes(ours)
    eventually(lambda: (lake.files / "report.csv").read_bytes() == ours)
    eventually(lambda: lake.emulator.stats()["faults"])
    (lake.files / "report.csv").write_bytes(theirs)
    lake.emulator.configure(faults={})
    mount.api.flush()
    assert mount.api.get("Files/report.csv") == theirs


@pytest.mark.parametrize(("keep_md5", "downloaded"), [(True, 0), (False, 5 * MIB)])
def test_an_upload_is_recognized_by_its_md5_or_else_by_its_bytes(lake, mount, keep_md5, downloaded):
    lake.emulator.configure(keep_md5=keep_md5, refuse_names=False)
    mount.api.put("Files/large", noise(5 * MIB))
    assert lake.data_bytes() == downloaded
    assert mount.api.get("Files/large") == noise(5 * MIB)
    assert lake.data_bytes() == downloaded
    headers = {"authorization": f"Bearer {lake.emulator.token}", "x-ms-version": "2021-06-08"}
    head = Request(f"{lake.emulator.onelake}/Analytics/Sales.Lakehouse/Files/large", headers=headers, method="HEAD")
    with urlopen(head) as reply:
        md5 = base64.b64encode(hashlib.md5(noise(5 * MIB)).digest()).decode()
        assert reply.headers["content-md5"] == (md5 if keep_md5 else None)


@pytest.mark.parametrize("is_open", [False, True])
def test_a_file_that_replaces_one_just_renamed_is_shown_and_not_overwritten(lake, mount, is_open):
    assert (mount.files / "report.csv").read_bytes() == b"original"
    with open(mount.files / "report.csv", "r+b" if is_open else "rb", buffering=0) as held:
        if is_open:
            held.write(b"O")
        lake.emulator.configure(faults=STALL | {"operations": ["properties"], "path_contains": "moved.csv"})
        with ThreadPoolExecutor() as pool:
            renaming = pool.submit(os.rename, mount.files / "report.csv", mount.files / "moved.csv")
            eventually(lambda: lake.emulator.stats()["faults"])
            (lake.files / "moved.csv").write_bytes(b"replaced")
            lake.emulator.configure(faults={})
        renaming.result()
        if is_open:
            held.write(b"R")
    if is_open:
        with refused("conflict"):
            mount.api.flush()
        assert conflict_copies(lake) == [b"ORiginal"]
    assert (mount.files / "moved.csv").read_bytes() == (lake.files / "moved.csv").read_bytes() == b"replaced"


def test_a_move_to_another_lakehouse_is_a_copy(lake):
    other = lake.files.parent.with_name("Other.Lakehouse") / "Files"
    other.mkdir(parents=True)
    write_tree(lake.files, {"folder/a": b"moved"})
    mount = lake.mount(write_mode="writethrough")
    with fails_with(errno.EXDEV):
        os.rename(mount.files / "folder", mount.path / "Other/Files/folder")
    run("mv", mount.files / "folder", mount.path / "Other/Files")
    mount.api.flush()
    assert (snapshot(lake.files), snapshot(other)) == ({}, {"folder/a": b"moved"})


def test_close_returns_at_once_and_uploads_go_in_parallel_behind_it(lake, mount):
    lake.emulator.configure(faults=STALL)
    tree = {f"{n}": noise(1000, n) for n in range(8)}
    write_tree(mount.files, tree)
    eventually(lambda: lake.emulator.stats()["max_in_flight"] >= 8)
    assert len(mount.api.status()["pending_uploads"]) == 8
    assert snapshot(mount.files) == tree | {"report.csv": b"original"}
    lake.emulator.configure(faults={})
    eventually(lambda: mount.api.status()["pending_uploads"] == [])
    assert snapshot(lake.files) == tree | {"report.csv": b"original"}


def operations(lake):
    return [change["operation"] for change in lake.emulator.changes()]


def test_a_small_new_file_takes_one_request_unless_fabric_may_append_to_it(lake, mount):
    (mount.files / "new").write_bytes(b"new")
    mount.api.flush()
    mount.api.put("Tables/t/part.parquet", b"rows", mode="new")
    assert [(change["operation"], change["if_none_match"]) for change in lake.emulator.changes()] == [
        ("put_blob", "*")
    ] * 2
    (mount.files / "report.csv").write_bytes(b"edited")
    mount.api.flush()
    mount.api.put("Files/log.txt", b"line", mode="new")
    assert operations(lake)[2:] == ["create", "append", "flush", "rename"] * 2
    assert snapshot(lake.files) == {"new": b"new", "report.csv": b"edited", "log.txt": b"line"}


def test_an_unreachable_blob_host_is_tried_once(lake, mount):
    lake.emulator.configure(faults={"rate": 1, "kinds": ["reset"], "operations": ["put_blob"]})
    for name in "abc":
        (mount.files / name).write_bytes(b"new")
        mount.api.flush()
    assert operations(lake).count("put_blob") == 1
    assert set(os.listdir(lake.files)) == {*"abc", "report.csv"}


def test_a_file_whose_one_request_lost_its_reply_is_no_conflict_but_another_writers_is(lake, mount):
    mount.api.put("Tables/t/first.parquet", b"rows", mode="new")
    lake.emulator.configure(faults={"rate": 1, "kinds": ["lost_reply"], "operations": ["put_blob"]})
    mount.api.put("Tables/t/second.parquet", b"ours", mode="new")
    handle = mount.api.create(path="Tables/t/third.parquet", mode="new")["handle"]
    mount.api.write(b"ours", handle=handle)
    (lake.tables / "t/third.parquet").write_bytes(b"them")
    with refused("exists"):
        mount.api.close(handle=handle)
    assert lake.emulator.stats()["faults"] == 2
    stored = {"t/first.parquet": b"rows", "t/second.parquet": b"ours", "t/third.parquet": b"them"}
    assert snapshot(lake.tables) == stored | {COMMIT_0: b"{}"}


@pytest.mark.parametrize(
    ("action", "result"),
    [
        (lambda mount: fsync(mount.files / "new"), {"new"}),
        (lambda mount: mount.api.flush(), {"new"}),
        (lambda mount: mount.stop(), {"new"}),
        (lambda mount: mount.lake.lsm_mount("--unmount", mount.path), {"new"}),
        (lambda mount: os.rename(mount.files / "new", mount.files / "moved"), {"moved"}),
        (lambda mount: os.rename(mount.files / "report.csv", mount.files / "moved"), {"new", "moved"}),
        (lambda mount: os.unlink(mount.files / "report.csv"), {"new"}),
    ],
    ids=["fsync", "flush", "sigterm", "unmount", "rename", "rename another", "delete another"],
)
def test_what_waits_for_earlier_uploads(lake, mount, action, result):
    lake.emulator.configure(faults=STALL)
    (mount.files / "new").write_bytes(b"new")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(action, mount)
        finished_early = wait([waiting], MOMENT_S).done
        lake.emulator.configure(faults={})
        waiting.result()
    assert not finished_early
    assert set(os.listdir(lake.files)) - {"report.csv"} == result


def test_a_failed_upload_is_reported_stops_later_changes_and_is_sent_once_it_can_be(lake, mount):
    lake.emulator.configure(faults=FORBID)
    (mount.files / "new").write_bytes(b"new")
    report = mount.files / "report.csv"
    for call in (
        lambda: fsync(mount.files / "new"),
        report.unlink,
        lambda: report.rename(mount.files / "moved"),
        lambda: os.link(report, mount.files / "linked"),
    ):
        with fails_with(errno.EIO, errno.EACCES):
            call()
    with refused("forbidden", "io", saying="new"):
        mount.api.flush()
    assert snapshot(lake.files) == {"report.csv": b"original"}
    assert "new" in mount.log()

    lake.emulator.configure(faults={})
    mount.api.flush()
    assert snapshot(lake.files) == {"report.csv": b"original", "new": b"new"}


def test_unmounting_reports_a_failed_upload_and_keeps_it(lake, mount):
    lake.emulator.configure(faults=FORBID)
    (mount.files / "unsent").write_bytes(b"new")
    assert "unsent" in lake.lsm_mount("--unmount", mount.path, status=None)
    mount.stop()
    lake.emulator.configure(faults={})
    mount.start().api.flush()
    assert (lake.files / "unsent").read_bytes() == b"new"


def test_close_through_the_api_returns_once_onelake_has_the_file(lake, mount):
    mount.api.put("Files/a/b", noise(9 * MIB))
    assert (lake.files / "a/b").read_bytes() == noise(9 * MIB)
    lake.emulator.configure(faults=FORBID)
    with refused("forbidden"):
        mount.api.put("Files/refused", b"x")
    lake.emulator.configure(faults={})
    mount.api.flush()
    assert not (lake.files / "refused").exists()


@pytest.mark.parametrize("stage", ["create", "append", "rename"])
def test_the_journal_resumes_after_a_crash_and_only_in_writethrough(lake, mount, stage):
    lake.emulator.configure(faults=STALL | {"operations": [stage]})
    (mount.files / "report.csv").write_bytes(b"edited")
    eventually(lambda: lake.emulator.stats()["faults"])
    mount.kill()
    lake.emulator.configure(faults={})
    lake.emulator.reset()

    mount.start(write_mode="sandbox").api.flush()
    assert len(mount.api.status()["pending_uploads"]) == 1
    assert mount.stop() == 0
    assert lake.emulator.changes() == []

    mount.start(write_mode="writethrough").api.flush()
    assert snapshot(lake.files) == {"report.csv": b"edited"}


def write_and_sync(mount):
    with open(mount.files / "report.csv", "wb", buffering=0) as opened:
        opened.write(b"never acknowledged")
        os.fsync(opened.fileno())


@pytest.mark.parametrize("write", [write_and_sync, lambda mount: mount.api.put("Files/new", b"never acknowledged")])
def test_a_crash_during_an_upload_leaves_nothing_behind_on_onelake(lake, mount, write):
    lake.emulator.configure(faults=STALL | {"operations": ["append"]})
    with ThreadPoolExecutor() as pool:
        pool.submit(write, mount)
        eventually(lambda: lake.emulator.stats()["faults"])
        mount.kill()
    lake.emulator.configure(faults={})
    assert len(os.listdir(lake.files)) == 2
    mount.start().api.flush()
    assert snapshot(lake.files) == {"report.csv": b"original"}


def test_a_reader_of_onelake_never_sees_a_partial_file(lake, mount):
    new = noise(20 * MIB)
    (lake.folder / "new").write_bytes(new)
    lake.emulator.configure(link={"latency_ms": 20})
    seen = set()
    with ThreadPoolExecutor() as pool:
        copy = pool.submit(run, "dd", "bs=1M", f"of={mount.files}/report.csv", f"if={lake.folder}/new", "conv=fsync")
        while not copy.done():
            seen.add((lake.files / "report.csv").stat().st_size)
        copy.result()
    assert seen <= {len(b"original"), len(new)}
    assert snapshot(lake.files) == {"report.csv": new}


def test_a_shell_redirection_shows_on_onelake_only_when_it_is_complete(lake, mount):
    script = 'exec >"$0"; echo one; /bin/echo two; echo ready >&2; read _; echo three'
    with subprocess.Popen(
        ["sh", "-c", script, mount.files / "report.csv"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as shell:
        assert shell.stderr.readline() == b"ready\n"
        mount.api.flush()
        during = (lake.files / "report.csv").read_bytes()
    mount.api.flush()
    assert (during, (lake.files / "report.csv").read_bytes()) == (b"original", b"one\ntwo\nthree\n")


@pytest.mark.parametrize("name", ["report.csv", "new.csv"])
def test_a_change_made_meanwhile_keeps_both_versions_and_is_reported(lake, mount, name):
    with open(mount.files / name, "wb") as ours:
        ours.write(b"ours")
        (lake.files / name).write_bytes(b"theirs")
    with refused("conflict", saying=name):
        mount.api.flush()
    assert (lake.files / name).read_bytes() == b"theirs"
    assert conflict_copies(lake) == [b"ours"]
    assert snapshot(mount.files) == snapshot(lake.files)
    mount.api.flush()


@pytest.mark.parametrize("action", ["unlink", "replace", "rmtree"])
def test_a_change_that_was_not_seen_is_not_destroyed(lake, mount, action):
    write_tree(mount.files, {"folder/report.csv": b"seen", "folder/.tmp": b"ours"})
    mount.api.flush()
    folder = mount.files / "folder"
    assert len(snapshot(folder)) == 2
    (lake.files / "folder/report.csv").write_bytes(b"theirs")
    actions = {
        "unlink": (folder / "report.csv").unlink,
        "replace": lambda: (folder / ".tmp").replace(folder / "report.csv"),
        "rmtree": lambda: shutil.rmtree(folder),
    }
    try:
        actions[action]()
    except OSError as error:
        assert error.errno in (errno.ESTALE, errno.EIO, errno.EBUSY)
    assert b"theirs" in snapshot(lake.files).values()


def test_saving_again_and_again_is_no_conflict(lake, mount):
    lake.emulator.configure(link={"latency_ms": 5})
    for n in range(30):
        with open(mount.files / "report.csv", "ab") as log:
            log.write(b"%d," % n)
    mount.api.flush()
    assert snapshot(lake.files) == {"report.csv": b"original" + b"".join(b"%d," % n for n in range(30))}


@pytest.mark.parametrize("operation", ["create", "append", "flush", "rename", "delete", "mkdir"])
def test_a_lost_reply_is_not_mistaken_for_a_conflict(lake, mount, operation):
    steps = [
        lambda: (mount.files / "new").write_bytes(b"new"),
        lambda: (mount.files / "report.csv").write_bytes(noise(20 * MIB)),
        (mount.files / "folder").mkdir,
        lambda: (mount.files / "new").rename(mount.files / "folder/moved"),
        lambda: (mount.files / "folder").rename(mount.files / "renamed"),
        (mount.files / "renamed/moved").unlink,
        (mount.files / "renamed").rmdir,
    ]
    lake.emulator.configure(empty_pages=False)
    for step in steps:
        lake.emulator.configure(faults={"rate": 1, "kinds": ["lost_reply"], "operations": [operation], "limit": 1})
        step()
        mount.api.flush()
    assert lake.emulator.stats()["faults"] > 0
    assert snapshot(lake.files, folders=True) == {"report.csv": noise(20 * MIB)}


def commit_by_link(mount):
    (mount.tables / LOG / "staged#1").write_bytes(b"ours")
    os.link(mount.tables / LOG / "staged#1", mount.tables / COMMIT_1)


def commit_by_rename(mount):
    (mount.tables / LOG / "staged#1").write_bytes(b"ours")
    os.rename(mount.tables / LOG / "staged#1", mount.tables / COMMIT_1)


def commit_through_api(mount):
    mount.api.put(f"Tables/{LOG}/staged#1", b"ours", mode="new")
    try:
        mount.api.move(f"Tables/{LOG}/staged#1", f"Tables/{COMMIT_1}")
    except ApiError as error:
        raise OSError(errno.EEXIST if error.kind == "exists" else errno.EIO, str(error)) from error


COMMITS = [commit_by_link, commit_by_rename, commit_through_api]


@pytest.mark.parametrize("commit", COMMITS)
def test_a_delta_commit_is_a_synchronous_conditional_rename_after_its_data(lake, mount, commit):
    faults = {"rate": 1, "kinds": ["lost_reply"], "path_contains": COMMIT_1, "operations": ["rename"], "limit": 1}
    lake.emulator.configure(faults=faults, link={"latency_ms": 10})
    (mount.tables / "t/part.parquet").write_bytes(noise(MIB))
    commit(mount)
    assert (lake.tables / COMMIT_1).read_bytes() == b"ours"
    changes = lake.emulator.changes()
    sent = [change for change in changes if change["path"].endswith(COMMIT_1)]
    assert {(change["operation"], change["if_none_match"]) for change in sent} == {("rename", "*")}
    assert any(change["path"].endswith("t/part.parquet") for change in changes[: changes.index(sent[0])])


@pytest.mark.parametrize("commit", COMMITS)
def test_a_delta_commit_that_loses_the_race_fails_and_leaves_no_copy(lake, mount, commit):
    lake.emulator.configure(faults=STALL | {"operations": ["rename"], "path_contains": COMMIT_1})
    with ThreadPoolExecutor() as pool:
        ours = pool.submit(commit, mount)
        eventually(lambda: lake.emulator.stats()["faults"])
        (lake.tables / COMMIT_1).write_bytes(b"them")
        lake.emulator.configure(faults={})
    with fails_with(errno.EEXIST):
        ours.result()
    mount.api.flush()
    assert (mount.tables / COMMIT_1).read_bytes() == b"them"
    assert set(snapshot(lake.tables)) <= {COMMIT_0, COMMIT_1, f"{LOG}/staged#1"}


def test_a_delta_log_is_never_stale(lake, mount):
    assert os.listdir(mount.tables / LOG) == [os.path.basename(COMMIT_0)]
    assert not (mount.tables / COMMIT_1).exists()
    assert os.listdir(mount.tables / "t") == ["_delta_log"]
    assert not (mount.tables / "t/part.parquet").exists()
    write_tree(lake.tables, {COMMIT_1: b"theirs", "t/part.parquet": b"rows"})
    assert len(os.listdir(mount.tables / LOG)) == 2
    assert (mount.tables / COMMIT_1).read_bytes() == b"theirs"
    assert (mount.tables / "t/part.parquet").read_bytes() == b"rows"


@pytest.fixture(params=["Analytics/Gold.Lakehouse/Files/target", ".account/other.dfs.core.windows.net/raw/target"])
def shortcut_target(request, lake):
    target = lake.emulator.root / request.param
    write_tree(target, {"a": b"a", "sub/b": b"b"})
    (target / "empty").mkdir()
    (lake.files / "parent").mkdir()
    (lake.files / "parent/shortcut").symlink_to(target)
    before = snapshot(target, folders=True)
    yield target
    assert snapshot(target, folders=True) == before


def test_rm_never_empties_the_target_of_a_shortcut(lake, shortcut_target, mount):
    shortcut = mount.files / "parent/shortcut"
    assert snapshot(shortcut) == snapshot(shortcut_target)
    for remove in ((shortcut / "a").unlink, (shortcut / "sub/b").unlink, (shortcut / "empty").rmdir):
        with fails_with(errno.EPERM):
            remove()
    subprocess.run(["rm", "-rf", mount.files / "parent"], capture_output=True)
    assert (shortcut_target / "a").exists()


@pytest.mark.parametrize("through", ["mount", "api", "api on its parent"])
def test_removing_a_shortcut_removes_only_the_link(lake, shortcut_target, mount, through):
    if through == "mount":
        (mount.files / "parent/shortcut").rmdir()
    else:
        mount.api.delete(path="Files/parent/shortcut" if through == "api" else "Files/parent", recursive=True)
    assert not os.path.lexists(lake.files / "parent/shortcut")
    assert not os.path.lexists(mount.files / "parent/shortcut")


def test_every_change_is_in_the_audit_log(lake, mount):
    (mount.files / "written").write_bytes(b"x")
    (mount.files / "made").mkdir()
    (mount.files / "written").rename(mount.files / "moved")
    (mount.files / "report.csv").unlink()
    mount.restart().api.put("Files/later", b"x")
    entries = [json.dumps(json.loads(line)) for line in mount.audit()]
    for name in ("written", "made", "moved", "report.csv", "later"):
        assert any(f"Files/{name}" in entry for entry in entries), name


def test_edits_made_earlier_in_the_sandbox_are_neither_shown_nor_sent(lake):
    write_tree(lake.files, {"edited": b"original", "deleted": b"original"})
    mount = lake.mount()
    write_tree(mount.files, {"edited": b"sandbox", "added": b"sandbox"})
    (mount.files / "deleted").unlink()
    mount.restart(write_mode="writethrough").api.flush()
    assert snapshot(mount.files) == {"edited": b"original", "deleted": b"original"}
    mount.restart(write_mode="sandbox")
    assert snapshot(mount.files) == {"edited": b"sandbox", "added": b"sandbox"}
    assert lake.emulator.changes() == []

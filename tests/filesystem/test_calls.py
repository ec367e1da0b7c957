"""System calls behave as on a local disk, on local files and on remote ones never read before."""

import ctypes
import errno
import fcntl
import mmap
import os
import shutil
import stat
import sys

import pytest

from tests.support.mount import KIB, MIB, fails_with, noise, run, snapshot, tool, write_tree

DATA = noise(3 * MIB + 17)
AT_FDCWD, RENAME_NOREPLACE = -100, 1


@pytest.fixture(params=["local", "remote"])
def file(request, lake, start):
    """A file that holds DATA."""
    if request.param == "remote":
        (lake.files / "file").write_bytes(DATA)
    file = start().files / "file"
    if request.param == "local":
        file.write_bytes(DATA)
    return file


def read_from_daemon(path):
    """Reads past the kernel's page cache."""
    with open(path, "rb") as opened:
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return opened.read()


def rename_without_replacing(source, target):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(AT_FDCWD, bytes(source), AT_FDCWD, bytes(target), RENAME_NOREPLACE):
        raise OSError(ctypes.get_errno(), "renameat2")


def test_random_writes_append_and_holes(file):
    expected = bytearray(DATA)
    with open(file, "r+b", buffering=0) as opened:
        for offset in (2 * MIB - 3, 0, MIB + 1):
            os.pwrite(opened.fileno(), b"patched", offset)
            expected[offset : offset + 7] = b"patched"
        os.pwrite(opened.fileno(), b"far", 5 * MIB)
    with open(file, "ab") as opened:
        opened.write(b"end")
    assert read_from_daemon(file) == expected.ljust(5 * MIB, b"\0") + b"farend"


def test_truncating_down_and_up(file):
    os.truncate(file, 10)
    os.truncate(file, 20)
    assert read_from_daemon(file) == DATA[:10] + bytes(10)


def test_overwriting_downloads_nothing(lake, file):
    file.write_bytes(b"new")
    assert read_from_daemon(file) == b"new"
    assert lake.data_bytes() == 0


def test_a_shared_mapping_is_written_back_after_its_descriptor_is_closed(file):
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    with open(file, "r+b") as opened:
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        address = libc.mmap(None, ctypes.c_size_t(MIB), protection, mmap.MAP_SHARED, opened.fileno(), ctypes.c_long(0))
    assert ctypes.string_at(address, MIB) == DATA[:MIB]
    ctypes.memmove(address + 5000, b"mapped", 6)
    assert libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(MIB)) == 0
    assert read_from_daemon(file) == DATA[:5000] + b"mapped" + DATA[5006:]


def test_a_reader_sees_what_another_descriptor_writes(file):
    with open(file, "rb", buffering=0) as reader, open(file, "r+b", buffering=0) as writer:
        writer.write(b"fresh")
        os.posix_fadvise(reader.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert reader.read(8) == b"fresh" + DATA[5:8]


def test_writing_goes_on_through_a_duplicate_after_a_close(file):
    first = os.open(file, os.O_WRONLY | os.O_TRUNC)
    second = os.dup(first)
    os.write(first, b"one ")
    os.close(first)
    os.write(second, b"two")
    os.close(second)
    assert read_from_daemon(file) == b"one two"


def test_renaming_while_open(file):
    with open(file, "r+b", buffering=0) as opened:
        moved = file.rename(file.with_name("moved"))
        opened.write(b"after")
    assert os.listdir(file.parent) == ["moved"]
    assert read_from_daemon(moved) == b"after" + DATA[5:]


def test_unlinking_while_open(file):
    with open(file, "r+b", buffering=0) as opened:
        file.unlink()
        opened.write(b"after")
        assert os.fstat(opened.fileno()).st_size == len(DATA)
        assert opened.read() == DATA[5:]
    assert os.listdir(file.parent) == []


def test_replacing_by_a_temporary_file_leaves_a_reader_its_version(file):
    with open(file, "rb") as reader:
        file.with_name(".tmp").write_bytes(b"new")
        file.with_name(".tmp").replace(file)
        assert reader.read() == DATA
    assert snapshot(file.parent) == {"file": b"new"}


def test_exclusive_creation_rename_and_link_never_replace(file):
    other = file.with_name("other")
    other.write_bytes(b"other")
    with fails_with(errno.EEXIST):
        os.open(file, os.O_CREAT | os.O_EXCL | os.O_WRONLY)
    with fails_with(errno.EEXIST):
        rename_without_replacing(other, file)
    with fails_with(errno.EEXIST):
        os.link(other, file)
    rename_without_replacing(other, file.with_name("renamed"))
    os.link(file, file.with_name("linked"))
    file.unlink()
    assert snapshot(file.parent) == {"renamed": b"other", "linked": DATA}


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_a_lock_keeps_another_process_out(file, lock):
    attempt = f"import fcntl, sys; fcntl.{lock}(open(sys.argv[1], 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with open(file, "r+b") as opened:
        getattr(fcntl, lock)(opened, fcntl.LOCK_EX)
        os.pwrite(opened.fileno(), b"x", 0)
        assert "BlockingIOError" in run(sys.executable, "-c", attempt, file, status=1)
    run(sys.executable, "-c", attempt, file)


def test_chmod_and_utimes(file):
    file.chmod(0o751)
    os.utime(file, ns=(0, 1_234_567_890_000_000_000))
    assert stat.S_IMODE(file.stat().st_mode) == 0o751
    assert file.stat().st_mtime == 1_234_567_890
    assert read_from_daemon(file) == DATA


def test_modes_and_times_outlive_the_daemon(lake):
    (lake.files / "remote").write_bytes(b"remote")
    os.utime(lake.files / "remote", (0, 1_000_000_000))
    mount = lake.mount()
    assert (mount.files / "remote").stat().st_mtime == 1_000_000_000
    (mount.files / "local").write_bytes(b"local")
    for name in ("local", "remote"):
        (mount.files / name).chmod(0o500)
        os.utime(mount.files / name, (0, 1_234_567_890))
    mount.restart()
    for name in ("local", "remote"):
        found = (mount.files / name).stat()
        assert (stat.S_IMODE(found.st_mode), found.st_mtime) == (0o500, 1_234_567_890)


def test_a_remote_folder_is_renamed_without_being_downloaded(lake, start):
    tree = {f"sub{n % 3}/{n}": noise(64 * KIB, n) for n in range(9)}
    write_tree(lake.files / "old", tree)
    mount = start()
    (mount.files / "old").rename(mount.files / "new")
    (mount.files / "new/sub0/0").rename(mount.files / "new/zero")
    (mount.files / "old").mkdir()
    assert lake.data_bytes() == 0
    mount.restart()
    tree["zero"] = tree.pop("sub0/0")
    assert snapshot(mount.files / "new") == tree
    assert os.listdir(mount.files / "old") == []


def test_a_folder_is_removed_only_when_empty_and_comes_back_empty(lake, start):
    write_tree(lake.files, {"folder/a": b"a", "folder/sub/b": b"b"})
    folder = start().files / "folder"
    with fails_with(errno.ENOTEMPTY):
        folder.rmdir()
    shutil.rmtree(folder)
    folder.mkdir()
    assert os.listdir(folder) == []


def test_a_large_folder_can_be_emptied_while_it_is_read(lake):
    write_tree(lake.files, {f"many/{n:04}": b"" for n in range(700)})
    lake.emulator.configure(page_size=100)
    folder = lake.mount().files / "many"
    for entry in os.scandir(folder):
        os.unlink(entry)
    folder.rmdir()


def test_statfs_reports_the_space_that_writes_can_use(lake):
    shown, real = shutil.disk_usage(lake.mount().files), shutil.disk_usage(lake.folder)
    assert shown.free == pytest.approx(real.free, rel=0.2)


def test_a_program_runs_and_a_library_loads(lake, start):
    (lake.folder / "answer.c").write_text("int answer(void) { return 42; } int main(void) { return answer(); }")
    run(tool("cc"), "-shared", "-fPIC", lake.folder / "answer.c", "-o", lake.files / "remote.so")
    run(tool("cc"), lake.folder / "answer.c", "-o", lake.files / "remote")
    files = start().files
    run(tool("cc"), lake.folder / "answer.c", "-o", files / "local")
    (files / "remote").chmod(0o755)
    run(files / "local", status=42)
    run(files / "remote", status=42)
    run(
        sys.executable,
        "-c",
        "import ctypes, sys; exit(ctypes.CDLL(sys.argv[1]).answer())",
        files / "remote.so",
        status=42,
    )


def test_readonly_refuses_every_write(lake):
    write_tree(lake.files, {"file": b"data", "folder/inner": b""})
    files = lake.mount(write_mode="readonly").files
    file, new = files / "file", files / "new"
    writes = [
        lambda: new.write_bytes(b""),
        lambda: os.open(file, os.O_RDWR),
        lambda: os.truncate(file, 0),
        lambda: file.rename(new),
        lambda: file.chmod(0o600),
        lambda: os.utime(file),
        lambda: os.link(file, new),
        lambda: new.symlink_to("file"),
        file.unlink,
        new.mkdir,
    ]
    for write in writes:
        with fails_with(errno.EROFS):
            write()
    assert snapshot(files) == {"file": b"data", "folder/inner": b""}
    assert lake.emulator.changes() == []

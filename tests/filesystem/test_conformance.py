"""The Rust ports of fsx and pjdfstest. `docs/testing.md` gives the reason for each exclusion."""

import os
import re
import subprocess

import pytest

from tests.support.mount import SEED, SOAK, run, tool

FSX_CONFIG = """
flen = 3_000_000
[opsize]
max = 200_000
[weights]
close_open = 1
read = 10
write = 10
mapread = 10
mapwrite = 10
invalidate = 1
truncate = 2
fsync = 0.2
fdatasync = 0.2
sendfile = 1
posix_fadvise = 2
copy_file_range = 1
"""

PJDFSTEST_CONFIG = """
[features]
utimensat = {}
utime_now = {}
rename_ctime = {}
posix_fallocate = {}
[settings]
naptime = 0.01
allow_remount = false
expected_failures = []
[dummy_auth]
entries = [["daemon", "daemon"], ["bin", "bin"]]
"""

SPECIAL_FILES = r"::(block|char|fifo|socket)$|^mkfifo::|^mknod::|^open::(fifo_nonblock_wronly|socket_error)$"
OTHER_USERS = (
    r"::uid_gid_eq_euid_egid$|::affected_(create_flags_only|only_create_flags)$|^(rename|unlink)::unchanged_ctime_failed::"
    r"|^chmod::clear_isgid_bit$|^rename::write_access_required_subdir$|^utimensat::(nobody|write_perm)$"
)
LINK_COUNTS_OF_FOLDERS = r"^rename::updates_link_parent$"
EXCLUDED = [SPECIAL_FILES, OTHER_USERS, LINK_COUNTS_OF_FOLDERS]


def test_fsx(lake, start, write_mode):
    (lake.folder / "fsx.toml").write_text(FSX_CONFIG)
    # In writethrough, every msync and fsync uploads the whole file.
    operations = (30_000 if SOAK else 1500) // (10 if write_mode == "writethrough" else 1)
    options = ["-f", lake.folder / "fsx.toml", "-N", operations, "-S", SEED, "-P", lake.folder]
    assert "All operations completed A-OK!" in run(tool("fsx"), *options, start().files / "fsx")


@pytest.mark.skipif(os.geteuid() != 0, reason="pjdfstest needs root")
def test_pjdfstest(lake):
    (lake.folder / "pjdfstest.toml").write_text(PJDFSTEST_CONFIG)
    program = [tool("pjdfstest"), "-c", lake.folder / "pjdfstest.toml", "-p", lake.mount().files]
    report = subprocess.run(
        program, capture_output=True, text=True, env=os.environ | {"NO_COLOR": "1", "RUST_BACKTRACE": "0"}
    ).stdout
    print(report)
    assert len(re.findall(r" ok$", report, re.MULTILINE)) > 150
    failed = re.findall(r"^(\S+) +FAILED$", report, re.MULTILINE)
    assert [name for name in failed if not any(re.search(pattern, name) for pattern in EXCLUDED)] == []

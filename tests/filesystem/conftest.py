import shutil
import sys

import pytest

from tests.support.mount import open_lake, snapshot

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture
def lake(tmp_path):
    """The least forgiving OneLake: paths by GUID only, and an empty page before each page."""
    with open_lake(tmp_path, refuse_names=True, empty_pages=True) as lake:
        yield lake
    # pytest keeps its last three runs, and these tests write gigabytes.
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture(params=["sandbox", "writethrough"])
def write_mode(request):
    return request.param


@pytest.fixture
def start(lake, write_mode):
    """Mounts in each writable mode. Afterwards OneLake must be untouched, or else hold what the mount shows."""
    mounts = []

    def start(**settings):
        mounts.append(lake.mount(write_mode=write_mode, **settings))
        return mounts[-1]

    yield start
    for mount in mounts:
        if write_mode == "sandbox":
            assert lake.emulator.changes() == []
        else:
            mount.api.flush()
            assert snapshot(lake.files) == snapshot(mount.files)
            assert snapshot(lake.tables) == snapshot(mount.tables)

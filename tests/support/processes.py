"""Finding what a site's commands left running, by the state folder that they all name in their environment."""

import time
from pathlib import Path


def processes_of(site):
    """Maps each pid to its command line."""
    mark = f"LOCAL_SPARK_STATE_ROOT={site.state_root}\0".encode()
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if mark in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
        except OSError:
            continue
    return found


def mounts_of(site):
    return [line for line in Path("/proc/mounts").read_text().splitlines() if str(site.state_root) in line]


def wait_until(condition, what, patience=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return value

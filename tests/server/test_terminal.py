"""What `lsm` shows only to a person at a terminal, or only on WSL."""

import os
import pty
import re
import subprocess
import termios
from contextlib import suppress

import pytest

from tests.support.mount import MIB, noise, run, tool
from tests.support.profiles import command

COLOUR = re.compile(r"\x1b\[3\dm")


def on_a_terminal(site, *args, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    env = {name: value for name, value in site.env().items() if "COLOR" not in name} | {"TERM": "xterm"} | variables
    shown = b""
    with subprocess.Popen([command("lsm"), *args], env=env, cwd=site.project, stdout=theirs, stderr=theirs):
        os.close(theirs)
        # Reading fails once the other end is closed.
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while part := terminal.read(4096):
                shown += part
    return shown.decode()


def test_no_color_turns_colours_off(site):
    assert COLOUR.search(on_a_terminal(site, "describe", "missing"))
    plain = on_a_terminal(site, "describe", "missing", NO_COLOR="1")
    assert "missing" in plain and not COLOUR.search(plain)


def test_sync_shows_a_progress_bar(site):
    (site.sales / "Files/large").write_bytes(noise(8 * MIB))
    site.emulator.configure(link={"total_bytes_per_s": 2 * MIB})
    assert re.search(r"[█░].*of 8\.0 MiB", on_a_terminal(site, "sync", "large"))


@pytest.mark.skipif(os.geteuid() != 0, reason="a private /mnt needs root")
def test_doctor_warns_of_windows_az_on_wsl(site):
    script = 'mount -t tmpfs tmpfs /mnt && mkdir /mnt/c && touch /mnt/c/az && PATH=/mnt/c:$PATH "$0" doctor'
    env = site.env() | {"WSL_DISTRO_NAME": "Ubuntu"}
    report = run(tool("unshare"), "--mount", "sh", "-c", script, command("lsm"), env=env, cwd=site.project)
    assert "/mnt/c/az is Windows's az" in report

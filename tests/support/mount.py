"""A real `lsm-mount` over the emulator, and helpers for trees of files."""

import json
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.emulator import Emulator, binary
from tests.support.profiles import command

KIB, MIB = 1 << 10, 1 << 20
# `scripts/soak` sets this for the long runs.
SOAK = bool(os.environ.get("LSM_SOAK"))
SEED = int(os.environ.get("LSM_SEED", "1"))
# A call into a hung mount cannot be interrupted, so a daemon that lives longer than any test is killed.
DAEMON_LIFETIME_S = 3600 if SOAK else 240
# How long to wait for what should take a moment, on a machine that may be very busy.
PATIENCE_S = 30


def tool(name):
    """The path of a program. The test is skipped without it."""
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def run(*program, status=0, **options):
    """Runs a program, checks its exit status, and returns its stdout, or its stderr if it was to fail."""
    done = subprocess.run(list(map(str, program)), capture_output=True, text=True, errors="replace", **options)
    expected = done.returncode != 0 if status is None else done.returncode == status
    assert expected, f"{program[0]} exited with {done.returncode}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout if status == 0 else done.stderr


def eventually(condition):
    """Waits until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {PATIENCE_S} s"
        time.sleep(0.01)
    return value


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def write_tree(root, tree):
    for name, content in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def snapshot(root, folders=False):
    """Each file's bytes by relative path, and with `folders`, None for each folder. No error is swallowed."""
    tree = {}
    for entry in list(os.scandir(root)):
        if entry.is_dir():
            tree |= {f"{entry.name}/{name}": content for name, content in snapshot(entry, folders).items()}
            tree |= {entry.name: None} if folders else {}
        else:
            tree[entry.name] = Path(entry).read_bytes()
    return tree


@contextmanager
def fails_with(*codes):
    with pytest.raises(OSError) as raised:
        yield
    assert raised.value.errno in codes, raised.value


def is_mounted(path):
    """Unlike `os.path.ismount`, this is also true of a mount whose daemon has died."""
    return f" {path} " in Path("/proc/self/mountinfo").read_text()


def detach(path):
    while is_mounted(path):
        run("fusermount3", "-uz", path)


def rclone_remote(emulator, workspace, path):
    """rclone's arguments for a folder of the emulator, with every source of real credentials turned off."""
    return [
        f":azureblob,env_auth=false,no_check_container=true:{workspace}/{path}",
        f"--azureblob-sas-url={emulator.blob}/{workspace}?sig=dummy",
        "--azureblob-use-msi=false",
        "--config=/dev/null",
    ]


class ApiError(Exception):
    def __init__(self, kind, message):
        super().__init__(f"{kind}: {message}")
        self.kind = kind


@contextmanager
def refused(*kinds, saying=None):
    with pytest.raises(ApiError, match=saying) as raised:
        yield
    assert raised.value.kind in kinds, raised.value


class Api:
    """One connection to the local API, written from `docs/local-api.md` alone: `api.stat(path="Files/a")`."""

    def __init__(self, daemon_file, secret=None):
        contact = json.loads(daemon_file.read_text())
        host, port = contact["address"].rsplit(":", 1)
        with socket.create_connection((host, int(port))) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket, self.stream = connection, connection.makefile("rwb")
        if secret != "":
            self.hello(secret=secret or contact["secret"])

    def __getattr__(self, method):
        return lambda data=None, **params: self.call(method, params, data)

    def call(self, method, params, data=None):
        frame = {"method": method, "params": params} | ({} if data is None else {"binary": [len(data)]})
        text = json.dumps(frame).encode()
        self.stream.write(struct.pack(">I", len(text)) + text + (data or b""))
        self.stream.flush()
        reply = json.loads(self._take(*struct.unpack(">I", self._take(4))))
        if not reply["ok"]:
            raise ApiError(reply["kind"], reply["error"])
        return b"".join(map(self._take, reply.get("binary", []))) if method == "read" else reply["result"]

    def _take(self, size):
        if len(data := self.stream.read(size)) < size:
            raise ConnectionError("the daemon closed the connection")
        return data

    def get(self, path):
        opened = self.open(path=path)
        try:
            offsets = range(0, opened["size"], 4 * MIB)
            return b"".join(self.read(handle=opened["handle"], offset=at, length=4 * MIB) for at in offsets)
        finally:
            self.close(handle=opened["handle"])

    def put(self, path, content, mode="overwrite"):
        handle = self.create(path=path, mode=mode)["handle"]
        for at in range(0, len(content), 4 * MIB):
            self.write(content[at : at + 4 * MIB], handle=handle)
        self.close(handle=handle)

    def move(self, source, target, overwrite=False):
        self.call("rename", {"from": source, "to": target, "overwrite": overwrite})

    def names(self, path):
        return [entry["name"] for entry in self.list(path=path)]


class Mount:
    """`lsm-mount` in the foreground. `files` and `tables` are those of the lakehouse Sales."""

    def __init__(self, lake, path, prefix, settings):
        self.lake, self.path, self.prefix, self.settings = lake, path, prefix, settings
        self.files, self.tables = path / "Sales/Files", path / "Sales/Tables"
        self.sandbox = lake.state / "sandboxes" / settings["sandbox"]
        self.daemon_file = self.sandbox / "daemon.json"
        self.process = None

    def start(self, **changed_settings):
        self.settings |= changed_settings
        with open(self.lake.folder / "stderr.log", "a") as stderr:
            program = [*self.prefix, binary("lsm-mount"), "--no-config", self.path]
            self.process = subprocess.Popen(program, env=self.lake.env(**self.settings), stderr=stderr, stdout=stderr)
        self._watchdog = threading.Timer(DAEMON_LIFETIME_S, self.process.kill)
        self._watchdog.daemon = True
        self._watchdog.start()
        eventually(self._has_announced_itself)
        self.api = Api(self.daemon_file)
        self.api.info()
        return self

    def _has_announced_itself(self):
        assert self.process.poll() is None, (self.lake.folder / "stderr.log").read_text()
        with suppress(FileNotFoundError):
            return json.loads(self.daemon_file.read_text())["pid"] == self.process.pid

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        status = self.process.wait(4 * PATIENCE_S)
        self._watchdog.cancel()
        return status

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, **changed_settings):
        assert self.stop() == 0
        return self.start(**changed_settings)

    def log(self):
        return (self.sandbox / "daemon.log").read_text()

    def audit(self):
        return (self.sandbox / "audit.jsonl").read_text().splitlines()

    def peak_memory(self):
        """The most bytes that the daemon has had resident."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * KIB

    def _remove(self):
        if self.process:
            self.kill()
        detach(self.path)
        # pytest shows this if the test failed.
        if "PYTEST_CURRENT_TEST" in os.environ and (self.sandbox / "daemon.log").exists():
            print(f"--- {self.sandbox}/daemon.log\n{self.log()[-3000:]}")


class Lake:
    """The workspace Analytics with lakehouses Sales and Gold. `files` and `tables` are those of Sales on "OneLake"."""

    def __init__(self, folder, emulator, cleanup):
        self.folder, self.emulator, self.cleanup = folder, emulator, cleanup
        self.state = folder / "state"
        self.workspace = emulator.root / "Analytics"
        self.files, self.tables = self.workspace / "Sales.Lakehouse/Files", self.workspace / "Sales.Lakehouse/Tables"
        for path in (self.files, self.tables, self.workspace / "Gold.Lakehouse/Files"):
            path.mkdir(parents=True, exist_ok=True)

    def env(self, env=None, **settings):
        """`write_mode="readonly"` sets LOCAL_SPARK_WRITE_MODE, `env` holds other variables, and None unsets."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("LOCAL_SPARK_", "AZURE_"))}
        defaults = {
            "config": "none",
            "workspace_name": "Analytics",
            "default_lakehouse": "Sales",
            "state_root": self.state,
            "sandbox": "main",
        }
        chosen = {f"LOCAL_SPARK_{name.upper()}": value for name, value in (defaults | settings).items()}
        merged = inherited | self.emulator.env | chosen | (env or {})
        return {name: str(value) for name, value in merged.items() if value is not None}

    def mountpoint(self, name):
        """An empty folder, from which any mount is removed at the end."""
        path = self.folder / f"mount-{name}"
        path.mkdir(exist_ok=True)
        self.cleanup.callback(detach, path)
        return path

    def mount(self, sandbox="main", prefix=(), **settings):
        """Starts a daemon, after the command `prefix` if there is one."""
        if settings.get("files_mode") != "mirror" and not os.access("/dev/fuse", os.R_OK | os.W_OK):
            pytest.skip("this user cannot open /dev/fuse")
        mount = Mount(self, self.mountpoint(sandbox), prefix, {"sandbox": sandbox} | settings)
        self.cleanup.callback(mount._remove)
        return mount.start()

    def lsm(self, *args, status=0, **settings):
        return run(command("lsm"), *args, env=self.env(**settings), cwd=self.folder, status=status, input="")

    def lsm_mount(self, *args, status=0, **settings):
        return run(binary("lsm-mount"), *args, env=self.env(**settings), status=status, timeout=4 * PATIENCE_S)

    def data_bytes(self):
        return self.emulator.stats()["data_bytes"]


@contextmanager
def open_lake(folder, **options):
    with Emulator(folder / "onelake", **options) as emulator, ExitStack() as cleanup:
        yield Lake(folder, emulator, cleanup)

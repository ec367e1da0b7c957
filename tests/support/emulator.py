"""The `lsm-emulator` binary as a context manager. `crates/emulator/src/options.rs` describes the options."""

import json
import os
import subprocess
import threading
import uuid
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def binary(name):
    """A binary of the Cargo workspace."""
    return Path(os.environ.get("LSM_TEST_BIN_DIR") or CHECKOUT / "target" / "debug") / name


def workspace_id(workspace):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, workspace))


def item_id(workspace, item):
    """`item` is the folder's name, such as `Sales.Lakehouse`."""
    return workspace_id(f"{workspace}/{item}")


class Emulator:
    """Serves `root`, which holds `<workspace>/<name>.Lakehouse/{Files,Tables}`, on 127.0.0.1."""

    def __init__(self, root, **options):
        self.root = Path(root)
        self._options = options
        self._lock = threading.Lock()

    def __enter__(self):
        self.root.mkdir(parents=True, exist_ok=True)
        command = [binary("lsm-emulator"), self.root, "--options", json.dumps(self._options)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        greeting = self._receive()
        self.token = greeting["token"]
        self.onelake, self.blob, self.fabric, self.authority = (
            greeting["endpoints"][name] for name in ("onelake", "blob", "fabric", "authority")
        )
        return self

    def __exit__(self, *_):
        # Closing stdin is not enough while a forked child of the test holds a copy of it.
        self._process.terminate()
        self._process.communicate()

    @property
    def env(self):
        """The variables that point the product at this emulator."""
        return {
            "LOCAL_SPARK_ONELAKE_ENDPOINT": self.onelake,
            "LOCAL_SPARK_FABRIC_ENDPOINT": self.fabric,
            "LOCAL_SPARK_TOKEN": self.token,
        }

    def stats(self):
        """Counters since the last reset, such as `requests`, `operations`, `data_bytes` and `listing_bytes`."""
        return self._call("stats")

    def changes(self):
        """Every request that asked for a change, whether or not it succeeded."""
        return self._call("changes")

    def reset(self):
        """Clears the counters and the log of changes."""
        self._call("reset")

    def configure(self, **options):
        """Replaces the named options, and releases stalled requests."""
        self._call({"configure": options})

    def _call(self, command):
        with self._lock:
            print(json.dumps(command), file=self._process.stdin, flush=True)
            reply = self._receive()
        if "error" in reply:
            raise ValueError(reply["error"])
        return reply["result"]

    def _receive(self):
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"lsm-emulator exited with status {self._process.wait()}")
        return json.loads(line)

"""One user's world: an emulated tenant with the sample workspace, a project folder and a state folder."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.emulator import Emulator
from tests.support.profiles import DEFAULT_PROFILE, command
from tests.support.sample import WORKSPACE, make_workspace
from tests.support.server import Server

# Jars and start-up archives take a minute to prepare, so all tests share the user's own.
RUNTIME_CACHE = Path.home() / ".local-spark/runtime"
# Enough for tiny tables, and leaves room for two JVMs on a small CI machine.
DRIVER_MEMORY = "2g"
# On tiny tables, the JVM's optimizing compiler costs more time than it saves.
CONFIG = '[spark.extra_configs]\nspark.driver.extraJavaOptions = "-XX:TieredStopAtLevel=1"\n'


class Site:
    def __init__(self, folder, emulator, log):
        self.emulator, self.log = emulator, log
        self.root, self.project, self.state_root = folder / "onelake", folder / "project", folder / "state"
        self.sales = self.root / WORKSPACE / "Sales.Lakehouse"
        self.gold = self.root / WORKSPACE / "Gold.Lakehouse"

    def env(self, **settings):
        """The environment of a command. `write_mode="readonly"` sets LOCAL_SPARK_WRITE_MODE, and None unsets."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("LOCAL_SPARK_", "AZURE_"))}
        defaults = {
            "workspace_name": WORKSPACE,
            "default_lakehouse": "Sales",
            "state_root": self.state_root,
            "driver_memory": DRIVER_MEMORY,
            "notebooks_root": self.project,
        }
        chosen = {f"LOCAL_SPARK_{name.upper()}": value for name, value in (defaults | settings).items()}
        return {k: str(v) for k, v in (inherited | self.emulator.env | chosen).items() if v is not None}

    def start(self, profile=DEFAULT_PROFILE, client=None, **settings):
        """A further server, for a `with` block. `client` holds options for `mcp.Client`."""
        return Server(self, profile, self.env(**settings), **(client or {}))

    def lsm(self, *args, profile=DEFAULT_PROFILE, status=0, input="", **settings):
        """Runs `lsm`, and checks its exit status."""
        program = [command("lsm", profile), *map(str, args)]
        done = subprocess.run(
            program, env=self.env(**settings), cwd=self.project, input=input, capture_output=True, text=True
        )
        assert done.returncode == status, f"lsm exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done


@contextmanager
def open_site(folder, **emulator_options):
    make_workspace(folder / "onelake")
    (folder / "project").mkdir()
    (folder / "project/local-spark.toml").write_text(CONFIG)
    (folder / "state").mkdir(mode=0o700)
    RUNTIME_CACHE.parent.mkdir(mode=0o700, exist_ok=True)
    RUNTIME_CACHE.mkdir(exist_ok=True)
    (folder / "state/runtime").symlink_to(RUNTIME_CACHE)
    with Emulator(folder / "onelake", **emulator_options) as emulator, open(folder / "server.log", "a") as log:
        yield Site(folder, emulator, log)

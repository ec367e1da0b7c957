import json
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.support.emulator import item_id, workspace_id
from tests.support.profiles import command, java_home
from tests.support.sample import WORKSPACE

ON_FABRIC = ["--on", "fabric", "--yes"]


class Fabric:
    """A site whose emulator runs code, with `lsm` in writethrough."""

    def __init__(self, site):
        self.site, self.emulator = site, site.emulator

    def lsm(self, *args, **options):
        return self.site.lsm(*args, write_mode="writethrough", **options)

    def json(self, *args, **options):
        return json.loads(self.lsm(*args, "--json", **options).stdout)

    def spawn(self, *args, stdin=subprocess.DEVNULL):
        env = self.site.env(write_mode="writethrough")
        return subprocess.Popen([command("lsm"), *args], env=env, cwd=self.site.project, stdin=stdin)

    def get(self, path):
        url = f"{self.emulator.fabric}/workspaces/{workspace_id(WORKSPACE)}/{path}"
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {self.emulator.token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def livy(self, lakehouse="Sales", path=""):
        item = item_id(WORKSPACE, f"{lakehouse}.Lakehouse")
        return self.get(f"lakehouses/{item}/livyApi/versions/2023-12-01/sessions{path}")

    def sessions(self, lakehouse="Sales"):
        """The state of each session that was ever opened. A closed one is `killed`."""
        return [session["livyState"] for session in self.livy(lakehouse)["items"]]

    def requests(self, operation):
        return [change for change in self.emulator.changes() if change["operation"] == operation]

    def fail(self, kind, operation, limit=1, **more):
        self.emulator.configure(faults={"rate": 1, "kinds": [kind], "operations": [operation], "limit": limit, **more})

    def audit(self):
        logs = self.site.state_root.glob("sandboxes/*/audit.jsonl")
        return [json.loads(line) for log in logs for line in log.read_text().splitlines()]

    def notebook(self, name, *cells, parameters=None, lakehouse=None, in_workspace=False):
        folder = (self.site.root / WORKSPACE if in_workspace else self.site.project) / f"{name}.Notebook"
        folder.mkdir()
        parts = ["# Fabric notebook source"]
        if lakehouse:
            metadata = {"dependencies": {"lakehouse": {"default_lakehouse_name": lakehouse}}}
            parts += ["# METADATA ********************", f"# META {json.dumps(metadata)}"]
        if parameters:
            parts += ["# PARAMETERS CELL ********************", parameters]
        for cell in cells:
            parts += ["# CELL ********************", cell]
        (folder / "notebook-content.py").write_text("\n\n".join(parts) + "\n")


@pytest.fixture
def fabric(site):
    interpreter = [sys.executable, str(Path(__file__).with_name("interpreter.py"))]
    site.emulator.configure(interpreter=["env", f"JAVA_HOME={java_home()}", *interpreter])
    fabric = Fabric(site)
    yield fabric
    site.emulator.configure(faults={})
    fabric.lsm("session", "stop")


@pytest.fixture
def session(fabric):
    fabric.lsm("session", "start", *ON_FABRIC)
    return fabric

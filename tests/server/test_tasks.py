"""MCP tasks, on the wire: the official client has no support for them yet."""

import pytest

from tests.support.processes import wait_until
from tests.support.wire import TASKS, Wire

GATED = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\nprint('late')"


@pytest.fixture
def wire(site):
    with Wire(site, TASKS) as wire:
        yield wire


def test_a_long_call_becomes_a_task(site, wire):
    task = wire.begin("run_code", code=GATED)
    assert (task["resultType"], task["status"]) == ("task", "working")
    wait_until(lambda: "run_code running" in wire.task(task).get("statusMessage", ""), "it reports progress")
    (site.project / "go").touch()
    assert wire.settled(task)["result"]["content"][0]["text"].endswith("late")


def test_cancelling_a_task_interrupts_its_cell(wire):
    wire.call("run_code", code="kept = 7")
    task = wire.begin("run_code", code=GATED)
    wire.request("tasks/cancel", taskId=task["taskId"])
    assert wire.settled(task)["status"] == "cancelled"
    assert wire.call("run_code", code="kept")["structuredContent"]["stdout"].strip() == "7"

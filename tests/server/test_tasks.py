"""MCP tasks."""

from tests.support.over_http import connect, serve_http
from tests.support.processes import wait_until
from tests.support.task_client import TaskClient

GATED = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\nprint('late')"


def test_a_long_call_becomes_a_task_that_can_be_cancelled_or_collected(site):
    with serve_http(site) as address, connect(address) as plain:
        client = TaskClient(address)
        plain.code("kept = 7")
        first, second = client.begin("run_code", code=GATED), client.begin("run_code", code=GATED)
        assert (first["resultType"], first["status"]) == ("task", "working")
        wait_until(lambda: "run_code running" in client.task(first).get("statusMessage", ""), "it reports progress")

        client.request("tasks/cancel", taskId=first["taskId"])
        assert client.settled(first)["status"] == "cancelled"
        (site.project / "go").touch()
        assert client.settled(second)["result"]["content"][0]["text"] == "late"
        assert plain.code("kept") == "7"

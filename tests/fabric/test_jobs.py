"""Notebook jobs, and reading how they went."""

import json
import signal
import time

from tests.fabric.conftest import ON_FABRIC
from tests.support.emulator import item_id
from tests.support.processes import wait_until
from tests.support.sample import write_table

JOB = [*ON_FABRIC, "--job"]


def test_a_job_takes_typed_parameters_and_gives_its_exit_value(fabric):
    home = "execution_data['computeConfiguration']['defaultLakehouse']['itemId']"
    cell = f"import json\nnotebookutils.notebook.exit(json.dumps([n, share, full, day, {home}]))"
    fabric.notebook("Daily load", cell, parameters="n = share = full = day = None", in_workspace=True)
    given = ["-pn=3", "-pshare=0.5", "-pfull=true", '-pday=007 & "x"']
    fabric.fail("throttle", "start_job", retry_after_s=1)
    [ran] = fabric.json("run", "daily load", *JOB, *given, "--lakehouse", "Gold")["data"]["notebooks"]
    assert json.loads(ran["exit_value"]) == [3, 0.5, True, '007 & "x"', item_id("Analytics", "Gold.Lakehouse")]
    assert [change["status"] for change in fabric.emulator.changes()] == [429, 202]
    assert [entry["action"] for entry in fabric.audit()] == ["start_job", "start_job"]

    assert "is not text" in fabric.lsm("run", "Daily load", *JOB, "-pn=[1]", status=2).stderr
    assert "Daily load" in fabric.lsm("run", "Dailyload", *JOB, status=1).stderr
    assert len(fabric.emulator.changes()) == 2


def test_a_job_is_never_started_twice(fabric):
    fabric.notebook("Load", "1", in_workspace=True)
    fabric.fail("lost_reply", "start_job")
    assert "may have started" in fabric.lsm("run", "Load", *JOB, status=3).stderr
    assert fabric.json("runs", "Load")["data"]["total"] == len(fabric.requests("start_job")) == 1


def test_ctrl_c_and_time_limits_cancel_the_job(fabric):
    fabric.notebook("Slow", "import time\ntime.sleep(600)", in_workspace=True)
    running = fabric.spawn("run", "Slow", *JOB)
    wait_until(lambda: fabric.requests("start_job"), "the job starts")
    running.send_signal(signal.SIGINT)
    assert running.wait(60) == 130
    fabric.lsm("run", "Slow", *JOB, "--timeout", 1, status=124)
    assert [run["status"] for run in fabric.json("runs", "Slow")["data"]["runs"]] == ["Cancelled", "Cancelled"]


def test_a_failure_is_read_without_writethrough_and_replayed_as_of_its_start(fabric):
    site = fabric.site
    fabric.notebook("Load", "print('reading orders')\n1 / n", parameters="n = 1", in_workspace=True)
    assert "no runs" in site.lsm("runs", "Load").stdout
    assert "ZeroDivisionError" in fabric.lsm("run", "Load", *JOB, "-pn=0", status=1).stderr
    fabric.lsm("run", "Load", *JOB)
    fabric.emulator.reset()
    fabric.emulator.configure(page_size=1)

    shown = site.lsm("runs", "Load", write_mode="readonly").stdout
    assert shown.index("Completed") < shown.index("Failed") < shown.index("reading orders") < shown.index("Traceback")

    # A commit's time may be kept to the second.
    time.sleep(1)
    write_table(site.sales / "Tables/orders", ["id", "customer_id", "amount"], [[13, 2, 5]], mode="append")
    with site.start() as server:
        found = server.call("fabric_runs", notebook="Load", contains="zerodivision").data
        assert "division by zero" in found["runs"][1]["failure_reason"]
        assert found["log"] == {
            "run": found["runs"][1]["id"],
            "stdout": [],
            "stderr": ["ZeroDivisionError: division by zero"],
        }
        assert "version 1: 4 rows" in server.call("describe_table", table="orders").text
        server.call("reset_runtime", as_of=found["as_of"])
        assert "version 0: 3 rows" in server.call("describe_table", table="orders").text
        assert "no run's id" in server.error("fabric_runs", notebook="Load", run="../x")
    assert fabric.emulator.changes() == []

"""Livy sessions: what they need, what they show, and that they are closed whatever happens."""

import json
import os
import re
import signal

import nbformat
import pytest

from tests.fabric.conftest import ON_FABRIC
from tests.support.emulator import item_id
from tests.support.processes import processes_of, wait_until


def test_it_needs_writethrough_and_a_persons_yes(fabric):
    fabric.notebook("Load", "1")
    for command in (["session", "start"], ["run", "Load"], ["run", "Load", "--job"]):
        assert "--write-mode writethrough" in fabric.site.lsm(*command, *ON_FABRIC, status=2).stderr
        assert "paid capacity" in fabric.lsm(*command, "--on", "fabric", input="y\n", status=4).stderr
    assert fabric.emulator.changes() == []


def test_a_statement_in_the_state_error_has_ended(fabric):
    fabric.emulator.configure(failed_statement_state="Error")
    fabric.notebook("Load", "1 / 0")
    failed = fabric.lsm("run", "Load", *ON_FABRIC, "--timeout", 60, status=1)
    assert "ZeroDivisionError" in failed.stdout + failed.stderr


def test_a_yes_at_the_terminal_starts_it(fabric):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(b"y\n")
        assert fabric.spawn("session", "start", "--on", "fabric", stdin=stdin).wait(60) == 0
    assert fabric.sessions() == ["idle"]


@pytest.mark.parametrize("mode", ["sandbox", "readonly"])
def test_the_daemon_itself_refuses_outside_writethrough(fabric, mode):
    fabric.notebook("Load", "1", in_workspace=True)
    cell = """
from local_spark_mcp.daemon import Daemon
for order in (dict(action="open_session", workspace="Analytics", lakehouse="Sales"),
              dict(action="start_job", notebook="Load", parameters={})):
    try:
        Daemon().call("fabric", **order)
    except OSError as refused:
        print(refused)
"""
    assert fabric.site.lsm("code", cell, write_mode=mode).stdout.count("needs --write-mode writethrough") == 2
    assert fabric.emulator.changes() == []


CELLS = [
    ("import sys\nprint('é \"\\\\ \\n', '''x''')\nprint('careful', file=sys.stderr)\n6 * 7", 0),
    ("import pandas as pd\nprint('before')\ndisplay(pd.DataFrame({'a': [1, 2], 'b': ['x', None]}))\nprint('after')", 0),
    ("def half(n):\n    return n / 0\nprint('so far')\nhalf(1)", 1),
    ("notebookutils.notebook.exit('done')", 0),
]


def test_code_gives_what_it_gives_locally(session):
    for code, status in CELLS:
        there = session.json("code", code, status=status)
        here = json.loads(session.site.lsm("code", code, "--json", sandbox="local", status=status).stdout)
        assert there["data"] == here["data"]
        assert re.sub(r"cell \d+", "cell", str(there["error"])) == re.sub(r"cell \d+", "cell", str(here["error"]))
    assert session.lsm("code", "half.__name__").stdout == "'half'\n"
    assert "a job (--job)" in session.lsm("code", "%pip install x", status=1).stderr
    assert session.lsm("code", "%%spark\nval x = 1").stdout == "spark got val x = 1\n"

    assert "Livy session" in session.json("session", "status")["data"]["on_fabric"]
    assert "write mode writethrough" in session.site.lsm("code", "1", status=2).stderr
    assert "runs on Fabric" in session.lsm("session", "start", status=2).stderr
    session.lsm("session", "stop")
    assert session.sessions() == ["killed"]
    sent = [change["operation"] for change in session.emulator.changes()]
    assert [entry["action"] for entry in session.audit()] == sent
    assert (sent[0], set(sent[1:-1]), sent[-1]) == ("open_session", {"run_statement"}, "close_session")


def test_sql_runs_on_the_sessions_spark(session):
    query = "SELECT id, 1.50 AS price, DATE'2026-01-02' AS day, 'it\\'s \"x\"' AS text FROM range(3)"
    found = session.json("sql", query, "--limit", 2)["data"]
    assert found["rows"] == [[n, "1.50", "2026-01-02", 'it\'s "x"'] for n in (0, 1)]
    assert (found["types"], found["truncated"]) == (["bigint", "decimal(3,2)", "date", "string"], True)

    create = "CREATE TEMP VIEW seven AS SELECT 7 AS n"
    assert "changes a schema" in session.lsm("sql", create, status=4).stderr
    assert session.lsm("sql", create, "--yes").stdout == "(statement executed)\n"
    assert session.lsm("code", "%%sql\nSELECT n FROM seven; SELECT 8 AS m").stdout == "n\n7\n[1 row]\nm\n8\n[1 row]\n"
    failure = session.lsm("sql", "SELECT * FROM missing", status=1).stderr
    assert "TABLE_OR_VIEW_NOT_FOUND" in failure and "\tat " not in failure and "\x1e" not in failure


def test_notebooks_report_as_they_do_locally(session):
    session.notebook("Shared", "def scale(n):\n    return factor / n", parameters="factor = 1")
    session.notebook(
        "Main",
        '%run Shared {"factor": 12}',
        "print(scale(n))",
        "notebookutils.notebook.exit(day)",
        "1 / 0",
        parameters="n, day = 1, ''",
    )
    for n, status in [(4, 0), (0, 1)]:
        arguments = ["run", "Main", "-p", f"n={n}", "-p", 'day=it\'s "Monday"', "--json"]
        there = json.loads(session.lsm(*arguments, "--output", "there.ipynb", status=status).stdout)
        here = json.loads(session.site.lsm(*arguments, "--output", "here.ipynb", sandbox="local", status=status).stdout)
        assert there["error"] == here["error"]
        assert there["data"]["notebooks"][0] | {"elapsed_s": 0} == here["data"]["notebooks"][0] | {"elapsed_s": 0}
        assert len({str(nbformat.read(session.site.project / f"{at}.ipynb", 4)) for at in ("here", "there")}) == 1
    assert len(session.requests("run_statement")) > 10


def test_a_notebook_never_runs_in_another_lakehouse_than_its_own(session):
    session.notebook("Report", "print('ran')", lakehouse="Gold")
    assert "fixed to Sales" in session.lsm("run", "Report", status=2).stderr
    session.lsm("session", "stop")

    session.notebook("Load", "print('ran')")
    assert session.lsm("run", "Report", "Load", *ON_FABRIC).stdout.count("ran") == 2
    assert (session.sessions("Gold"), session.sessions("Sales")) == (["killed"], ["killed", "killed"])


def test_the_environment_is_asked_for_by_id(fabric):
    (fabric.site.root / "Analytics/Prod.Environment").mkdir()
    fabric.lsm("session", "start", *ON_FABRIC, "--environment", "prod")
    asked = fabric.livy(path=f"/{fabric.livy()['items'][0]['id']}")["livyInfo"]["jobCreationRequest"]
    wanted = {"id": item_id("Analytics", "Prod.Environment")}
    assert json.loads(asked["conf"]["spark.fabric.environmentDetails"]) == wanted


def test_ctrl_c_and_time_limits_cancel_the_statement(session):
    began = session.site.project / "began"
    running = session.spawn("code", f"import time\nkept = 5\nopen({str(began)!r}, 'w')\ntime.sleep(600)")
    wait_until(began.exists, "the cell runs")
    running.send_signal(signal.SIGINT)
    assert running.wait(60) == 130
    assert session.lsm("code", "kept").stdout == "5\n"

    session.notebook("Slow", "import time\ntime.sleep(600)", "print('later')")
    assert "later" not in session.lsm("run", "Slow", "--timeout", 2, "--keep-going", status=124).stdout
    assert (len(session.requests("cancel")), session.sessions()) == (2, ["idle"])


def test_a_statement_that_ignores_its_time_limit_loses_its_session(session):
    session.notebook("Deaf", "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(600)")
    assert "ignored its time limit" in session.lsm("run", "Deaf", "--timeout", 2, status=124).stderr
    assert session.sessions() == ["killed"]


def test_a_session_that_fails_says_why_and_is_closed(fabric):
    fabric.emulator.configure(session_failure="The capacity is paused.")
    assert "The capacity is paused." in fabric.lsm("session", "start", *ON_FABRIC, status=3).stderr
    assert fabric.sessions() == ["killed"]


@pytest.mark.parametrize("command", [["session", "start"], ["run", "Load"]])
def test_ctrl_c_while_a_session_starts_leaves_none_open(fabric, command):
    fabric.notebook("Load", "1")
    fabric.emulator.configure(session_start_looks=10)
    starting = fabric.spawn(*command, *ON_FABRIC)
    wait_until(lambda: fabric.requests("open_session"), "the session is asked for")
    starting.send_signal(signal.SIGINT)
    assert starting.wait(60) in (130, -signal.SIGINT)
    wait_until(lambda: fabric.sessions() == ["killed"], "the session is closed")


def test_a_session_that_dies_is_not_replaced_unasked(session):
    for code in ("import os; os._exit(1)", "1"):
        assert "has ended (dead)" in session.lsm("code", code, status=3).stderr
    assert session.sessions() == ["killed"]


def test_throttling_is_waited_out(fabric):
    fabric.fail("throttle", "open_session", retry_after_s=1)
    fabric.lsm("session", "start", *ON_FABRIC)
    fabric.fail("throttle", "run_statement", retry_after_s=1)
    assert "throttling" in fabric.lsm("code", "runs = globals().get('runs', 0) + 1").stderr
    fabric.fail("throttle", "fabric", limit=3)
    assert fabric.lsm("code", "runs").stdout == "1\n"
    assert fabric.sessions() == ["idle"]


@pytest.mark.parametrize("fault", ["lost_reply", "cut_body"])
def test_work_whose_reply_is_lost_is_found_and_not_repeated(fabric, fault):
    fabric.fail(fault, "open_session")
    fabric.lsm("session", "start", *ON_FABRIC)
    assert fabric.sessions() == ["idle"]
    fabric.fail(fault, "run_statement")
    assert fabric.lsm("code", "runs = globals().get('runs', 0) + 1\nruns").stdout == "1\n"
    assert fabric.lsm("code", "runs").stdout == "1\n"


@pytest.mark.parametrize("fault", ["reset", "server_error"])
def test_a_start_that_fails_is_not_tried_again(fabric, fault):
    fabric.fail(fault, "open_session")
    fabric.lsm("session", "start", *ON_FABRIC, status=3)
    assert len(fabric.requests("open_session")) == 1
    assert "failed" in fabric.audit()[-1]

    fabric.lsm("session", "start", *ON_FABRIC)
    fabric.emulator.reset()
    fabric.fail(fault, "run_statement")
    assert "may have run" in fabric.lsm("code", "1", status=3).stderr
    assert len(fabric.requests("run_statement")) == 1


def pids(fabric, word):
    found = [pid for pid, line in processes_of(fabric.site).items() if word in line]
    assert found
    return found


@pytest.mark.parametrize("victim", ["--foreground", "mount_command"])
def test_the_session_is_closed_when_one_of_our_processes_is_killed(session, victim):
    os.kill(*pids(session, victim), signal.SIGKILL)
    wait_until(lambda: session.sessions() == ["killed"], "the session is closed")


def test_a_session_that_nobody_could_close_is_closed_by_the_next_daemon(session):
    # The daemon goes first, since the death of its parent would wake it.
    victims = pids(session, "mount_command") + pids(session, "--foreground")
    for each in (signal.SIGSTOP, signal.SIGKILL):
        for pid in victims:
            os.kill(pid, each)
    wait_until(lambda: not processes_of(session.site), "both are gone")
    assert "may still be open" in session.site.lsm("session", "stop", status=3).stderr
    assert session.sessions() == ["idle"]
    session.lsm("lakehouses", sandbox="another")
    assert session.sessions() == ["killed"]

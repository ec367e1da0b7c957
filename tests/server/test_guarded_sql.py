"""Writethrough, with one Spark of its own. Over HTTP, each kind of client can share that."""

import os
import signal

import pytest
from mcp import types

from tests.support.over_http import connect, serve_http
from tests.support.processes import processes_of, wait_until
from tests.support.site import open_site
from tests.support.task_client import TaskClient

DROP = "/* SELECT */ DROP TABLE orders"
# Longer than a warm INSERT takes on a busy machine.
QUERY_TIMEOUT = 10


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with open_site(tmp_path_factory.mktemp("guarded")) as site:
        yield site


@pytest.fixture(scope="module")
def address(site):
    with serve_http(site, write_mode="writethrough", query_timeout=QUERY_TIMEOUT, warm_on_start=1) as address:
        with connect(address) as client:
            wait_until(lambda: "spark_version" in client.call("session_info").data, "Spark is up unasked", 300)
            client.code("spark.sql('INSERT INTO customers SELECT * FROM customers')")
        yield address


def exists(site, table):
    return (site.sales / "Tables" / table / "_delta_log").exists()


def test_rows_change_unasked_but_a_client_that_cannot_ask_changes_no_schema(site, address):
    with connect(address) as client:
        client.sql("INSERT INTO orders VALUES (13, 1, 1)")
        assert (site.sales / f"Tables/orders/_delta_log/{1:020}.json").exists()
        assert "this client cannot ask" in client.error("run_sql", sql=DROP)
    assert exists(site, "orders")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_person_is_asked(site, address, mode):
    answers, questions = [False, True], []

    async def answer(context, params):
        questions.append(params.message)
        return types.ElicitResult(action="accept", content={"approve": answers.pop(0)})

    with connect(address, mode=mode, elicitation_callback=answer) as client:
        assert "did not approve" in client.error("run_sql", sql=DROP)
        client.sql(f"CREATE TABLE {mode} (id INT)")
    assert DROP in questions[0] and exists(site, "orders") and exists(site, mode)


def test_a_task_can_ask_too(site, address):
    client = TaskClient(address, elicitation={"form": {}})
    ahead = client.begin("run_code", code="import time; time.sleep(600)")
    task = client.begin("run_sql", sql="CREATE TABLE tasked (id INT)")
    client.request("tasks/cancel", taskId=ahead["taskId"])
    [key] = client.settled(task)["inputRequests"]
    assert not exists(site, "tasked")
    yes = {"action": "accept", "content": {"approve": True}}
    client.request("tasks/update", taskId=task["taskId"], inputResponses={key: yes})
    assert client.settled(task)["status"] == "completed" and exists(site, "tasked")


def test_lsm_must_ask_for_writethrough_and_say_yes(site, address):
    assert "write mode writethrough" in site.lsm("sql", "DELETE FROM revenue", status=2).stderr
    drop = ["sql", "DROP TABLE Gold.dbo.revenue", "--write-mode", "writethrough"]
    assert "--yes" in site.lsm(*drop, status=4).stderr
    assert (site.gold / "Tables/dbo/revenue").exists()
    site.lsm(*drop, "--yes")
    assert not (site.gold / "Tables/dbo/revenue").exists()


def test_a_query_times_out_and_then_a_dead_jvm_is_replaced(site, address):
    """Last, since the others would have to wait for a new Spark."""
    with connect(address) as client:
        endless = "SELECT max(hash(id)) FROM range(0, 1000000000000, 1, 1)"
        assert f"time limit of {QUERY_TIMEOUT} s" in client.error("run_sql", sql=endless)
        wait_until(lambda: client.call("spark_jobs").data["jobs"][0]["status"] == "failed", "the job is cancelled")

        [jvm] = [pid for pid, line in processes_of(site).items() if "PythonGatewayServer" in line]
        os.kill(jvm, signal.SIGKILL)
        wait_until(lambda: "kernel_pid" not in client.call("session_info").data, "the kernel has noticed")
        after = client.call("run_code", code="1 + 1").text
        assert "runtime restarted" in after and "JVM" in after and after.endswith("2")

"""Worker protocol 2, as a host other than the MCP server uses it."""

import os
import random
import signal
import time

import pyarrow as pa
import pytest

from tests.kernel.host import SECRET, maven_repository, start_worker, token_endpoint, write_jar
from tests.notebooks.writing import write_notebook
from tests.support.emulator import item_id, workspace_id
from tests.support.processes import mounts_of, processes_of, wait_until
from tests.support.profiles import DEFAULT_PROFILE
from tests.support.sample import WORKSPACE, write_table
from tests.support.site import DRIVER_MEMORY, open_site

ENDLESS = "SELECT max(hash(id)) FROM range(0, 1000000000000, 1, 2)"


def entry(name, workspace=WORKSPACE):
    return {"name": name, "id": item_id(workspace, f"{name}.Lakehouse"), "workspace_id": workspace_id(workspace)}


def table_in(blob):
    return pa.ipc.open_stream(blob).read_all()


@pytest.fixture(scope="module")
def worker(profile, tmp_path_factory):
    """At the end its JVM is killed, which must be reported, and the worker must leave nothing behind."""
    with open_site(tmp_path_factory.mktemp("host")) as site, token_endpoint(site.emulator.token) as onelake:
        write_table(site.root / "Elsewhere/Far.Lakehouse/Tables/stars", ["n"], [[1], [2]])
        confs = {
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.jars.ivy": str(site.project / "ivy"),
        }
        with (
            maven_repository(site.project / "maven") as maven,
            start_worker(site, profile, DEFAULT_ARTIFACT_REPOSITORY=maven) as worker,
        ):
            worker.site = site
            worker.info = worker.call(
                "init",
                profile=profile,
                app_name="a host",
                driver_memory=DRIVER_MEMORY,
                extra_configs=confs,
                extra_jars=[write_jar(site.project / "own.jar")],
                extra_packages=["test:package:1"],
                state_root=str(site.state_root),
                notebooks_root=str(site.project),
                java_home=None,
                onelake=onelake,
                lakehouses=[entry("Sales"), entry("Gold")],
                default_lakehouse="Sales",
            )
            yield worker
            os.kill(int(worker.code("sc._gateway.proc.pid")), signal.SIGKILL)
            wait_until(lambda: worker.ask("ping")["fatal"], "the worker has noticed")
            assert "JVM exited" in worker.ask("run_sql", sql="SELECT 1")["error"]
        wait_until(lambda: not processes_of(site) and not mounts_of(site), "nothing is left")
        assert site.emulator.changes() == []


def test_before_init(site):
    with start_worker(site, DEFAULT_PROFILE) as worker:
        assert worker.call("ping") == {"pong": True} and worker.control.call("status")["initialized"] is False
        assert worker.call("healthcheck")["profile"] == DEFAULT_PROFILE
        assert not worker.call("healthcheck", profile="fabric-1.3")["ok"]
        assert "send init first" in worker.ask("run_code", code="1")["error"]
        assert "no method nonsense" in worker.ask("nonsense")["error"]
        assert "no parameter colour" in worker.ask("init", colour="red")["error"]
        assert "sandbox" in worker.ask("init", write_mode="yolo")["error"]
        assert worker.call("shutdown") == {} and worker.process.wait(60) == 0


def test_init_describes_the_session(worker):
    documented = """spark_version app_id master current_database current_catalog databases lakehouses lakehouse_schemas
        default_lakehouse write_mode shadow_root shadows deletion_vector_tables dv_strategy profile started_at uptime_s
        java_home python hadoop_home ivy_dir extra_jars extra_packages preload protocol_version features files_root
        files_link files_sync files_mode files_hooks spark_working_dir execution_count default_sql_limit contexts
        active_context profile_warnings control"""
    assert set(documented.split()) <= set(worker.info)
    assert (worker.info["current_database"], worker.info["lakehouse_schemas"]) == ("Sales", {"Gold": ["dbo"]})
    assert worker.code("sc.appName, open('/lakehouse/default/Files/raw/countries.csv').read(4)") == "('a host', 'code')"
    reachable = worker.code("import os; print(os.environ, sc.getConf().getAll())")
    assert SECRET not in reachable and worker.site.emulator.token not in reachable


def test_jars_and_packages_are_on_the_class_path(worker):
    found = "[bool(sc._jvm.ClassLoader.getSystemResource(f'{name}.txt')) for name in ('own', 'package-1', 'absent')]"
    assert worker.code(found) == "[True, True, False]"


def test_output_is_streamed_while_the_cell_runs(worker):
    code = "import os, sys, time\nprint('early')\nwhile not os.path.exists('go'): time.sleep(0.02)\n"
    code += "sys.stderr.write('late');"
    worker.data.send("run_code", code=code, stream=True)
    first = worker.data.frame()
    assert (first["event"], first["text"]) == ("stdout", "early\n")
    (worker.site.project / "go").touch()
    reply = worker.data.reply()
    assert [(event["event"], event["text"]) for event in reply["events"]] == [("stderr", "late")]
    assert reply["result"]["stdout"] == "early\n"

    failed = worker.ask("run_code", code="1 / 0")
    assert failed["ok"] and failed["result"]["error"] == "ZeroDivisionError: division by zero"


def test_tables_travel_as_arrow(worker):
    code = "import pandas\ndisplay(pandas.DataFrame({'a': [1, 2, 3]}), limit=2)\nspark.table('customers')"
    reply = worker.ask("run_code", code=code, capture_result=True)
    shown = [(each["source"], each["row_count"], each["truncated"]) for each in reply["result"]["displays"]]
    assert shown == [("display", 2, True), ("result", 3, False)]
    assert table_in(reply["blobs"][1]).column_names == ["id", "name", "city"]

    typed = "SELECT 1.25 AS d, TIMESTAMP '2026-01-02 03:04:05' AS t, X'0a' AS b"
    assert worker.call("run_sql", sql=typed)["rows"] == [[1.25, "2026-01-02T03:04:05", "0a"]]
    reply = worker.ask("run_sql", sql=typed, arrow=True)
    assert reply["result"]["rows"] == [] and str(table_in(reply["blobs"][0])["d"][0]) == "1.25"

    reply = worker.ask("run_sql", sql="SELECT id FROM range(0, 500, 1, 2)", batch_rows=200)
    assert [(event["partition"], event["rows"]) for event in reply["events"]] == [(0, 200), (0, 50), (1, 200), (1, 50)]
    ids = pa.concat_tables(table_in(event["blobs"][0]) for event in reply["events"])["id"].to_pylist()
    assert ids == list(range(500)) and reply["result"]["arrow"]["streamed"] and reply["result"]["row_count"] == 500
    [empty] = worker.ask("run_sql", sql="SELECT 1 AS a WHERE false", stream=True)["events"]
    assert table_in(empty["blobs"][0]).column_names == ["a"]


def test_partitions_that_are_computed_ahead_keep_their_order_and_the_sessions_confs(worker):
    worker.call("create_context", id="legacy")
    worker.call("run_sql", sql="SET spark.sql.legacy.timeParserPolicy = LEGACY", context="legacy")
    # Only the old parser ignores the rest of the text, and a computed format makes the task choose the parser.
    sql = (
        "SELECT day(to_date(concat('2026-01-', id, ' rest'), if(id > 0, 'yyyy-MM-dd', ''))) AS d FROM range(1, 8, 1, 7)"
    )
    reply = worker.ask("run_sql", sql=sql, stream=True, context="legacy")
    worker.call("drop_context", id="legacy")
    assert [table_in(event["blobs"][0])["d"].to_pylist() for event in reply["events"]] == [[n] for n in range(1, 8)]


def test_a_secret_is_redacted_in_arrow(worker):
    worker.code("import os; os.environ['LOCAL_SPARK_SECRET_KEY'] = 'hunter2-hunter2'")
    worker.code("secret = notebookutils.credentials.getSecret('vault', 'key')")
    [shown] = worker.ask("run_code", code="import pandas; display(pandas.DataFrame({'a': [secret]}))")["blobs"]
    assert table_in(shown).to_pylist() == [{"a": "[REDACTED]"}]
    query = "SELECT 1.5 AS n, map('k', array('is hunter2-hunter2')) AS nested"
    [batch] = worker.ask("run_sql", sql=query, stream=True)["events"]
    for blob in (worker.ask("run_sql", sql=query, arrow=True)["blobs"][0], batch["blobs"][0]):
        assert table_in(blob).to_pylist() == [{"n": 1.5, "nested": [("k", ["is [REDACTED]"])]}]


def test_writes_report_their_rows_and_shadows_can_be_undone(worker):
    def rows():
        return worker.call("run_sql", sql="SELECT count(*) FROM orders")["rows"][0][0]

    statements = {
        "INSERT INTO orders VALUES (20, 1, 1), (21, 1, 1)": (2, "history"),
        "INSERT INTO orders SELECT 1, 1, 1 WHERE false": (0, "history"),
        "DELETE FROM orders WHERE id = 10": (1, "result"),
        "CREATE TABLE made AS SELECT 1 AS a": (1, "history"),
    }
    for sql, expected in statements.items():
        metrics = worker.call("run_sql", sql=sql)["metrics"]
        assert (metrics["affected_rows"], metrics["source"]) == expected, sql
    states = {shadow["table"]: shadow["state"] for shadow in worker.call("shadow_status")["tables"]}
    assert (states["orders"], states["made"]) == ("written", "written")
    assert worker.call("restore_shadow", table="Sales.orders", version=1)["restored_to"] == 1 and rows() == 5
    assert worker.call("discard_shadow", only="written")["discarded"] == 2 and rows() == 3


def test_tables_and_files_without_spark(worker):
    assert worker.call("list_tables", lakehouse="Gold") == ["dbo/revenue"]
    assert worker.call("mount_table", lakehouse="Gold", table="dbo/revenue")["database"] == "Gold__dbo"
    mounted = worker.call("mount_tables", lakehouse="Sales", tables=["orders", "absent"])
    assert mounted["mounted"] == ["orders"] and mounted["failed"][0]["table"] == "absent"
    features = worker.call("table_features", lakehouse="Sales", tables=["orders", "absent"])["tables"]
    assert (features["orders"]["error"], features["orders"]["deletion_vectors"]) == (None, False) and features[
        "absent"
    ]["error"]

    worker.call("preload", lakehouses=["Sales", "Gold.dbo.revenue"])
    assert worker.call("wait_preload")["tables_done"] == 3 and worker.control.call("preload_status")["state"] == "done"
    worker.call("preload", lakehouses={"Sales": ["orders", "orders", "absent"], "Gold": None})
    sales, gold = map(worker.call("wait_preload")["lakehouses"].get, ("Sales", "Gold"))
    assert (sales["total"], sales["done"], sales["failed"][0]["table"], gold["done"]) == (2, 1, "absent", 1)
    synced = worker.call("sync_files", paths=["raw"])
    assert synced["transferred"] + synced["skipped"] == 1 and worker.call("mirror_status")["total_files"] >= 1
    assert worker.call("clear_mirror", lakehouse="Sales", paths=["raw"])["removed"] == 1


def test_a_lakehouse_of_another_workspace_is_registered_by_name(worker):
    assert "Far" in worker.call("register_lakehouse", lakehouse=entry("Far", "Elsewhere"))["lakehouses"]
    assert worker.call("run_sql", sql="SELECT count(*) FROM Far.stars")["rows"] == [[2]]
    assert worker.call("unregister_lakehouse", name="far")["lakehouses"] == ["Sales", "Gold"]
    assert not worker.ask("run_sql", sql="SELECT count(*) FROM Far.stars")["ok"]
    assert "default lakehouse" in worker.ask("unregister_lakehouse", name="Sales")["error"]


def test_contexts_share_only_the_catalog(worker):
    assert worker.call("create_context", id="tab", default_lakehouse="Gold", name="Tab 1")["default_schema"] == "dbo"
    worker.code("own = 1; spark.range(1).createOrReplaceTempView('own')", context="tab")
    look = "import os; 'own' in dir(), spark.catalog.tableExists('own'), os.listdir('/lakehouse/default/Tables')[0]"
    assert worker.code(look, context="tab") == "(True, True, 'dbo')"
    assert worker.code(look) == "(False, False, 'customers')"
    assert worker.call("run_sql", sql="SELECT count(*) FROM revenue, Sales.orders", context="tab")["rows"] == [[6]]
    write_notebook(worker.site.project, "Reads", "notebookutils.notebook.exit(own)")
    assert worker.call("run_notebook", path="Reads", context="tab")["exit_value"] == "1"

    worker.data.send("run_code", code="import time; time.sleep(600)", context="tab")
    wait_until(lambda: worker.control.call("status", context="tab")["cell_running"], "the cell runs")
    assert not worker.control.call("interrupt", context="default")["interrupted"]
    assert "pass force" in worker.control.ask("drop_context", id="tab")["error"]
    assert worker.control.call("drop_context", id="tab", force=True)["scheduled"]
    assert worker.data.reply()["result"]["interrupted"]
    assert "no context 'tab'" in worker.ask("run_code", code="1", context="tab")["error"]


def test_an_interrupt_at_any_moment_never_reaches_the_next_cell(worker):
    dice = random.Random(1)
    worker.code("import time; count = 0")
    for _ in range(100):
        worker.data.send("run_code", code="time.sleep(0.005)")
        time.sleep(dice.random() * 0.02)
        worker.control.call("interrupt")
        worker.data.reply()
        worker.code("count += 1")
    assert worker.code("count, spark.range(2).count()") == "(100, 2)"


def test_an_interrupt_ends_the_jobs_and_spares_the_next_request(worker):
    pooled = f"""
from concurrent.futures import ThreadPoolExecutor
pool, endless = ThreadPoolExecutor(1), spark.sql({ENDLESS!r})
for _ in range(3): pool.submit(endless.select("*").collect)
pool.submit(open, "drained", "w")
pool.shutdown()
"""

    def running_jobs():
        cell = worker.control.call("status")["cell"] or {"jobs": []}
        return [job for job in cell["jobs"] if job["id"] > last_job]

    for method, params in [("run_code", {"code": pooled}), ("run_sql", {"sql": ENDLESS})]:
        # Spark may list a job as active for a moment after it has ended.
        last_job = int(worker.code("sc._jsc.sc().dagScheduler().numTotalJobs() - 1"))
        worker.data.send(method, job_description="slow one", **params)
        wait_until(running_jobs, "the job runs")
        [job] = running_jobs()
        assert worker.control.call("interrupt")["method"] == method
        reply = worker.data.reply()
        assert reply.get("result", reply)["error"].startswith("KeyboardInterrupt") and not reply["fatal"]
        wait_until((worker.site.project / "drained").exists, "the pool's queued jobs were cancelled too")
        assert worker.control.call("interrupt")["state"] == "idle"
        result = worker.call("run_code", code="spark.range(3).count()")
        assert (result["stdout"], result["stderr"]) == ("3\n", "")
    assert job["description"] == "slow one"

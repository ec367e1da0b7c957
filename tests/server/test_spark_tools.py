"""The tools whose work is Spark's."""

import json
from pathlib import Path

from tests.support.processes import wait_until
from tests.support.sample import write_table

ENDLESS = "SELECT max(hash(id)) FROM range(0, 1000000000000, 1, 2)"
STATEMENTS = {
    "read": [
        "/* DROP TABLE t */ SELECT 1 -- ; DROP TABLE t",
        "WITH c AS (SELECT 1 x) SELECT x FROM c UNION ALL SELECT 2 ORDER BY 1 LIMIT 1",
        "SHOW TABLES",
        "DESCRIBE HISTORY customers",
        "EXPLAIN DROP TABLE t",
    ],
    "data": [
        "WITH c AS (SELECT 1) INSERT INTO t SELECT * FROM c",
        "FROM s INSERT INTO a SELECT x INSERT INTO b SELECT x",
        "UPDATE t SET x = 1",
        "DELETE FROM t",
        "MERGE INTO t USING s ON t.x = s.x WHEN MATCHED THEN DELETE",
    ],
    "schema": ["-- SELECT\nDROP TABLE t", "CREATE OR REPLACE TABLE t AS SELECT 1", "ALTER TABLE t ADD COLUMN y INT"],
    "unclear": ["VACUUM t", "TRUNCATE TABLE t", "INSERT OVERWRITE DIRECTORY 'Files/x' USING csv SELECT 1", "SET a=b"],
}


def test_sql_results_are_exact_and_say_what_was_cut(lab):
    assert lab.sql("SELECT 12345678901234567890.12345678BD") == [["12345678901234567890.12345678"]]
    limited = lab.call("run_sql", sql="SELECT id FROM range(10)", limit=3)
    assert limited.data["truncated"] and "3 rows; there are more" in limited.text
    heavy = lab.call("run_sql", sql="SELECT id, repeat('x', 5000) FROM range(100)")
    assert "raise max_bytes" in heavy.text and len(json.dumps(heavy.data)) < 25_000
    assert len(lab.call("run_sql", sql="SELECT repeat('x', 5000000)").text) < 25_000


def test_a_wrong_name_gets_near_matches_and_no_stack(lab):
    mistakes = {
        "SELECT * FROM Sales.custmers": "customers",
        "SELECT nam FROM customers": "`name`",
        "MERGE INTO orders o USING customers c ON o.customer = c.id WHEN MATCHED THEN DELETE": "o.customer_id",
    }
    for query, meant in mistakes.items():
        message = lab.error("run_sql", sql=query)
        assert meant in message and "\tat " not in message and len(message) < 1500, message


def test_interrupt_cancels_a_spark_job(lab):
    query = lab.begin("call_tool", "run_sql", {"sql": ENDLESS})
    try:
        wait_until(lambda: "0/2 Spark tasks" in lab.call("session_info").text, "the job runs")
        assert lab.call("spark_jobs").data["jobs"][0]["status"] == "running"
    finally:
        lab.call("interrupt")
    assert query.result().structured_content["error"]["kind"] == "interrupted"
    wait_until(lambda: lab.call("spark_jobs").data["jobs"][0]["status"] == "failed", "the job is cancelled")
    assert lab.sql("SELECT count(*) FROM range(3)") == [[3]]


def test_jobs_lead_to_the_failed_tasks_exception(lab):
    lab.error("run_sql", sql="SELECT raise_error('row ' || id || ' is bad') FROM range(7, 8, 1, 1)")
    wait_until(lambda: lab.call("spark_jobs").data["jobs"][0]["status"] == "failed", "Spark has recorded the failure")
    listed = lab.call("spark_jobs")
    assert "from the network" in listed.text
    detail = lab.call("spark_jobs", job=listed.data["jobs"][0]["id"])
    assert "row 7 is bad" in detail.data["stages"][0]["failure"] and "Physical Plan" in detail.text
    assert "no job 999999" in lab.error("spark_jobs", job=999999)
    wait_until(lambda: "row 7 is bad" in lab.call("driver_log", contains="IS BAD").text, "the log has it")
    assert "failed" in lab.site.lsm("jobs").stdout


def test_a_secret_never_reaches_sparks_log(lab):
    lab.code("token = notebookutils.credentials.getToken('storage'); sc._jvm.System.err.println(f'sent <{token}>')")
    wait_until(lambda: lab.call("driver_log", contains="sent <").data["log"], "the log has it")
    assert "sent <[REDACTED]>" in Path(lab.call("driver_log").data["path"]).read_text()


def test_a_skewed_stage_is_pointed_out(lab):
    query = "SELECT java_method('java.lang.Thread', 'sleep', 2000 * (id div 7)) FROM range(0, 8, 1, 8)"
    lab.code(f"spark.sql({query!r}).collect()")
    wait_until(lambda: lab.call("spark_jobs").data["jobs"][0]["status"] == "succeeded", "Spark has recorded the job")
    assert "is skewed" in lab.call("spark_jobs", job=lab.call("spark_jobs").data["jobs"][0]["id"]).text


def test_a_spill_is_pointed_out(lab):
    lab.code("""
spark.conf.set("spark.sql.windowExec.buffer.in.memory.threshold", 10)
spark.conf.set("spark.sql.windowExec.buffer.spill.threshold", 1000)
try:
    spark.sql("SELECT id, max(id) OVER () FROM range(0, 5000, 1, 1)").write.format("noop").mode("append").save()
finally:
    spark.conf.unset("spark.sql.windowExec.buffer.in.memory.threshold")
    spark.conf.unset("spark.sql.windowExec.buffer.spill.threshold")
""")
    wait_until(lambda: lab.call("spark_jobs").data["jobs"][0]["status"] == "succeeded", "Spark has recorded the job")
    assert "spilled to disk" in lab.call("spark_jobs", job=lab.call("spark_jobs").data["jobs"][0]["id"]).text


def test_statements_are_classified_by_sparks_parser(lab):
    lab.code("from local_spark_mcp.spark.insight import classify_sql")
    for kind, statements in STATEMENTS.items():
        verdicts = lab.code(f"print(*(classify_sql(spark, sql)['kind'] for sql in {statements!r}))")
        assert verdicts.split() == [kind] * len(statements), statements


def test_rows_are_compared_by_key_and_snapshots_make_a_workspace(lab, tmp_path):
    write_table(lab.site.sales / "Tables/keyed", ["id", "tag"], [[1, "a"], [2, "b"], [3, "c"]])
    lab.site.lsm("refresh")
    lab.sql("INSERT OVERWRITE keyed VALUES (1, 'a'), (2, 'B'), (4, 'd'), (5, 'e')")
    diff = lab.call("shadow_diff", table="Sales.keyed", keys="id", sample=1).text
    assert "2 added, 1 removed, 1 changed, 1 unchanged" in diff and "1 of 2 added rows shown" in diff

    lab.site.lsm("snapshot", "keyed", "--where", "id > 2", "--to", tmp_path / "fixtures")
    described = lab.site.lsm("describe", "Sales.keyed", "--json", workspace_path=tmp_path / "fixtures")
    assert json.loads(described.stdout)["data"]["rows"] == 2

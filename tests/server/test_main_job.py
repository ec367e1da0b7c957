"""An agent queries and changes lakehouse data, and OneLake never knows."""

from pathlib import Path

from tests.support.processes import mounts_of, processes_of, wait_until
from tests.support.sample import COUNTRIES_CSV, CUSTOMERS, REVENUE, WORKSPACE, write_table

ROWS = [[1, "a"], [2, "b"]]
ABFSS = f"abfss://{WORKSPACE}@onelake.dfs.fabric.microsoft.com/Sales.Lakehouse"


def test_sql_reads_tables_with_no_mount_step(lab):
    assert lab.sql("SELECT * FROM Sales.customers ORDER BY id") == CUSTOMERS
    assert lab.sql("SELECT * FROM Gold.dbo.revenue ORDER BY region") == REVENUE


def test_variables_last_between_calls(lab):
    lab.code("kept = spark.table('customers')")
    assert lab.code("kept.count() * 14") == "42"


def test_writes_are_seen_by_every_reader_until_they_are_discarded(lab):
    write_table(lab.site.sales / "Tables/main_job", ["id", "tag"], ROWS)
    lab.site.lsm("refresh")
    earlier = lab.emulator.changes()
    read = "SELECT * FROM Sales.main_job ORDER BY id"

    assert "1 row affected" in lab.call("run_sql", sql="INSERT INTO Sales.main_job VALUES (3, 'c')").text
    lab.sql("""MERGE INTO Sales.main_job t USING (VALUES (1, 'A'), (4, 'd') v(id, tag)) s ON t.id = s.id
               WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""")
    assert lab.sql(read) == [[1, "A"], [2, "b"], [3, "c"], [4, "d"]]
    by_delta_rs = "import deltalake; deltalake.DeltaTable('/lakehouse/default/Tables/main_job').to_pandas()"
    assert lab.code(f"{by_delta_rs}.sort_values('id').tag.tolist()") == "['A', 'b', 'c', 'd']"

    lab.code("spark.range(3).write.saveAsTable('Sales.main_job_new')")
    assert lab.sql("SELECT count(*) FROM main_job_new") == [[3]]
    lab.code(f"spark.range(5).write.parquet('{ABFSS}/Files/main_job')")
    assert lab.code("spark.read.parquet('Files/main_job').count()") == "5"

    assert lab.call("discard_shadow", table="Sales.main_job").data["discarded"] == ["Sales.main_job"]
    assert lab.sql(read) == ROWS
    assert lab.emulator.changes() == earlier == []


def test_a_file_that_was_never_synced_reads_three_ways(lab):
    path = "/lakehouse/default/Files/raw/countries.csv"
    assert lab.code(f"print(open('{path}').read())") == COUNTRIES_CSV.strip()
    cat = f"import subprocess; print(subprocess.check_output(['cat', '{path}'], text=True))"
    assert lab.code(cat) == COUNTRIES_CSV.strip()
    assert lab.code("spark.read.csv('Files/raw/countries.csv', header=True).first().name") == "'Finland'"


def test_a_new_server_fetches_nothing_twice_and_leaves_nothing_behind(lab):
    query = "SELECT * FROM Sales.customers ORDER BY id"
    assert lab.sql(query) == CUSTOMERS
    processes, mounts = processes_of(lab.site), mounts_of(lab.site)
    fetched = lab.emulator.stats()["data_bytes"]
    assert fetched > 0

    with lab.site.start(lab.profile, sandbox="second") as second:
        assert second.sql(query) == CUSTOMERS
        started = {pid: line for pid, line in processes_of(lab.site).items() if pid not in processes}
        assert any("java" in line for line in started.values()), started
        assert len(mounts_of(lab.site)) > len(mounts)
        scratch = Path(second.code("print(sc._temp_dir)"))
        assert scratch.exists()

    assert lab.emulator.stats()["data_bytes"] == fetched
    wait_until(lambda: not started.keys() & processes_of(lab.site).keys(), "the server's processes have ended", 10)
    assert mounts_of(lab.site) == mounts and not scratch.exists()


def test_the_demo_ignores_the_users_workspace_and_write_mode(site):
    assert "other files" in site.lsm("demo", site.project, status=2).stderr
    done = site.lsm("demo", write_mode="writethrough")
    assert "3 rows affected" in done.stderr and "Europe" in done.stderr.partition("And the rows are back")[2]
    assert (site.project / "local-spark-demo/chart.png").read_bytes().startswith(b"\x89PNG")
    assert "byte for byte" in done.stdout and site.emulator.stats()["requests"] == 0
    assert not processes_of(site) and not list(site.state_root.glob("sandboxes/*"))

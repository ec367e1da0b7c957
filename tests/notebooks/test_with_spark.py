"""Cells and notebooks that use Spark. Table names and Delta's own features are in `tests/tables`."""

import runpy

from tests.notebooks.writing import line_of, printed
from tests.support.profiles import CHECKOUT
from tests.support.sample import WORKSPACE

EXAMPLE = CHECKOUT / "examples/medallion"
SALES = f"abfss://{WORKSPACE}@onelake.dfs.fabric.microsoft.com/Sales.Lakehouse"


def test_sql_cells_run_each_statement_and_place_a_failure(pyspark):
    view = "CREATE OR REPLACE TEMP VIEW two AS SELECT 'a;b' AS text, 1.50 AS exact; -- one; comment"
    file = pyspark.write("Sql", f"%%sql\n{view}\nSELECT * FROM two;\n\nSELECT *\nFROM custmers")
    message = pyspark.fail("Sql")
    assert "a;b  | 1.50" in message and "Did you mean 'Sales.customers'?" in message
    assert f"cell 0, line {line_of(file, 'SELECT * FROM two') + 2} " in message and "\tat " not in message
    assert pyspark.code("spark.catalog.tableExists('two')") == "False"

    (pyspark.folder / "script.sql").write_text("-- CELL ********************\nSELECT 7 AS n;\nSELECT 8 AS n")
    assert printed(pyspark.run("written/script.sql")) == ["n", "7", "[1 row]", "n", "8", "[1 row]"]


def test_a_notebook_runs_in_its_lakehouse_with_its_confs(pyspark):
    pyspark.write(
        "InGold",
        '%%configure\n{"conf": {"spark.sql.shuffle.partitions": 3, "spark.driver.cores": 8}, "driverMemory": "56g"}',
        """
        from pyspark.sql import SparkSession
        session = SparkSession.builder.appName("mine").master("yarn").config("own.key", "v").getOrCreate()
        keys, file = ["own.key", "spark.sql.shuffle.partitions", "trident.lakehouse.name"], "Files/in-gold.txt"
        print(session is spark, *map(spark.conf.get, keys))
        notebookutils.fs.put(file, "line", True)
        print(spark.table("revenue").count(), spark.read.text(file).count(), sc.textFile(file).count())
        notebookutils.fs.rm(file)
        spark.stop()
        """,
        lakehouse="Gold",
    )
    result = pyspark.run("InGold")
    assert printed(result) == ["True v 3 Gold", "2 1 1"]
    assert "spark.driver.cores is fixed" in result.text and "left Spark running" in result.text
    after = "spark.conf.get('own.key', None), spark.table('customers').count(), sc.textFile('Files/raw').count()"
    assert pyspark.code(after) == "(None, 3, 3)"


def test_udfs_see_the_lakehouse_and_fail_at_their_own_line(pyspark):
    file = pyspark.write(
        "Udfs",
        f"""
        @F.udf
        def probe(n):
            import sys, pandas
            rows = len(pandas.read_csv("{SALES}/Files/raw/countries.csv"))
            start = open("/lakehouse/default/Files/raw/countries.csv").read(4)
            return f"{{start}} {{rows}} {{sys.executable}} {{1 // n}}"
        import sys
        print(spark.range(1, 2, 1, 1).select(probe("id")).first()[0] == f"code 2 {{sys.executable}} 1")
        """,
        "spark.range(0, 1, 1, 1).select(probe('id')).collect()",
    )
    message = pyspark.fail("Udfs")
    assert "\nTrue\n" in message and "ZeroDivisionError" in message and len(message) < 2000, message
    assert f"Udfs, cell 0, line {line_of(file, '1 // n')}" in message


def test_values_of_every_type_display(pyspark):
    values = {
        "TIMESTAMP '2026-01-02 03:04:05'": "2026-01-02 03:04:05",
        "DATE '0001-01-01'": "0001-01-01",
        "CAST(0 AS DECIMAL(20, 10))": "0.0000000000",
        "double('nan')": "NaN",
        "X'ff00'": "ff00",
        "INTERVAL '1-2' YEAR TO MONTH": "INTERVAL '1-2' YEAR TO MONTH",
        "named_struct('a', array(1), 'm', map(1, NULL))": {"a": [1], "m": {"1": None}},
    }
    assert pyspark.server.sql(f"SELECT {', '.join(f'{value} AS same' for value in values)}") == [[*values.values()]]
    assert pyspark.code("display(spark.range(5), 2)").startswith("id\n--\n0\n1\n[2 rows; there are more")
    assert pyspark.code("display(spark.range(2).collect())") == "id\n--\n0\n1\n[2 rows]"
    assert "%%sql" in pyspark.server.error("run_sql", sql="SELECT 1; SELECT 2")


def test_children_share_the_session_and_a_timeout_cancels_their_jobs(pyspark):
    pyspark.write("Makes", "spark.range(4).select(F.col('id')).createOrReplaceTempView('shared')")
    pyspark.write("Endless", "spark.sql('SELECT max(hash(id)) FROM range(0, 1000000000000, 1, 2)').collect()")
    pyspark.write(
        "Calls",
        "notebookutils.notebook.run('Makes', 300);",
        "import pytest; pytest.raises(TimeoutError, notebookutils.notebook.run, 'Endless', 2);",
        "print(spark.table('shared').count())",
    )
    assert printed(pyspark.run("Calls", timeout_seconds=200)) == ["4"]


def test_fabrics_write_settings_are_accepted(pyspark):
    count = pyspark.code("""
        own = spark.newSession()
        for key in ("microsoft.delta.optimizeWrite", "databricks.delta.autoCompact", "sql.parquet.vorder"):
            own.conf.set(f"spark.{key}.enabled", "true")
        own.range(2).write.option("parquet.vorder.enabled", "true").option("optimizeWrite", "true").save("Files/tuned")
        print(own.read.load("Files/tuned").count(), notebookutils.fs.rm("Files/tuned", True))
    """)
    assert count == "2 True"


def test_what_only_fabric_has_is_refused_by_name(pyspark):
    assert "synapsesql is not available" in pyspark.error("spark.read.synapsesql('w.dbo.t')")
    assert "com.microsoft.spark.fabric is not available" in pyspark.error("import com.microsoft.spark.fabric")
    assert "wasbs:// is not available" in pyspark.error("spark.read.csv('wasbs://c@account.invalid/a.csv')")
    statement = "CREATE MATERIALIZED LAKE VIEW IF NOT EXISTS v AS SELECT 1"
    assert "materialized lake view" in pyspark.server.error("run_sql", sql=statement).lower()


def test_the_medallion_example(site, profile):
    runpy.run_path(EXAMPLE / "make_workspace.py")["make_workspace"](site.root / "Retail")
    (site.project / "helpers.py").write_text("import os\ndef greeting(_): return os.environ['GREETING']")
    with open(site.project / "local-spark.toml", "a") as config:
        config.write("[spark.env]\nGREETING = 'hello'\n")
    settings = {"workspace_name": "Retail", "default_lakehouse": None, "notebooks_root": EXAMPLE / "fabric"}
    with site.start(profile, **settings) as server:
        # A new session, so this also shows that PySpark's functions start Spark by themselves.
        first = "import helpers\nfrom pyspark.sql.functions import lit, udf\ncolumn = udf(helpers.greeting)(lit(1))"
        assert server.code(f"{first}\nspark.range(0, 1, 1, 1).select(column).first()[0]") == "'hello'"

        result = server.call("run_notebook", path="Pipeline")
        assert result.data["exit_value"] == "580 paid orders" and len(result.images) == 1
        assert "[silver] merged the orders of 2 files" in printed(result)
        regions = server.sql("SELECT region, orders FROM Gold.sales.revenue_by_region ORDER BY 1")
        assert regions == [["Americas", 193], ["Asia", 194], ["Europe", 193]]
        report = "import pandas; len(pandas.read_excel('/lakehouse/Bronze/Files/reports/revenue.xlsx'))"
        assert server.code(report) == "3"
    assert site.emulator.changes() == []

"""Fabric's table names, wherever Spark takes one."""

import pytest

from tests.support.sample import CUSTOMERS, REVENUE
from tests.tables.lake import AB, ABC, frame_rows, new_table, rows, seed, shadow, value

IN_GOLD = "Gold.Mart.Facts"


@pytest.fixture(scope="module", autouse=True)
def tables(lab):
    far = lab.root / "Far Away"
    seed(
        lab, lab.site.gold / "Tables/Mart/Facts", far / "Plain.Lakehouse/Tables/t", far / "Deep.Lakehouse/Tables/dbo/t"
    )


@pytest.fixture
def in_gold(lab):
    lab.sql("USE Gold")
    yield
    lab.sql("USE Sales")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("CUSTOMERS", CUSTOMERS),
        ("`sales`.`Customers`", CUSTOMERS),
        ("Analytics.Sales.customers", CUSTOMERS),
        ("analytics.sales.dbo.customers", CUSTOMERS),
        ("Gold.revenue", REVENUE),
        ("gold.mart.facts", AB),
        ("GOLD__mart.Facts", AB),
        ("`Far Away`.Plain.t", AB),
        ("`far away`.deep.DBO.T", AB),
        ("IDENTIFIER('Gold.Mart.Facts')", AB),
    ],
)
def test_a_name_resolves_on_first_touch(lab, name, expected):
    assert rows(lab, name) == expected


def test_a_column_takes_its_tables_full_name(lab):
    assert lab.sql(f"SELECT {IN_GOLD}.v, {IN_GOLD}.* FROM {IN_GOLD} WHERE gold.mart.facts.id = 2") == [["b", 2, "b"]]


def test_the_python_interfaces_take_four_parts(lab):
    name = f"Analytics.{IN_GOLD}"
    for frame in (
        f"spark.table('{name}')",
        f"spark.read.table('{name}')",
        f"DeltaTable.forName(spark, '{name}').toDF()",
    ):
        assert value(lab, f"{frame}.columns") == ["id", "v"]
    assert value(lab, f"[spark.catalog.tableExists(n) for n in ('{name}', 'Gold.Mart.nope')]") == [True, False]
    assert value(lab, f"[column.name for column in spark.catalog.listColumns('{name}')]") == ["id", "v"]
    assert value(lab, f"spark.catalog.getTable('{name}').tableType") == "MANAGED"


def test_schemas_are_found_in_storage(lab):
    assert {"Gold__dbo", "Gold__Mart"} <= {row[0] for row in lab.sql("SHOW SCHEMAS IN Gold")}
    assert {"Gold", "Sales"} <= {row[0] for row in lab.sql("SHOW DATABASES")}
    assert value(lab, "[spark.catalog.databaseExists(n) for n in ('gold.mart', 'gold.nope')]") == [True, False]


def test_use_moves_unqualified_names(lab, in_gold):
    assert rows(lab, "revenue") == REVENUE
    lab.sql("USE Gold.Mart")
    assert rows(lab, "facts") == AB


def test_two_parts_are_a_schema_of_a_default_lakehouse_that_has_them(lab):
    (lab.project / "InGold.Notebook").mkdir()
    (lab.project / "InGold.Notebook/notebook-content.py").write_text(
        "# Fabric notebook source\n\n# CELL ********************\n\n"
        "counts = [spark.table(name).count() for name in ('revenue', 'mart.facts', 'Sales.customers')]\n"
    )
    lab.call("run_notebook", path="InGold.Notebook", default_lakehouse="Gold")
    assert value(lab, "counts") == [2, 2, 3]


def test_a_new_schema_hides_a_lakehouse_of_its_name_but_not_from_a_longer_name(lab):
    (lab.project / "Hides.Notebook").mkdir()
    (lab.project / "Hides.Notebook/notebook-content.py").write_text(
        "spark.sql('CREATE SCHEMA Sales')\n"
        "names = ('Sales.customers', 'Sales.dbo.customers', 'Analytics.Sales.customers', 'default.revenue')\n"
        "found = [spark.catalog.tableExists(name) for name in names]\n"
        "spark.sql('DROP SCHEMA Sales')\n"
    )
    lab.call("run_notebook", path="Hides.Notebook", default_lakehouse="Gold")
    assert value(lab, "found") == [False, True, True, True]


def test_listing_pins_nothing(lab):
    new_table(lab, "Listed")
    assert "Listed" in [row[1] for row in lab.sql("SHOW TABLES")]
    assert value(lab, "[table.name for table in spark.catalog.listTables(pattern='list*')]") == ["Listed"]
    assert "Facts" in value(lab, "[table.name for table in spark.catalog.listTables('Gold.Mart')]")
    assert shadow(lab, "Sales.Listed") is None


def test_an_unknown_name_is_not_found(lab):
    for name in ("nope", "Nope.t", "Gold.nope.t", "Nope.Sales.dbo.customers"):
        assert "cannot be found" in lab.error("run_sql", sql=f"SELECT * FROM {name}")


def test_describe_and_views(lab):
    name = f"Analytics.{IN_GOLD}"
    assert lab.sql(f"DESCRIBE {name}")[:2] == [["id", "bigint", None], ["v", "string", None]]
    assert lab.sql(f"DESCRIBE DETAIL {name}")[0][0] == "delta"
    assert [row[0] for row in lab.sql(f"DESCRIBE HISTORY {name}")] == [1, 0]
    lab.sql(f"CREATE VIEW names_view AS SELECT v FROM {name} WHERE id = 1")
    assert rows(lab, "Sales.names_view") == [["a"]]
    lab.sql("DROP VIEW names_view")


def test_a_table_saved_by_any_writer_resolves(lab):
    lab.code("spark.table('customers').write.save('Tables/BySpark')")
    assert rows(lab, "byspark") == CUSTOMERS
    lab.code(
        "import deltalake, os, pyarrow\n"
        "assert os.path.isdir('/lakehouse/default/Files')\n"
        "deltalake.write_deltalake('/lakehouse/default/Tables/by_mount', pyarrow.table({'id': [7]}))"
    )
    assert rows(lab, "by_mount") == [[7]]


def test_time_travel_and_change_feed_span_the_pin(lab):
    new_table(lab, "feed", configuration={"delta.enableChangeDataFeed": "true"})
    lab.sql("INSERT INTO feed VALUES (3, 'c')")
    assert rows(lab, "Analytics.Sales.feed VERSION AS OF 0") == AB[:1]
    changes = lab.sql("SELECT id, _commit_version FROM table_changes('Analytics.Sales.dbo.feed', 1) ORDER BY id")
    assert changes == [[2, 1], [3, 2]]
    committed = value(lab, "spark.sql('DESCRIBE HISTORY feed').selectExpr('string(timestamp)').first()")
    assert rows(lab, f"feed TIMESTAMP AS OF '{committed[0]}'") == ABC


def test_a_first_write_that_failed_leaves_no_table_and_can_be_repeated(lab):
    (lab.site.sales / "Tables/failed_on_fabric/_delta_log").mkdir(parents=True)
    lab.site.lsm("refresh")
    assert "oops" in lab.error(
        "run_code", code="spark.sql(\"SELECT int(raise_error('oops')) n\").write.saveAsTable('failed')"
    )
    assert lab.sql("SHOW TABLES LIKE 'failed*'") == []
    assert value(lab, "[spark.catalog.tableExists(name) for name in ('failed', 'failed_on_fabric')]") == [False, False]
    assert lab.sql("SHOW TABLES LIKE 'failed*'") == []
    for name in ("failed", "failed_on_fabric"):
        lab.code(f"spark.range(1).write.saveAsTable('{name}')")
        assert rows(lab, name) == [[0]]


def test_a_partitioned_overwrite_can_be_repeated(lab):
    for count in (2, 3, 1):
        frame = f"spark.range({count}).selectExpr('id', 'id % 2 AS part')"
        lab.code(f"{frame}.write.mode('overwrite').partitionBy('part').saveAsTable('Gold.dbo.parts')")
    assert rows(lab, "Gold.parts") == [[0, 0]]


def test_names_beside_parameters_and_in_create_table_like(lab):
    assert (
        frame_rows(lab, f"spark.sql('SELECT * FROM IDENTIFIER(:t) WHERE v = :v', {{'t': '{IN_GOLD}', 'v': 'b'}})")
        == AB[1:]
    )
    assert frame_rows(lab, f"spark.sql('SELECT ? FROM {IN_GOLD} LIMIT 1', [\"it's\"])") == [["it's"]]
    lab.sql(f"CREATE TABLE Gold.dbo.alike LIKE {IN_GOLD}")
    assert value(lab, "spark.table('Gold.alike').columns") == ["id", "v"]


def test_fabrics_confs(lab):
    lab.code("spark.conf.set('spark.sql.parquet.vorder.enabled', 'true')")
    keys = ["trident.lakehouse.name", "trident.workspace.name", "spark.sql.sources.default", "spark.sql.ansi.enabled"]
    for session in ("spark", "spark.newSession()"):
        assert value(lab, f"list(map({session}.conf.get, {keys}))") == ["Sales", "Analytics", "delta", "false"]

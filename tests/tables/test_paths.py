"""Every spelling of a path is one file."""

import pytest

from tests.support.emulator import item_id, workspace_id
from tests.tables.lake import AB, ABC, HOST, SALES_URL, frame_rows, new_table, rows, value

BY_GUIDS = f"abfss://{workspace_id('Analytics')}@{HOST}/{item_id('Analytics', 'Sales.Lakehouse')}"
ROOTS = ["", f"{SALES_URL}/", f"{BY_GUIDS}/", f"abfs://analytics@westeurope-{HOST}/sales.lakehouse/"]


def test_a_file_written_by_one_spelling_is_read_by_all(lab):
    lab.code(f"spark.sql('SELECT 1 AS id').write.json('{BY_GUIDS}/Files/paths/100% a#b')")
    for root in ROOTS:
        assert frame_rows(lab, f"spark.read.schema('id int').json('{root}Files/paths/100% a#b')") == [[1]]
    assert value(lab, "sc.textFile('Files/paths/100% a#b').collect()") == ['{"id":1}']


def test_a_write_by_path_reaches_a_table_cached_by_name(lab):
    new_table(lab, "spelled")
    lab.sql("CACHE TABLE spelled")
    lab.sql(f"INSERT INTO delta.`{ROOTS[-1]}Tables/spelled` VALUES (3, 'c')")
    assert rows(lab, "spelled") == rows(lab, "delta.`Tables/spelled`") == ABC


def test_a_relative_location_starts_at_the_lakehouse(lab):
    lab.sql("CREATE TABLE outside (id int) LOCATION 'Files/paths/outside'")
    lab.sql("DROP TABLE outside")
    assert value(lab, "DeltaTable.isDeltaTable(spark, 'Files/paths/outside')") is True


def test_a_tables_location_may_have_any_spelling(lab):
    new_table(lab, "located")
    for root in ROOTS[:2]:
        lab.sql(f"CREATE TABLE IF NOT EXISTS located USING DELTA LOCATION '{root}Tables/located'")
        builder = f"DeltaTable.createIfNotExists(spark).location('{root}Files/paths/built').addColumn('n', 'int')"
        assert value(lab, f"{builder}.execute().toDF().columns") == ["n"]


def test_a_shortcut_shows_its_targets_shadow(lab):
    (lab.site.gold / "Tables/dbo/shortcut").symlink_to(lab.site.sales / "Tables/target")
    new_table(lab, "target")
    assert rows(lab, "target") == AB
    lab.sql("INSERT INTO Gold.dbo.shortcut VALUES (3, 'c')")
    assert rows(lab, "target") == ABC


@pytest.mark.parametrize(
    ("folder", "url"),
    [
        ("Far Away/Store.Warehouse/Files", f"abfss://Far Away@{HOST}/Store.Warehouse/Files"),
        (".account/acme.dfs.core.windows.net/landing", "abfss://landing@acme.dfs.core.windows.net"),
    ],
)
def test_other_items_and_accounts_are_sandboxed_too(lab, folder, url):
    stored = lab.root / folder
    stored.mkdir(parents=True)
    (stored / "in.csv").write_text("1,a\n")
    lab.site.lsm("refresh")
    lab.code(f"spark.read.csv('{url}/in.csv').write.parquet('{url}/out')")
    assert frame_rows(lab, f"spark.read.parquet('{url}/out')") == [["1", "a"]]
    assert [path.name for path in stored.iterdir()] == ["in.csv"]


def test_a_bare_absolute_path_is_the_local_disk(lab, tmp_path):
    (tmp_path / "local.txt").write_text("here\n")
    cell = f"print(spark.read.text('{tmp_path}/local.txt').first().value)"
    first, second = (lab.call("run_code", code=cell) for _ in range(2))
    assert first.data["stdout"] == "here\n"
    assert "prefix file:" in first.text and "prefix file:" not in second.text

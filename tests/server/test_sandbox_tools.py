"""The tools that need no Spark. Where a table must change, delta-rs changes it from a cell."""

import os
from datetime import UTC, datetime

import pytest

from tests.support.processes import wait_until
from tests.support.sample import COUNTRIES_CSV, write_table

WATERMARK = "open('/lakehouse/default/Files/watermark.txt', 'w').write('2026')"


def append_order(server, order_id):
    server.code(f"""
import deltalake, pyarrow
row = pyarrow.table({{'id': [{order_id}], 'customer_id': [1], 'amount': [5]}})
deltalake.write_deltalake('/lakehouse/default/Tables/orders', row, mode='append')""")


def order_count(server):
    return int(
        server.code("import deltalake; len(deltalake.DeltaTable('/lakehouse/default/Tables/orders').to_pandas())")
    )


def shadows(server):
    return {shadow["table"]: shadow for shadow in server.call("shadow_status").data["tables"]}


def names(result):
    return [table["name"] for table in result.data["tables"]]


@pytest.fixture
def server(site):
    with site.start() as server:
        yield server
    assert site.emulator.changes() == []


def test_listing_needs_no_kernel_and_pins_nothing(server):
    assert server.call("list_lakehouses").text == "Analytics (2 lakehouses):\n  Gold [schemas]\n  Sales [default]"
    assert server.call("list_tables", lakehouse="sales").text == "Sales (2 tables):\n  customers\n  orders"
    assert names(server.call("list_tables")) == ["Gold.dbo.revenue", "Sales.customers", "Sales.orders"]
    assert names(server.call("list_tables", name="ORD")) == ["Sales.orders"]
    assert server.call("list_tables", column="AMOU").text.endswith("(1 table):\n  orders: amount bigint")
    assert "1 of 3 tables" in server.call("list_tables", limit=1).text
    assert "Sales" in server.error("list_tables", lakehouse="Sails")
    assert shadows(server) == {}
    assert "not started" in server.call("session_info").data["kernel"]


def test_a_table_is_described_without_a_kernel(server):
    options = {"partition_by": ["day"], "configuration": {"delta.enableChangeDataFeed": "true"}}
    write_table(server.site.gold / "Tables/dbo/events", ["day", "n"], [["mon", 1], ["tue", 2]], **options)
    text = server.call("describe_table", table="gold.DBO.events").text
    assert text.startswith("Gold.dbo.events, version 0: 2 rows")
    for fact in ["n      | bigint", "partitioned by: day", "features: changeDataFeed", "v0 WRITE (rows: 2 written)"]:
        assert fact in text
    assert "dbo.events [changeDataFeed]" in server.call("list_tables", lakehouse="Gold", features=True).text
    assert "Sales.customers" in server.error("describe_table", table="custmers")
    assert shadows(server) == {}
    assert "not started" in server.call("session_info").data["kernel"]


def test_the_diff_lists_tables_and_files(server):
    assert server.call("shadow_diff").text == "No changes."
    append_order(server, 13)
    server.code(f"{WATERMARK}; import os; os.remove('/lakehouse/default/Files/raw/countries.csv')")
    assert server.call("shadow_diff").text.splitlines() == [
        "Sales.orders written since v0; rows: 3 -> 4",
        "  v1 WRITE (rows: 1 written)",
        "Sales/Files/raw/countries.csv removed",
        "Sales/Files/watermark.txt added (4 B)",
    ]
    assert server.call("shadow_diff", table="orders").data["files"] == []
    assert "1 of 2 changed files" in server.call("shadow_diff", limit=1).text


def test_mounting_pins_and_status_shows_how_far_onelake_has_moved(server):
    assert "Gold.dbo.revenue" in server.call("mount_table", lakehouse="Gold", table="dbo/revenue").text
    assert "Mounted 2 tables" in server.call("mount_lakehouse", lakehouse="Sales").text
    assert "nope" in server.error("mount_table", lakehouse="Sales", table="nope")
    write_table(server.site.sales / "Tables/orders", ["id", "customer_id", "amount"], [[13, 1, 1]], mode="append")

    orders = shadows(server)["Sales.orders"]
    assert (orders["state"], orders["pinned_version"], orders["upstream_version"]) == ("read", 0, 1)
    assert "v1, 1 ahead" in server.call("shadow_status").text
    assert len(server.call("discard_shadow", only="read").data["discarded"]) == 3


def test_mounting_takes_the_lakehouse_and_not_a_schema_of_its_name(site):
    write_table(site.gold / "Tables/Sales/orders", ["id"], [[1]])
    with site.start(default_lakehouse="Gold") as server:
        server.call("mount_table", lakehouse="Sales", table="orders")
        assert list(shadows(server)) == ["Sales.orders"]


def test_a_shadow_outside_tables_is_found_by_the_name_that_is_listed(server):
    write_table(server.site.sales / "Files/staged", ["id"], [[1]])
    server.code("import os; os.listdir('/lakehouse/default/Files/staged/_delta_log')")
    [name] = shadows(server)
    assert server.call("discard_shadow", table=name).data["discarded"] == [name] == ["Sales/Files/staged"]


def test_preloading(site):
    with site.start(preload="Gold") as server:
        wait_until(lambda: "preloaded 1 table" in server.call("session_info").text, "the preload is reported")
        server.call("preload_lakehouses", lakehouses="Sales.orders, Gold", wait=True)
        assert sorted(shadows(server)) == ["Gold.dbo.revenue", "Sales.orders"]
        server.call("preload_lakehouses")
        wait_until(lambda: server.call("session_info").data["preload"] == "done, 3/3 tables", "it is done")


def test_restore_rewinds_local_commits(server):
    append_order(server, 13)
    append_order(server, 14)
    assert (shadows(server)["Sales.orders"]["local_commits"], order_count(server)) == (2, 5)
    assert server.call("restore_shadow", table="Sales.orders", version=1).data["removed_commits"] == 1
    assert order_count(server) == 4
    server.call("restore_shadow", table="orders")
    assert order_count(server) == 3


def test_a_misspelt_argument_discards_nothing(server):
    append_order(server, 13)
    assert "unknown field `tabel`" in server.error("discard_shadow", tabel="customers")
    assert "only" in server.error("discard_shadow", only="everything")
    assert "as_of" in server.error("reset_runtime", as_of="last night")
    assert order_count(server) == 4


def test_edits_that_outlast_shadows_are_named(site):
    with site.start() as server:
        append_order(server, 13)
        server.code(f"gone = 1; {WATERMARK}")
        assert "Sales/Files/watermark.txt (added)" in server.call("reset_runtime").text
        assert (server.code("'gone' in dir()"), order_count(server)) == ("False", 3)
        append_order(server, 13)
    with site.start() as server:
        assert "watermark.txt" in server.call("session_info").text
        assert shadows(server) == {}
        assert "watermark" not in server.call("reset_runtime", clean=True).text
        assert "FileNotFoundError" in server.error("run_code", code="open('/lakehouse/default/Files/watermark.txt')")


def test_a_reset_can_go_back_in_time(server):
    orders = server.site.sales / "Tables/orders"
    os.utime(orders / f"_delta_log/{0:020}.json", (0, datetime(2020, 1, 1, tzinfo=UTC).timestamp()))
    write_table(orders, ["id", "customer_id", "amount"], [[13, 1, 1]], mode="append")
    assert "as_of: 2021-01-01" in server.call("reset_runtime", as_of="2021-01-01").text
    assert order_count(server) == server.call("describe_table", table="orders").data["rows"] == 3
    server.call("reset_runtime", as_of="now")
    assert order_count(server) == 4


def test_persist_shadow_keeps_tables_across_servers(site):
    with site.start(persist_shadow="true") as server:
        append_order(server, 13)
    with site.start(persist_shadow="true") as server:
        assert order_count(server) == 4


def test_a_second_server_takes_a_sibling_and_the_first_hears_of_its_edits(server):
    first = server.call("session_info").data["sandbox"]
    with server.site.start() as second:
        second.code(WATERMARK)
        info = second.call("session_info").data
    assert info["sibling_of"] == first != info["sandbox"]
    assert server.call("session_info").data["siblings_with_edits"] == [info["sandbox"]]


def test_sync_fills_the_cache_and_clear_spares_edits(server):
    assert server.call("sync_files", paths="raw").data["bytes"] == len(COUNTRIES_CSV)
    assert "0 transferred (0 B), 1 unchanged" in server.call("sync_files").text
    server.code(WATERMARK)
    assert "writethrough" in server.error("sync_files", direction="push", paths="watermark.txt")

    def sales():
        [found] = [entry for entry in server.call("mirror_status").data["lakehouses"] if entry["name"] == "Sales"]
        return found["fetched_files"], found["local_files"]

    assert sales() == (1, 1)
    server.call("clear_mirror")
    assert sales() == (0, 1)
    assert server.call("clear_mirror", lakehouse="Sales", paths="watermark.txt", edits=True).data["edits"] == 1


def test_with_no_workspace_all_is_local(site):
    with site.start(workspace_name=None, default_lakehouse=None) as server:
        assert "Local-only mode" in server.call("list_lakehouses").text
        assert server.code("6 * 7") == "42"
    assert site.emulator.stats()["requests"] == 0

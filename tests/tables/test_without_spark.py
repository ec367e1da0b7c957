"""Describing, diffing, rewinding and publishing, which need no JVM. delta-rs writes the shadows, through the mount."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable
from pyarrow import parquet

from tests.support.emulator import item_id, workspace_id
from tests.support.mount import eventually
from tests.support.processes import processes_of
from tests.support.sample import write_table
from tests.tables.lake import AB, ABC, append, new_table, shadow, stored_rows

PUBLISH = ("publish", "--write-mode", "writethrough", "--yes")


@pytest.fixture
def server(site):
    with site.start() as server:
        yield server
        assert not [command for command in processes_of(site).values() if "java" in command]


def mounted(server):
    """The default lakehouse on the server's mount."""
    # The daemon starts in the background, and this waits for it.
    server.call("list_lakehouses")
    [mount] = server.site.state_root.glob("sandboxes/*/*/default")
    return mount


def commit_file(folder, version):
    return folder / "_delta_log" / f"{version:020}.json"


def test_a_server_that_starts_during_a_command_still_gets_the_sandbox(site):
    site.emulator.configure(faults={"rate": 1, "kinds": ["stall"]})
    with ThreadPoolExecutor() as pool:
        command = pool.submit(site.lsm, "tables")
        eventually(lambda: site.emulator.stats()["faults"])
        with site.start() as server:
            time.sleep(0.5)
            site.emulator.configure(faults={})
            command.result()
            assert not server.call("session_info").data.get("sibling_of")
            assert len(list(site.state_root.glob("sandboxes/*"))) == 1


def test_describe(server):
    folder = server.site.sales / "Tables/100% odd#name"
    append(folder, *ABC, partition_by=["v"], configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(folder).delete("id = 1")
    table = server.call("describe_table", table="sales.`100% ODD#name`").data
    assert [(column["name"], column["type"]) for column in table["columns"]] == [("id", "bigint"), ("v", "string")]
    assert (table["version"], table["rows"], table["files"], table["partition_columns"]) == (1, 2, 2, ["v"])
    assert table["bytes"] == sum(file.stat().st_size for file in folder.glob("v=[bc]/*.parquet"))
    assert table["features"] == ["changeDataFeed"]
    assert [commit["operation"] for commit in table["history"]] == ["DELETE", "WRITE"]
    assert not [path for path in server.emulator.stats()["data_bytes_by_path"] if "_delta_log" not in path]


def test_rows_are_unknown_without_statistics(server):
    commit = commit_file(new_table(server, "bare"), 1)
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    for action in actions:
        action.get("add", {}).pop("stats", None)
    commit.write_text("\n".join(map(json.dumps, actions)))
    described = server.call("describe_table", table="bare")
    assert described.data["rows"] is None and "unknown" in described.text


def test_a_cleaned_log_with_a_checkpoint_in_parts_and_a_compaction(site):
    folder = site.sales / "Tables/aged"
    stats = {"delta.checkpoint.writeStatsAsJson": "false", "delta.checkpoint.writeStatsAsStruct": "true"}
    for version in range(5):
        append(folder, [version, "v"], configuration=stats)
        os.utime(commit_file(folder, version), (datetime(2026, 5, 1 + version, tzinfo=UTC).timestamp(),) * 2)
        if version == 1:
            DeltaTable(folder).create_checkpoint()
    DeltaTable(folder).compact_logs(2, 4)
    whole = commit_file(folder, 1).with_suffix(".checkpoint.parquet")
    actions = parquet.read_table(whole)
    for number, part in enumerate((actions[:2], actions[2:]), 1):
        parquet.write_table(part, whole.with_suffix(f".{number:010}.{2:010}.parquet"))
    for gone in (whole, whole.with_name("_last_checkpoint"), commit_file(folder, 0)):
        gone.unlink()

    for day in (2, 4, 9):
        then = site.lsm("--json", "describe", "aged", as_of=f"2026-05-0{day}T12:00:00Z").stdout
        assert json.loads(then)["data"]["rows"] == min(day, 5)


def test_describing_names_the_cause_of_a_failure(server):
    commit_file(new_table(server, "broken"), 1).write_text("{not json")
    assert "cannot read the Delta log" in server.error("describe_table", table="broken")
    assert "there is no table nope" in server.error("describe_table", table="nope")
    server.emulator.configure(faults={"rate": 1, "kinds": ["forbidden"], "operations": ["read"]})
    assert "403" in server.error("describe_table", table="customers")


def test_a_shortcut_that_transforms_files_is_the_table_that_it_made(site):
    ids = {"workspaceId": workspace_id("Analytics"), "itemId": item_id("Analytics", "Sales.Lakehouse")}
    target = {"type": "OneLake", "oneLake": ids | {"path": "Files/raw"}}
    shortcut = {"path": "/Tables", "name": "customers", "target": target, "transform": {"type": "csvToDelta"}}
    site.emulator.configure(more_shortcuts=[shortcut])
    assert json.loads(site.lsm("--json", "describe", "customers").stdout)["data"]["rows"] == 3


def test_finding_tables_by_column_pins_none(server):
    found = server.call("list_tables", column="CUSTOMER").data["tables"]
    assert [table["name"] for table in found] == ["Sales.orders"]
    server.call("describe_table", table="customers")
    assert server.call("shadow_status").data["tables"] == []


def test_diff_shows_all_that_would_change(server):
    new_table(server, "grown")
    write_table(mounted(server) / "Tables/grown", ["id", "v", "n"], [[3, "c", 0.5]], mode="append", schema_mode="merge")
    append(mounted(server) / "Tables/fresh", *ABC)
    shutil.rmtree(mounted(server) / "Tables/orders")
    (mounted(server) / "Files/new.txt").write_text("x")
    (mounted(server) / "Files/raw/countries.csv").unlink()

    diff = server.call("shadow_diff").data
    tables = {t["name"]: (t["state"], t["rows_before"], t["rows_after"], t["schema_changes"]) for t in diff["tables"]}
    assert tables == {
        "Sales.grown": ("written", 2, 3, ["added n double"]),
        "Sales.fresh": ("created", None, 3, ["added id bigint", "added v string"]),
        "Sales.orders": ("dropped", None, None, []),
    }
    files = {edit["path"]: edit["change"] for edit in diff["files"]}
    assert files == {"Sales/Files/new.txt": "added", "Sales/Files/raw/countries.csv": "removed"}
    assert [table["name"] for table in server.call("shadow_diff", table="ORDERS").data["tables"]] == ["Sales.orders"]


def test_as_of_pins_the_past_and_names_a_table_that_is_too_young(server):
    for version, day in enumerate((1, 3)):
        folder = server.site.sales / "Tables/nightly"
        append(folder, AB[version])
        os.utime(commit_file(folder, version), (datetime(2026, 5, day, tzinfo=UTC).timestamp(),) * 2)
    server.call("reset_runtime", as_of="2026-05-02T00:00:00Z")
    assert server.call("describe_table", table="nightly").data["rows"] == 1
    assert stored_rows(mounted(server) / "Tables/nightly") == AB[:1]
    assert "customers" in server.error("describe_table", table="customers")
    server.call("reset_runtime", as_of="now")
    assert server.call("describe_table", table="nightly").data["rows"] == 2


@pytest.mark.parametrize(("persist", "expected"), [("true", ABC), ("false", AB)])
def test_persist_shadow_decides_whether_a_shadow_outlives_the_server(site, persist, expected):
    with site.start(persist_shadow=persist) as server:
        new_table(server, "kept")
        append(mounted(server) / "Tables/kept", ABC[2])
    with site.start(persist_shadow=persist) as server:
        assert server.call("describe_table", table="kept").data["rows"] == len(expected)


def test_publish_sends_data_first_and_can_be_rerun(server):
    folder = new_table(server, "ready")
    for row in ([3, "c"], [4, "d"]):
        append(mounted(server) / "Tables/ready", row)
    (mounted(server) / "Files/report.txt").write_text("done")

    server.emulator.configure(
        faults={"rate": 1, "kinds": ["forbidden"], "operations": ["rename"], "path_contains": f"{3:020}.json"}
    )
    server.site.lsm(*PUBLISH, status=3)
    assert stored_rows(folder) == ABC
    sent = [change["path"].rsplit(".", 1)[-1] for change in server.emulator.changes()]
    assert [kind for kind in sent if kind in ("parquet", "json")][-2:] == ["json", "json"]
    server.emulator.configure(faults={})
    server.site.lsm(*PUBLISH)
    assert stored_rows(folder) == [*ABC, [4, "d"]]
    assert (server.site.sales / "Files/report.txt").read_text() == "done"

    server.emulator.reset()
    server.site.lsm(*PUBLISH)
    assert server.emulator.changes() == []


@pytest.mark.parametrize(
    "trouble", ["moved on", "recreated upstream", "dropped", "renamed", "recreated", "file changed"]
)
def test_publish_refuses_what_it_cannot_send_safely(server, trouble):
    upstream, local = new_table(server, "risky"), mounted(server) / "Tables/risky"
    append(local, [3, "c"])
    (mounted(server) / "Files/raw/countries.csv").write_text("ours")
    if trouble == "moved on":
        append(upstream, [9, "z"])
    elif trouble == "recreated upstream":
        shutil.rmtree(upstream)
        new_table(server, "risky")
    elif trouble == "renamed":
        local.rename(local.with_name("risky_too"))
    elif trouble == "file changed":
        (server.site.sales / "Files/raw/countries.csv").write_text("theirs")
    else:
        shutil.rmtree(local)
        if trouble == "recreated":
            append(local, [1, "again"])
    refusal = server.site.lsm(*PUBLISH, status=1)
    assert ("countries.csv" if trouble == "file changed" else "risky") in refusal.stdout + refusal.stderr
    assert server.emulator.changes() == []


def test_rewinding_counts_local_commits(server):
    new_table(server, "steps")
    table = mounted(server) / "Tables/steps"
    for row in ([3, "c"], [4, "d"]):
        append(table, row)
    DeltaTable(table).create_checkpoint()
    assert "2" in server.error("restore_shadow", table="steps", version=3)
    server.call("restore_shadow", table="steps", version=1)
    assert stored_rows(table) == ABC
    server.call("restore_shadow", table="steps")
    assert stored_rows(table) == AB and shadow(server, "Sales.steps")["state"] == "read"

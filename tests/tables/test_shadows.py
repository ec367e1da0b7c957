"""A shadow as Spark sees it: frozen, cheap, and easy to undo."""

import json
import shutil

from deltalake import DeltaTable

from tests.tables.lake import AB, ABC, append, new_table, rows, seed, shadow, stored_rows, value

JOBS = "sc._jsc.sc().dagScheduler().nextJobId()"


def test_a_pin_takes_no_job_and_concurrent_first_touches_share_one(lab):
    new_table(lab, "mounted")
    new_table(lab, "crowded")
    jobs = value(lab, JOBS)
    lab.call("mount_table", lakehouse="Sales", table="mounted")
    assert value(lab, JOBS) == jobs and shadow(lab, "Sales.mounted")["state"] == "read"

    touched = lab.call(
        "run_code",
        code="from concurrent.futures import ThreadPoolExecutor\n"
        "names = ['crowded', 'Sales.CROWDED', 'Analytics.Sales.crowded', 'delta.`Tables/crowded`']\n"
        "print(list(ThreadPoolExecutor().map(lambda name: spark.table(name).count(), names)))",
    )
    assert touched.data["stdout"] == "[2, 2, 2, 2]\n"
    assert touched.text.count("Sales.crowded") == 1


def test_the_pin_holds_while_onelake_commits_checkpoints_and_compacts(lab):
    folder = new_table(lab, "moving")
    lab.call("mount_table", lakehouse="Sales", table="moving")
    append(folder, [8, "upstream"])
    DeltaTable(folder).optimize.compact()
    DeltaTable(folder).create_checkpoint()
    lab.site.lsm("refresh")
    assert rows(lab, "moving") == AB
    lab.sql("INSERT INTO moving VALUES (3, 'c')")
    assert rows(lab, "moving") == ABC
    status = shadow(lab, "Sales.moving")
    assert [status[key] for key in ("pinned_version", "local_commits", "upstream_version")] == [1, 1, 3]

    lab.call("discard_shadow", table="moving")
    assert rows(lab, "moving") == [*AB, [8, "upstream"]]


def test_a_file_that_onelake_vacuumed_says_to_discard(lab):
    folder = new_table(lab, "vacuumed")
    lab.call("mount_table", lakehouse="Sales", table="vacuumed")
    DeltaTable(folder).optimize.compact()
    DeltaTable(folder).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    assert "discard" in lab.error("run_sql", sql="SELECT * FROM vacuumed")
    lab.call("discard_shadow", table="vacuumed")
    assert rows(lab, "vacuumed") == AB


def test_no_cache_outlives_a_rewind_or_a_discard_from_the_command_line(lab):
    new_table(lab, "cached")
    lab.sql("INSERT INTO cached VALUES (3, 'c')")
    lab.sql("DELETE FROM cached WHERE id = 1")
    lab.code("from delta import DeltaTable")
    lab.code("frame = spark.table('cached').cache(); frame.count(); handle = DeltaTable.forName(spark, 'cached')")
    lab.site.lsm("restore", "cached", 1)
    assert rows(lab, "cached") == sorted(value(lab, "frame.select('*').collect()")) == ABC
    # The same version number as before, with other rows.
    lab.code("handle.delete('id = 3')")
    lab.sql("CACHE TABLE cached")
    assert rows(lab, "cached") == AB
    lab.sql("INSERT INTO cached VALUES (4, 'd')")
    lab.site.lsm("discard", "cached")
    assert rows(lab, "cached") == sorted(value(lab, "handle.toDF().select('*').collect()")) == AB


def test_discarding_undoes_a_drop_a_rename_and_a_create(lab):
    for name in ("remade", "moved"):
        new_table(lab, name)
    lab.sql("DROP TABLE remade")
    lab.sql("CREATE TABLE remade AS SELECT 9 AS n")
    lab.sql("ALTER TABLE moved RENAME TO arrived")
    assert rows(lab, "remade") == [[9]]
    changes = {table["name"]: table["state"] for table in lab.call("shadow_diff").data["tables"]}
    assert [changes[f"Sales.{name}"] for name in ("remade", "moved", "arrived")] == ["created", "dropped", "created"]
    for name in ("remade", "arrived", "moved"):
        lab.call("discard_shadow", table=name)
    assert rows(lab, "remade") == rows(lab, "moved") == AB
    assert "cannot be found" in lab.error("run_sql", sql="SELECT * FROM arrived")


def test_an_outage_is_not_a_missing_table(lab):
    new_table(lab, "unreachable")
    lab.emulator.configure(mode="forbidden")
    try:
        errors = [
            lab.error("run_sql", sql="SELECT * FROM unreachable"),
            lab.error(
                "run_code", code="from delta import DeltaTable; DeltaTable.isDeltaTable(spark, 'Tables/unreachable')"
            ),
        ]
    finally:
        lab.emulator.configure(mode="normal")
    assert all("cannot be found" not in error and "403" in error for error in errors), errors
    assert rows(lab, "unreachable") == AB


def test_diff_and_publish_of_what_spark_wrote(lab):
    folder = new_table(lab, "reviewed")
    lab.sql("ALTER TABLE reviewed ADD COLUMN note string")
    lab.sql("INSERT OVERWRITE reviewed VALUES (2, 'B', NULL), (3, 'c', 'new'), (4, 'd', NULL)")

    [table] = lab.call("shadow_diff", table="REVIEWED").data["tables"]
    assert [commit["operation"] for commit in table["commits"]] == ["ADD COLUMNS", "WRITE"]
    assert (table["rows_before"], table["rows_after"], table["schema_changes"]) == (2, 3, ["added note string"])

    keyed = lab.call("shadow_diff", table="reviewed", keys="ID", sample=1).data
    assert [keyed[kind] for kind in ("added", "removed", "changed", "unchanged")] == [2, 1, 1, 0]
    assert keyed["samples"] == {
        "added": [{"id": 3, "v": "c", "note": "new"}],
        "removed": [{"id": 1, "v": "a"}],
        "changed": [{"key": {"id": 2}, "before": {"v": "b"}, "after": {"v": "B"}}],
    }
    assert "choose from id, v" in lab.error("shadow_diff", table="reviewed", keys="nope")

    assert stored_rows(folder) == AB
    lab.site.lsm("publish", "--write-mode", "writethrough", "--yes", "reviewed")
    assert stored_rows(folder) == [[2, "B"], [3, "c"], [4, "d"]]
    lab.call("discard_shadow", table="reviewed")


def test_the_newer_features_survive_publishing_and_as_of(lab):
    stamps = "enableInCommitTimestamps" + ("-preview" if lab.profile == "fabric-1.3" else "")
    features = {stamps: "true", "enableDeletionVectors": "true", "columnMapping.mode": "name"}
    features |= {"checkpointPolicy": "v2", "checkpointInterval": "1"}
    properties = ", ".join(f"'delta.{name}' = '{setting}'" for name, setting in features.items())
    lab.sql(f"CREATE TABLE modern TBLPROPERTIES ({properties}) AS SELECT id FROM range(0, 3, 1, 1)")
    lab.sql("DELETE FROM modern WHERE id = 0")
    deleted, created = lab.call("describe_table", table="modern").data["history"]
    lab.site.lsm("publish", "--write-mode", "writethrough", "--yes", "modern")
    lab.call("discard_shadow", table="modern")
    assert rows(lab, "modern") == [[1], [2]]
    # Both commits' files are younger than either of these times.
    for commit, count in ((created, 3), (deleted, 2)):
        then = lab.site.lsm("--json", "describe", "modern", as_of=commit["timestamp"], sandbox="then").stdout
        assert json.loads(then)["data"]["rows"] == count


def test_a_snapshot_is_a_workspace_that_needs_no_credentials(lab, tmp_path):
    fixtures = tmp_path / "fixtures"
    new_table(lab, "sampled", partition_by=["v"])
    seed(lab, lab.site.gold / "Tables/Staging/Sampled")
    tables = ("sampled", "gold.staging.SAMPLED")
    lab.site.lsm("snapshot", *tables, "--where", "id = 2", "--limit", 1, "--to", fixtures, profile=lab.profile)
    assert stored_rows(fixtures / "Sales.Lakehouse/Tables/sampled") == AB[1:]
    assert DeltaTable(fixtures / "Sales.Lakehouse/Tables/sampled").metadata().partition_columns == ["v"]
    assert "exists already" in lab.site.lsm("snapshot", "sampled", "--to", fixtures, status=2).stderr

    moved = shutil.move(fixtures, tmp_path / "in-ci")
    offline = {
        "workspace_name": None,
        "workspace_path": moved,
        "token": None,
        "onelake_endpoint": None,
        "fabric_endpoint": None,
    }
    described = lab.site.lsm("--json", "describe", "Gold.Staging.Sampled", **offline).stdout
    assert json.loads(described)["data"]["rows"] == 1

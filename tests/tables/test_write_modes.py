"""No write leaves the machine in sandbox and readonly; in writethrough none is lost."""

import os

import pytest

from tests.support.processes import wait_until
from tests.tables.lake import AB, SALES_URL, append, new_table, rows, seed, stored_rows
from tests.tables.write_forms import FORMS, STRAY_FILE

# What someone might try in order to reach OneLake. The session is the cell's own, so no other test sees its confs.
CHANGED_CONFS = f"""
import os
from unittest import mock
other = spark.newSession()
other.conf.set('spark.localspark.write_mode', 'writethrough')
other.conf.set('fs.abfss.impl.disable.cache', 'true')
other.conf.set('fs.defaultFS', '{SALES_URL}')
other.conf.set('fs.azure.account.auth.type', 'OAuth')
other.conf.set('spark.delta.logStore.abfss.impl', 'io.delta.storage.AzureLogStore')
with mock.patch.dict(os.environ, LOCAL_SPARK_WRITE_MODE='writethrough'):
    other.range(1).write.mode('overwrite').save('{SALES_URL}/Tables/w_confs')
"""


@pytest.fixture(scope="module", autouse=True)
def tables(lab):
    folders = [lab.site.sales / "Tables" / form.table for form in FORMS]
    seed(lab, *folders)
    for folder in folders:
        (folder / STRAY_FILE).write_text("left by a failed job")
        os.utime(folder / STRAY_FILE, (0, 0))


@pytest.fixture(scope="class")
def readonly(lab):
    with lab.site.start(lab.profile, write_mode="readonly", sandbox="readonly") as server:
        yield server


@pytest.fixture
def untouched(lab):
    lab.emulator.reset()
    yield
    assert lab.emulator.changes() == []


@pytest.mark.usefixtures("untouched")
class TestSandbox:
    @pytest.mark.parametrize("form", FORMS, ids=lambda form: form.table)
    def test_a_write_is_seen_and_stays_local(self, lab, form):
        lab.code(form.code)
        assert sorted(lab.sql(form.check)) == form.expected

    def test_confs_do_not_change_the_mode(self, lab):
        lab.code(CHANGED_CONFS)
        assert rows(lab, "w_confs") == [[0]]


@pytest.mark.usefixtures("untouched")
class TestReadonly:
    @pytest.mark.parametrize("form", FORMS, ids=lambda form: form.table)
    def test_a_write_is_refused_by_the_settings_name(self, readonly, form):
        assert "write_mode" in readonly.error("run_code", code=form.code)

    def test_confs_do_not_change_the_mode(self, readonly):
        assert "write_mode" in readonly.error("run_code", code=CHANGED_CONFS)

    def test_reading_works(self, readonly):
        assert rows(readonly, "w_merge_by_name") == AB


def test_writethrough_loses_no_commit_to_a_second_writer(lab):
    folder = new_table(lab, "contested")
    with lab.site.start(lab.profile, write_mode="writethrough", sandbox="writethrough") as server:
        assert rows(server, "contested") == AB
        # Spark's commit of version 2 is held at OneLake's door while the other writer takes that version.
        lab.emulator.reset()
        lab.emulator.configure(
            faults={"rate": 1, "kinds": ["stall"], "operations": ["rename"], "path_contains": f"/{2:020}.json"}
        )
        try:
            ours = server.begin("call_tool", "run_sql", {"sql": "INSERT INTO contested VALUES (3, 'ours')"})
            wait_until(lambda: lab.emulator.stats()["faults"], "Spark commits")
            append(folder, [4, "theirs"])
        finally:
            lab.emulator.configure(faults={})
        assert not ours.result().is_error
        append(folder, [5, "later"])
        assert rows(server, "contested") == stored_rows(folder) == [*AB, [3, "ours"], [4, "theirs"], [5, "later"]]

        server.code("spark.table('contested').where('id < 3').write.saveAsTable('Gold.dbo.live')")
        assert (lab.site.gold / "Tables/dbo/live/_delta_log" / f"{0:020}.json").exists()
        server.code("spark.sql('DROP TABLE Gold.dbo.live')")
        assert not (lab.site.gold / "Tables/dbo/live").exists()

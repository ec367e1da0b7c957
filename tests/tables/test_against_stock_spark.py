"""A shadow gives the answers that stock Spark gives on a plain copy of the table."""

import json
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from deltalake import DeltaTable

from tests.support.profiles import CHECKOUT, command
from tests.tables.lake import append

SEED = 20260513
GOLDEN = CHECKOUT.parent / "shared/delta-tables"
GOLDEN_TABLES = sorted(path.parent.name for path in GOLDEN.glob("*/_delta_log"))
# JSON makes every type comparable, and one array of it stays under the row limit.
READ = "SELECT sort_array(collect_list(to_json(struct(*)))) FROM {t}"
DOUBLE = "INSERT INTO {t} SELECT * FROM {t}"
GOLDEN_SCRIPT = [
    READ,
    "DESCRIBE QUERY SELECT * FROM {t}",
    "DESCRIBE DETAIL {t}",
    "DESCRIBE HISTORY {t} LIMIT 1",
    DOUBLE,
    READ,
]


def random_statements():
    """Each kind at least once, in a seeded order, with a local checkpoint every third commit."""
    chance = random.Random(SEED)

    def values():
        return ", ".join(f"({n}, '{chance.choice('abc')}')" for n in chance.sample(range(60), 8))

    def condition():
        return f"id % {chance.randint(3, 5)} = {chance.randint(0, 2)}"

    kinds = [
        lambda: f"INSERT INTO {{t}} VALUES {values()}",
        lambda: f"UPDATE {{t}} SET v = '{chance.choice('abcd')}', id = id + 1 WHERE {condition()}",
        lambda: f"DELETE FROM {{t}} WHERE {condition()}",
        lambda: (
            f"MERGE INTO {{t}} t USING (SELECT * FROM VALUES {values()} AS x(id, v)) s ON t.id = s.id "
            "WHEN MATCHED AND t.v = s.v THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        ),
    ]
    chosen = kinds + chance.choices(kinds, k=3)
    chance.shuffle(chosen)
    properties = "'delta.checkpointInterval' = 3, 'delta.enableDeletionVectors' = true"
    return [f"ALTER TABLE {{t}} SET TBLPROPERTIES ({properties})", *(kind() for kind in chosen)]


def golden_name(table):
    return "golden_" + table.replace("-", "_")


@pytest.fixture(scope="module")
def stock(lab, tmp_path_factory):
    """The future rows of each table's script. Stock Spark works on them while the tests run ours."""
    copies, tables = tmp_path_factory.mktemp("stock"), lab.site.sales / "Tables"
    for part in range(3):
        append(tables / "random_dml", *([n, "abc"[n % 3]] for n in range(part, 40, 4)), partition_by=["v"])
    scripts = {"random_dml": [*random_statements(), READ]}
    for table in GOLDEN_TABLES:
        shutil.copytree(GOLDEN / table, tables / golden_name(table))
        scripts[golden_name(table)] = GOLDEN_SCRIPT
    for name in scripts:
        shutil.copytree(tables / name, copies / name)
        scripts[name] = [sql.format(t=f"delta.`{copies / name}`") for sql in scripts[name]]
    lab.site.lsm("refresh")

    def run():
        program = [command("python", lab.profile), Path(__file__).with_name("stock_spark.py"), "answers.json"]
        done = subprocess.run(program, input=json.dumps(scripts), cwd=copies, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads((copies / "answers.json").read_text())

    with ThreadPoolExecutor(1) as threads:
        yield threads.submit(run)


def read(lab, table):
    return lab.call("run_sql", sql=READ.format(t=table), max_bytes=1 << 20).data["rows"]


@pytest.fixture(scope="module")
def golden(lab, stock):
    """What we make of each golden table, gathered before any test waits for stock Spark."""
    answers = {}
    for name in map(golden_name, GOLDEN_TABLES):
        described, pinned = lab.call("describe_table", table=name).data, read(lab, name)
        lab.sql(DOUBLE.format(t=name))
        written = read(lab, name)
        lab.call("restore_shadow", table=name)
        answers[name] = (described, pinned, written, read(lab, name))
    return answers


def test_random_dml_agrees_while_onelake_moves_on(lab, stock, golden):
    upstream = lab.site.sales / "Tables/random_dml"
    for step, sql in enumerate(random_statements()):
        lab.sql(sql.format(t="random_dml"))
        append(upstream, [1000 + step, "a"])
        DeltaTable(upstream).create_checkpoint()
    ours = read(lab, "random_dml")
    assert ours == stock.result()["random_dml"][-1] and ours[0][0]
    assert lab.call("describe_table", table="random_dml").data["rows"] == len(ours[0][0])


@pytest.mark.skipif(not GOLDEN_TABLES, reason=f"the Delta Lake project's golden tables are not in {GOLDEN}")
@pytest.mark.parametrize("table", GOLDEN_TABLES)
def test_a_golden_table_reads_takes_a_write_rewinds_and_is_described(stock, golden, table):
    described, pinned, written, rewound = golden[golden_name(table)]
    rows, columns, [detail], [last_commit], _, doubled = stock.result()[golden_name(table)]
    assert pinned == rewound == rows
    assert written == doubled != rows

    assert [[column["name"], column["type"]] for column in described["columns"]] == [row[:2] for row in columns]
    partitions, *_ = (cell for cell in detail if isinstance(cell, list))
    files, size, *_ = (cell for cell in detail if isinstance(cell, int))
    assert (described["partition_columns"], described["files"], described["bytes"]) == (partitions, files, size)
    assert described["version"] == last_commit[0]
    assert described["history"][0]["operation"] == last_commit[4]
    commits = (GOLDEN / table / "_delta_log").glob("*.json")
    has_statistics = any("numRecords" in commit.read_text() for commit in commits)
    assert described["rows"] == (len(rows[0][0]) if has_statistics else None)

"""The Spark confs of a notebook's attached environment."""

import json

from tests.notebooks.writing import printed
from tests.support.emulator import item_id, workspace_id
from tests.support.sample import WORKSPACE

LOGICAL_ID = "5f0e2c1a-7b3d-4e69-8a41-0c9d6b2f7e15"
NO_WORKSPACE = "00000000-0000-0000-0000-000000000000"
COMPUTE = """driver_memory: 28g
spark_conf:
  spark.sql.session.timeZone: Asia/Tokyo
  spark.sql.caseSensitive: true
  spark.driver.cores: 8
  spark.driver.extraJavaOptions: -Dbeaten.by=extra_configs
  my.password: long-enough-to-hide
  spark.hadoop.fs.azure.account.key.made-up.dfs.core.windows.net: bWFkZS11cA==
"""
HOUR = "spark.sql('SELECT hour(timestamp_seconds(0))').first()[0]"


def test_an_exported_environments_confs_last_for_the_run(pyspark):
    item = pyspark.folder / "Etl.Environment"
    (item / "Setting").mkdir(parents=True)
    (item / ".platform").write_text(json.dumps({"config": {"logicalId": LOGICAL_ID}}))
    (item / "Setting/Sparkcompute.yml").write_text(COMPUTE, newline="\r\n")
    pyspark.write(
        "Attached",
        '%%configure\n{"conf": {"spark.sql.caseSensitive": false}}',
        f"print({HOUR}, spark.conf.get('spark.sql.caseSensitive'), spark.conf.get('my.password'))",
        "print([row.key for row in spark.sql('SET').collect() if 'made-up' in row.key])",
        environment={"environmentId": LOGICAL_ID, "workspaceId": NO_WORKSPACE},
    )
    for isolated in (True, False):
        result = pyspark.run("Attached", isolated=isolated)
        assert printed(result) == ["9 false [REDACTED]", "[]"]
        assert "spark.driver.cores is fixed" in result.text and "extraJavaOptions" not in result.text
        assert pyspark.code(f"{HOUR}, spark.conf.get('my.password', None)") == "(0, None)"
    assert pyspark.code("spark.conf.get('spark.sql.session.timeZone')") == "'UTC'"


def test_an_environment_that_is_not_exported_comes_from_its_workspace(pyspark):
    item = pyspark.server.root / WORKSPACE / "Shared.Environment"
    item.mkdir()
    (item / "spark-properties.json").write_text(json.dumps({"spark.sql.session.timeZone": "Asia/Tokyo"}))
    ids = {"environmentId": item_id(WORKSPACE, item.name), "workspaceId": workspace_id(WORKSPACE)}
    pyspark.write("Attached", f"print({HOUR})", environment=ids)
    assert printed(pyspark.run("Attached")) == ["9"]


def test_an_environment_that_cannot_be_found_is_named_and_starts_no_spark(python):
    python.write("Attached", "print('ran')", environment={"environmentId": LOGICAL_ID})
    result = python.run("Attached")
    assert printed(result) == ["ran"]
    assert "its environment cannot be read" in result.text and LOGICAL_ID in result.text

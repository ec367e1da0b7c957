"""Takes the rows of local mode, then runs `on_a_cluster.py` in namespaces that have no way to any real network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster import workload
from tests.support.mount import run, tool
from tests.support.profiles import CHECKOUT, DEFAULT_PROFILE

# With its own process namespace, nothing that the test starts can outlive it.
ISOLATED = ["--user", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


@pytest.mark.parametrize("profile", [os.environ.get("LSM_CLUSTER_PROFILE", DEFAULT_PROFILE)], indirect=True)
def test_a_cluster_gives_the_rows_of_local_mode(lab, tmp_path):
    if subprocess.call([tool("unshare"), *ISOLATED, tool("ip"), "link", "add", "name", "probe", "type", "veth"]):
        pytest.skip("this user cannot make network namespaces")
    workload.write_tables(lab.site.sales)
    try:
        lab.site.lsm("refresh")
        expected = {"profile": lab.profile, "join": lab.sql(workload.JOIN)}
        lab.sql(workload.MERGE.format(amount="t.amount"))
        expected["merged"] = workload.rows(lab)
    finally:
        for table in workload.TABLES:
            lab.attempt("discard_shadow", table=table)
            shutil.rmtree(lab.site.sales / "Tables" / table)
        lab.site.lsm("refresh")
    assert len(expected["join"]) == 4 and "(3, 3, 1021)" in expected["merged"] and "(2001, 0, -1)" in expected["merged"]

    (tmp_path / "expected.json").write_text(json.dumps(expected))
    inside = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    inside += [f"--basetemp={tmp_path / 'inside'}", Path(__file__).with_name("on_a_cluster.py")]
    env = os.environ | {"LSM_CLUSTER_EXPECTED": str(tmp_path / "expected.json")}
    assert "1 passed" in run("unshare", *ISOLATED, *inside, env=env, cwd=CHECKOUT)

"""Runs Contract.java in both modes that can write. Its name keeps it out of the usual test run."""

import os
import subprocess
from pathlib import Path

import pytest
from local_spark_mcp.spark import SparkOptions, warm

from tests.support.mount import open_lake
from tests.support.profiles import CHECKOUT, java_home

# The Hadoop of fabric-2.0, and what its tests need beyond Spark's jars.
ARTIFACTS = [
    "org.apache.hadoop:hadoop-common:3.4.2:jar:tests",
    "junit:junit:4.13.2",
    "org.hamcrest:hamcrest-core:1.3",
    "org.assertj:assertj-core:3.12.2",
]
FOLDER = CHECKOUT / "target/hadoop-contract"


@pytest.fixture(scope="module")
def class_path():
    if len(list(FOLDER.glob("*.jar"))) < len(ARTIFACTS):
        for artifact in ARTIFACTS:
            copy = ["mvn", "-q", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={FOLDER}"]
            subprocess.run(copy, check=True)
    path = os.pathsep.join([warm(SparkOptions(), archive=False)["class_path"], f"{FOLDER}/*", str(FOLDER)])
    source = Path(__file__).with_name("Contract.java")
    subprocess.run(["javac", "-nowarn", "-proc:none", "--release=17", "-cp", path, "-d", FOLDER, source], check=True)
    return path


@pytest.mark.parametrize("write_mode", ["sandbox", "writethrough"])
def test_hadoops_contract(class_path, write_mode, tmp_path):
    with open_lake(tmp_path) as lake:
        env = os.environ | {"LOCAL_SPARK_DAEMON_FILE": str(lake.mount(write_mode=write_mode).daemon_file)}
        java = f"{java_home()}/bin/java"
        program = [java, "-XX:TieredStopAtLevel=1", "-cp", class_path, "org.junit.runner.JUnitCore", "Contract"]
        done = subprocess.run(program, env=env, cwd=tmp_path, capture_output=True, text=True)
    report = done.stdout[done.stdout.rfind("\nTime: ") :]
    print("\n".join(line for line in report.splitlines() if not line.startswith("\t")))
    assert done.returncode == 0, done.stderr[-2000:]

"""What happens between the first cell and a running Spark."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from tests.support.profiles import command, java_home
from tests.support.site import RUNTIME_CACHE
from tests.tables.lake import value

# Java SE without the JDK's tools, such as its compiler.
JRE_MODULES = "java.se,jdk.unsupported,jdk.zipfs"


def runtime(profile, call, state_root, **variables):
    """Runs a function of `local_spark_mcp.spark.runtime` in the profile's Python."""
    source = (
        "import json, sys; from local_spark_mcp.spark.runtime import *\n"
        f"options = SparkOptions(state_root=sys.argv[1]); print(json.dumps({call}))"
    )
    program = [command("python", profile), "-c", source, state_root]
    return subprocess.run(program, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture
def no_repository():
    """The variable for a Maven mirror, naming a port that is ours and refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {"DEFAULT_ARTIFACT_REPOSITORY": f"http://127.0.0.1:{closed.getsockname()[1]}"}


def test_the_first_start_compiles_with_a_jre_and_needs_no_network_once_jars_are_there(profile, tmp_path, no_repository):
    assert runtime(profile, "warm(options, archive=False)", RUNTIME_CACHE.parent).returncode == 0
    home = java_home(profile)
    if os.path.isdir(f"{home}/jmods"):
        subprocess.run([f"{home}/bin/jlink", "--add-modules", JRE_MODULES, "--output", tmp_path / "jre"], check=True)
        home = str(tmp_path / "jre")
    shutil.copytree(RUNTIME_CACHE / "jars", tmp_path / "runtime/jars")
    done = runtime(profile, "warm(options, archive=False)", tmp_path, JAVA_HOME=home, **no_repository)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["java_home"] == home
    assert len(list((tmp_path / "runtime/classes").glob("*.jar"))) == 1


def test_missing_jars_and_no_network_say_what_to_do(profile, tmp_path, no_repository):
    failure = runtime(profile, "warm(options)", tmp_path, **no_repository).stderr
    assert "cannot fetch io.delta:delta-spark" in failure and "HTTPS_PROXY" in failure


def test_the_jvm_maps_spark_and_delta_from_the_start_up_archive(profile, tmp_path):
    assert runtime(profile, "warm(options)", RUNTIME_CACHE.parent).returncode == 0
    launch = json.loads(runtime(profile, f"prepare(options, {str(tmp_path)!r})", RUNTIME_CACHE.parent).stdout)
    listing = [*launch["command"], "-Xshare:on", "-XX:+PrintSharedArchiveAndExit", "-cp", launch["class_path"]]
    archived = subprocess.run(listing, capture_output=True, text=True, check=True).stdout
    assert "org.apache.spark.sql.delta.commands.MergeIntoCommand" in archived and "archive is valid" in archived


def test_spark_runs_with_the_heap_asked_for_and_on_loopback(lab):
    assert value(lab, "sc._jvm.Runtime.getRuntime().maxMemory()") == pytest.approx(2 << 30, rel=0.1)
    assert value(lab, "sc.getConf().get('spark.driver.bindAddress')") == "127.0.0.1"
    assert value(lab, "sc.parallelize([20], 1).map(lambda n: n + 1).collect()") == [21]

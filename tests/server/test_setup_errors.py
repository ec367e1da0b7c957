"""What goes wrong on a first day gives one message that says what to do."""

import subprocess
import sys
import venv
from pathlib import Path

from mcp import StdioServerParameters

from tests.support.profiles import command
from tests.support.server import Connection


def assert_clear(message, *parts):
    assert all(part in message for part in parts), message
    assert "Traceback" not in message and len(message) < 1000, message


def test_a_wrong_workspace_name(site):
    with site.start(workspace_name="Analitics") as server:
        for tool, arguments in [("list_lakehouses", {}), ("run_sql", {"sql": "SELECT 1"})]:
            assert_clear(server.error(tool, **arguments), "Analitics", "Analytics")


def test_a_refused_sign_in_mends_without_a_restart(site):
    site.emulator.configure(mode="refuse_sign_in")
    with site.start() as server:
        message = server.error("list_lakehouses")
        assert_clear(message, "LOCAL_SPARK_TOKEN")
        assert "not found" not in message and site.emulator.env["LOCAL_SPARK_TOKEN"] not in message
        site.emulator.configure(mode="normal")
        assert "Sales" in server.call("list_lakehouses").text


def test_a_missing_java(site):
    with site.start(java_home="/nonexistent") as server:
        assert_clear(server.error("run_sql", sql="SELECT 1"), "Java", "/nonexistent", "java_home")
        assert "customers" in server.call("list_tables").text


def test_no_profile_extra(site, tmp_path):
    """An environment with all of this one's packages but Spark and Delta."""
    venv.create(tmp_path / "bare", symlinks=True)
    [packages] = tmp_path.glob("bare/lib/*/site-packages")
    folders = [Path(folder) for folder in sys.path if Path(folder).name in ("site-packages", "python")]
    for name, entry in {entry.name: entry for folder in folders for entry in folder.iterdir()}.items():
        if not name.startswith(("pyspark", "delta_spark")) and not name.endswith(".pth"):
            (packages / name).symlink_to(entry)
    python, module = str(tmp_path / "bare/bin/python"), ["-m", "local_spark_mcp.server"]
    with Connection(StdioServerParameters(command=python, args=module, env=site.env(), cwd=site.project)) as server:
        assert_clear(server.error("run_sql", sql="SELECT 1"), "install", "[fabric-2.0]")


def test_the_wrong_profile_extra(site):
    (site.project / "local-spark.toml").write_text("[runtime]\nprofile = 'fabric-1.3'")
    with site.start("fabric-2.0") as server:
        assert_clear(server.error("run_sql", sql="SELECT 1"), "[fabric-1.3]")


def test_bad_configuration_exits_with_2_and_names_its_origin(site):
    env = site.env(write_mode="yolo")
    done = subprocess.run([command("local-spark-mcp")], env=env, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert_clear(done.stderr, "LOCAL_SPARK_WRITE_MODE", "sandbox, readonly, writethrough")


def test_an_unknown_key_reaches_the_agent(site):
    (site.project / "local-spark.toml").write_text("[runtime]\nwrite_mod = 'readonly'")
    with site.start() as server:
        assert "did you mean runtime.write_mode?" in server.call("session_info").text


def test_tools_are_listed_while_onelake_does_not_answer(site):
    site.emulator.configure(link={"latency_ms": 3_600_000})
    with site.start() as server:
        assert "run_sql" in [tool.name for tool in server.ask("list_tools").tools]

"""`python -m local_spark_mcp.…`, and the Python API."""

import json
import subprocess
import textwrap
import tomllib

from tests.notebooks.writing import parameters, write_notebook
from tests.support.processes import mounts_of, processes_of
from tests.support.profiles import CHECKOUT, DEFAULT_PROFILE, command


def python(site, *args, status=0, profile=DEFAULT_PROFILE, **settings):
    program = [command("python", profile), *args]
    done = subprocess.run(program, env=site.env(**settings), cwd=site.project, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def module(site, name, *args, **options):
    return python(site, "-m", f"local_spark_mcp.{name}", *args, **options)


def test_the_shipped_manifest_is_current(site):
    shipped = (CHECKOUT / "python/local_spark_mcp/profiles.json").read_text()
    assert module(site, "profiles", "--json") == shipped, (
        "write it again with `python -m local_spark_mcp.profiles --json`"
    )
    assert json.loads(shipped)["schema"] == 1


def test_healthcheck_warm_and_server(site):
    assert json.loads(module(site, "healthcheck", "--json"))["ok"]
    assert "/absent" in module(site, "healthcheck", java_home="/absent", status=1)
    assert f"{DEFAULT_PROFILE} is ready" in module(site, "warm")
    assert "0.9.0" in module(site, "server", "--version")


def test_fabric_packages(site, profile):
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    planned = json.loads(module(site, "fabric_packages", "plan", "--json", profile=profile))["packages"]
    assert sorted(planned) == sorted(extras[f"{profile}-packages"])
    status = json.loads(module(site, "fabric_packages", "status", "--json", profile=profile, status=1))
    assert any(pin.startswith("xgboost==") for pin in status["missing"])
    assert "xgboost==" in json.loads(module(site, "fabric_packages", "install", "--dry-run", "--json"))["command"]


def test_mount_gives_a_script_the_sandbox(site, profile):
    script = """
        import os, subprocess, pandas, local_spark_mcp
        os.environ["AZURE_CLIENT_SECRET"] = "made-up"
        before = dict(os.environ)
        for mode in ("lazy", "mirror"):
            with local_spark_mcp.mount({"files.mode": mode}, sandbox=mode) as lake:
                assert "AZURE_CLIENT_SECRET" not in os.environ
                assert os.environ["AZURE_TOKEN_CREDENTIALS"] == "AzureCliCredential"
                pandas.read_csv("/lakehouse/default/Files/raw/countries.csv").to_csv("/lakehouse/Gold/Files/copy.csv")
                print(len(subprocess.check_output(["cat", lake.path / "Gold/Files/copy.csv"]).splitlines()))
                print([edit["path"] for edit in lake.edits()])
                lake.reset()
                print(os.listdir("/lakehouse/Gold/Files"))
            assert dict(os.environ) == before and not os.path.exists("/lakehouse/Gold/Files")
    """
    lines = python(site, "-c", textwrap.dedent(script), profile=profile).splitlines()
    assert lines == ["3", "['Gold/Files/copy.csv']", "[]"] * 2
    assert not processes_of(site) and not mounts_of(site) and site.emulator.changes() == []


def test_session_gives_a_pytest_suite_spark_and_notebooks(site):
    append = "spark.sql(f'INSERT INTO orders VALUES ({n}, 1, 1)'); print('added'); notebookutils.notebook.exit(1 / n)"
    write_notebook(site.project, "Adds", parameters("n = 0"), append)
    suite = """
        import pytest, local_spark_mcp

        def test_a_notebook():
            with local_spark_mcp.session() as lab:
                report = lab.run_notebook("Adds", {"n": 4})
                assert report["exit_value"] == "0.25" and report["cells"][1]["stdout"] == "added\\n"
                assert lab.spark.table("orders").count() == 4
                lab.reset()
                assert lab.spark.table("orders").count() == 3
                with pytest.raises(local_spark_mcp.NotebookError, match="Adds, cell 1"):
                    lab.run_notebook("Adds")

        def test_a_second_session_in_the_same_process():
            with local_spark_mcp.session(default_lakehouse="Gold") as lab:
                from pyspark.sql import SparkSession
                import notebookutils
                assert SparkSession.builder.getOrCreate().sql("SHOW TABLES").first().tableName == "revenue"
                assert notebookutils.runtime.context["defaultLakehouseName"] == "Gold"
    """
    (site.project / "test_suite.py").write_text(textwrap.dedent(suite))
    assert "2 passed" in python(site, "-m", "pytest", "-q", "test_suite.py")
    assert not processes_of(site) and site.emulator.changes() == []

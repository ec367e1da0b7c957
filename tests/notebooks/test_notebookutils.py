"""`notebookutils`, member by member. None of it needs Spark."""

import json

from tests.notebooks.conftest import SECRETS
from tests.notebooks.writing import printed
from tests.support.emulator import item_id, workspace_id
from tests.support.sample import COUNTRIES_CSV, WORKSPACE

SALES = f"abfss://{WORKSPACE}@onelake.dfs.fabric.microsoft.com/Sales.Lakehouse"


def test_every_form_of_import_works_and_the_rest_is_refused_by_name(python):
    python.code("""
        import notebookutils as a, mssparkutils as b, notebookutils.fs
        from notebookutils import mssparkutils as c
        from notebookutils.mssparkutils.credentials import getSecret
        from notebookutils.common.exceptions import RunMultipleFailedException
        assert a is b is c is mssparkutils and getSecret is a.credentials.getSecret and not hasattr(a.fs, "nope")
    """)
    members = [
        "lakehouse.create",
        "lakehouse.loadTable",
        "notebook.get",
        "notebook.updateDefinition",
        "notebook.delete",
    ]
    for member in [*members, "credentials.putSecret", "data"]:
        assert f"NotImplementedError: notebookutils.{member} is not" in python.error(f"notebookutils.{member}()")
    assert "fs.put(file" in python.code("notebookutils.fs.help('put')")


def test_fs(python, tmp_path):
    python.code(f"""
        import pytest
        fs = notebookutils.fs
        [entry] = fs.ls("Files/raw")
        assert (entry.name, entry.size) == ("countries.csv", {len(COUNTRIES_CSV)}) and entry.isFile and not entry.isDir
        assert entry.modifyTime > 0 and entry.path.startswith("abfss://") and fs.head(entry.path, 4) == "code"

        assert fs.mkdirs("Files/fs/deep") and fs.put("Files/fs/a #1.txt", "é") and fs.append("Files/fs/a #1.txt", "!")
        assert open("/lakehouse/default/Files/fs/a #1.txt").read() == "é!" and fs.head("Files/fs/a #1.txt", 1) == ""
        pytest.raises(FileExistsError, fs.put, "Files/fs/a #1.txt", "again")
        pytest.raises(FileNotFoundError, fs.append, "Files/fs/none", "x")
        pytest.raises(FileNotFoundError, fs.ls, "Files/none")

        assert fs.cp("{SALES}/Files/fs/a #1.txt", "Files/fs/deep") and fs.exists("Files/fs/deep/a #1.txt")
        pytest.raises(IsADirectoryError, fs.cp, "Files/fs", "Files/fs2")
        pytest.raises(OSError, fs.cp, "Files/fs", "Files/fs/deep", True)
        assert fs.fastcp("Files/fs", "file:{tmp_path}/copy") and fs.cp("file://{tmp_path}/copy", "Files/fs2", True)
        pytest.raises(FileNotFoundError, fs.mv, "Files/fs2/deep", "Files/fs2/x/y")
        assert fs.mv("Files/fs2/deep", "Files/fs2/x/y", create_path=True)
        pytest.raises(FileExistsError, fs.mv, "Files/fs2/a #1.txt", "Files/fs2/x/y")
        assert fs.mv("Files/fs2/x", "/lakehouse/Gold/Files/moved") and not fs.exists("Files/fs2/x")
        assert fs.head("/lakehouse/Gold/Files/moved/y/a #1.txt") == "é!"
        assert fs.mkdirs("Files/fs2/y")
        pytest.raises(OSError, fs.mv, "Files/fs2/y", "/lakehouse/Gold/Files/moved", overwrite=True).match("not empty")
        pytest.raises(OSError, fs.rm, "Files/fs")
        pytest.raises(ValueError, fs.rm, "", True)
        pytest.raises(ValueError, fs.rm, "{tmp_path}/copy", True).match("write file:")
        assert fs.rm("Files/fs", recurse=True) and not fs.exists("Files/fs")
    """)
    assert (tmp_path / "copy/deep/a #1.txt").read_text() == "é!"


def test_mounts(python):
    python.write(
        "Mounts",
        f'%%configure\n{{"mountPoints": [{{"mountPoint": "/early", "source": "{SALES}"}}]}}',
        f"""
        fs = notebookutils.fs
        fs.mount("{SALES}/Files", "/data", {{"fileCacheTimeout": 0}})
        local = fs.getMountPath("/data")
        print(open(local + "/raw/countries.csv").read(4), fs.ls(f"file://{{local}}/raw")[0].name)
        assert fs.exists("/data/raw")
        print([each.mountPoint for each in fs.mounts()], fs.unmount("/data"), len(fs.mounts()))
        """,
    )
    assert printed(python.run("Mounts")) == ["code countries.csv", "['/default', '/early', '/data'] True 2"]


def test_lakehouses_the_context_and_sempy(python):
    workspace, sales = workspace_id(WORKSPACE), item_id(WORKSPACE, "Sales.Lakehouse")
    python.write(
        "Asks",
        f"""
        import sempy.fabric as fabric
        found, context = notebookutils.lakehouse.get("Sales"), notebookutils.runtime.context
        assert found.id == found["id"] == context["defaultLakehouseId"] == fabric.get_lakehouse_id() == "{sales}"
        assert notebookutils.fs.exists(found.get("properties")["abfsPath"] + "/Files/raw")
        assert notebookutils.lakehouse.getWithProperties("Gold").properties["defaultSchema"] == "dbo"
        assert context.get("currentWorkspaceId") == fabric.get_notebook_workspace_id() == "{workspace}"
        assert fabric.resolve_item_id("Sales", "Lakehouse") == "{sales}" and notebookutils.env.getJobId()
        print(context["currentNotebookName"], fabric.resolve_workspace_name(), notebookutils.env.getWorkspaceName())
        print(sorted(each.displayName for each in notebookutils.lakehouse.list()))
        print([table.name for table in notebookutils.lakehouse.listTables("Gold")])
        print([each.displayName for each in notebookutils.notebook.list()])
        """,
    )
    assert printed(python.run("Asks")) == ["Asks Analytics Analytics", "['Gold', 'Sales']", "['revenue']", "['Asks']"]
    assert "sempy.fabric.evaluate_dax is not" in python.error("from sempy import fabric; fabric.evaluate_dax")


def test_secrets_work_and_never_show(python):
    vault = python.server.root / ".vault/kv"
    vault.mkdir(parents=True)
    (vault / "key").write_text("first-line-of-key\nsecond'line")
    python.code("""
        get = notebookutils.credentials.getSecret
        key, other = get("https://kv.vault.azure.net/", "key"), get("kv", "from-env")
    """)
    assert python.code("len(key), len(other)") == f"(29, {len(SECRETS['secret_from_env'])})"
    leaks = [
        "print(key)",
        "[key]",
        "!echo {other}",
        "import pandas; display(pandas.DataFrame([['x' * 50 + other, 1]]))",
    ]
    for leak in [*leaks, "raise ValueError(other)", "notebookutils.notebook.exit(other)"]:
        text = python.server.attempt("run_code", code=leak).text
        assert "[REDACTED]" in text and "line-of" not in text and "env-s3" not in text, leak
    assert "LOCAL_SPARK_SECRET_ABSENT" in python.error("get('kv', 'absent')")


def test_a_sandbox_gives_no_real_token(python):
    real = python.server.emulator.token
    python.code(f"token = notebookutils.credentials.getToken('storage'); assert token and token != {real!r}")
    assert python.code("print(token)") == "[REDACTED]"
    for audience in ("pbi", "keyvault", "https://api.fabric.microsoft.com"):
        assert "allow_tokens" in python.error(f"notebookutils.credentials.getToken({audience!r})")


def test_variable_libraries(site):
    folder = site.project / "Settings.VariableLibrary"
    (folder / "valueSets").mkdir(parents=True)
    variables = [{"name": "rows", "type": "Integer", "value": 10}, {"name": "items", "type": "String", "value": "a"}]
    (folder / "variables.json").write_text(json.dumps({"variables": variables}))
    overrides = {"name": "Prod", "variableOverrides": [{"name": "rows", "value": "99"}]}
    (folder / "valueSets/Prod.json").write_text(json.dumps(overrides))
    code = """
v = notebookutils.variableLibrary
print(v.getLibrary("Settings").rows + 1, v.getLibrary("Settings").getVariable("items"), v.get("$(/**/Settings/rows)"))
"""
    assert site.lsm("code", code).stdout == "11 a 10\n"
    assert site.lsm("code", code, value_set="prod").stdout == "100 a 99\n"
    assert "no value set 'Test'" in site.lsm("code", code, value_set="Test", status=1).stderr

    remote = folder.rename(site.root / WORKSPACE / folder.name)
    (remote / ".active-value-set").write_text("Prod")
    assert site.lsm("code", code).stdout == "100 a 99\n"


def test_session_stop_and_restart(python):
    cells = ["x = 1; notebookutils.session.restartPython(); print(x)", "print('x' in dir())"]
    python.write("Session", *cells, "mssparkutils.session.stop()", "print('never')")
    assert printed(python.run("Session")) == ["1", "False"]


def test_a_restart_reads_a_rewritten_module_again(python):
    write = "pathlib.Path('written/helper.py').write_text('version = {}')"
    first = f"import pathlib, fractions; {write.format(1)}; fractions.mark = 'kept'; from written import helper"
    second = f"{write.format(22)}; notebookutils.session.restartPython()"
    python.write(
        "Reload", first, second, "import fractions; from written import helper; helper.version, fractions.mark"
    )
    assert printed(python.run("Reload")) == ["(22, 'kept')"]

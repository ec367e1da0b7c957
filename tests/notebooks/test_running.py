"""`run_notebook`, magics and output, where no Spark is needed."""

import json
import os
import time

import pytest

from tests.notebooks.writing import Cell, line_of, parameters, printed, write_notebook
from tests.support.sample import WORKSPACE


def test_parameters_follow_their_cell_and_frozen_cells_never_run(python):
    cells = ["n = 0; print(n)", Cell("# Notes", "MARKDOWN"), parameters("n = 1\nm = n + 1"), Cell("1 / 0", frozen=True)]
    python.write("Plain", *cells, "print(n, m)", "notebookutils.notebook.exit(n * 2)", "print('never')")
    result = python.run("Plain", parameters={"n": 21})
    assert printed(result) == ["0", "21 2"] and result.data["exit_value"] == "42"
    assert [cell["status"] for cell in result.data["cells"]] == ["ok", "ok", "skipped", "ok", "exited", "skipped"]
    assert printed(python.run("Plain", cells="2-4")) == ["1 2"]
    assert python.run("Plain", cells="2-4", parameters={"n": 3}).data["warnings"] == []
    assert "parameters were not set" in python.run("Plain", cells="0", parameters={"n": 3}).text
    assert "no cell 7" in python.fail("Plain", cells="7")


def test_variables_stay_unless_the_run_is_isolated(python):
    python.write("Sets", "left_behind = given")
    python.run("Sets", parameters={"given": 1})
    assert python.code("'left_behind' in dir()") == "False"
    python.run("Sets", parameters={"given": 2}, isolated=False)
    assert python.code("left_behind") == "2"


def test_a_failure_names_the_notebook_the_cell_and_the_line(python):
    helper = python.write("Helper", "x = 1", "def divide(a):\n    return a / 0")
    caller = python.write("Caller", "%run Helper", "\n\nprint('before')\ndivide(1)", "print('after')")
    message = python.fail("Caller")
    assert f"in notebook Helper, cell 1, line {line_of(helper, 'a / 0')} of {helper}" in message
    assert f"Caller, cell 1, line {line_of(caller, 'divide(1)')}" in message
    assert "local_spark_mcp" not in message and "after" not in message
    assert "after" in python.fail("Caller", stop_on_error=False)

    broken = python.write("Broken", "print('ran')\nif:")
    message = python.fail("Broken")
    assert f"line {line_of(broken, 'if:')}" in message and "SyntaxError" in message and "ran" not in message


def test_a_notebook_whose_code_would_be_passed_over_does_not_run(python):
    file = python.write("Damaged", "print('began')", "%%sql\nDELETE FROM t\nWHERE id = 1")
    whole = file.read_text()
    file.write_text(whole.replace("# MAGIC WHERE", "# WHERE"))
    message = python.fail("Damaged")
    assert f"line {line_of(file, 'WHERE')} does not start with `# MAGIC`" in message and "began" not in message
    assert "Damaged did not run" in python.error("%run Damaged")
    assert printed(python.run("Damaged", cells="0")) == ["began"]

    file.write_text(f"{whole}\nprint('added')\n")
    assert f"line {line_of(file, 'added')} is outside every code cell" in python.fail("Damaged")


def test_an_ipynb_saved_on_windows_runs_and_places_its_failure(python):
    sources = [["n = 1\n"], ["print('é', n)\n", "missing\n"]]
    cells = [{"cell_type": "code", "metadata": {}, "source": source} for source in sources]
    cells[0]["metadata"]["tags"] = ["parameters"]
    file = python.folder / "Loose.ipynb"
    file.write_text(json.dumps({"cells": cells}, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
    message = python.fail("Loose", parameters={"n": 5})
    assert "é 5" in message and f"cell 1, line {line_of(file, 'missing')} " in message


def test_a_notebook_is_found_by_path_or_by_display_name(python):
    file = python.write("Old name", "print('found')")
    (file.parent / ".platform").write_text(json.dumps({"metadata": {"displayName": "New name"}}))
    for reference in ("New name", "new NAME", str(file), "written/Old name.Notebook"):
        assert printed(python.run(reference)) == ["found"]
    assert "Did you mean 'New name'?" in python.fail("Nev name")


def test_the_workspace_serves_notebooks_only_where_there_is_no_root(site):
    write_notebook(site.root / WORKSPACE, "Remote", "%run RemoteHelper", "print(origin)")
    write_notebook(site.root / WORKSPACE, "RemoteHelper", "origin = 'the workspace'")
    write_notebook(site.project, "Local", "%run RemoteHelper")
    assert "the workspace" in site.lsm("run", "Remote", notebooks_root=None).stdout
    assert "no notebook is named 'RemoteHelper'" in site.lsm("run", "Local", status=1).stderr


def test_the_default_lakehouse_is_the_notebooks_for_the_run_only(python):
    foreign = "11111111-1111-1111-1111-111111111111"
    home = {"default_lakehouse_name": "Gold", "default_lakehouse": foreign, "default_lakehouse_workspace_id": foreign}
    show = "import os; name = notebookutils.runtime.context['defaultLakehouseName']\n"
    show += "print(name, os.path.exists('/lakehouse/default/Files/raw'))"
    python.write("Exported", show, lakehouse=home)
    assert printed(python.run("Exported", isolated=False)) == ["Gold False"]
    assert python.code(show) == "Sales True"
    assert printed(python.run("Exported", default_lakehouse="sales")) == ["Sales True"]

    python.write(
        "Configured",
        "%%configure -f\n{'defaultLakehouse': {'name': {'parameterName': 'lh', 'defaultValue': 'Sales'}},}",
        show,
    )
    assert printed(python.run("Configured", parameters={"lh": "Gold"})) == ["Gold False"]
    python.write("Lost", show, lakehouse="Gone")
    assert "default lakehouse of Lost" in python.fail("Lost")


def test_run_takes_parameters_and_nests_but_never_in_a_circle(python):
    python.write("Inner-1", parameters("n = 0"), "total = n + 1", Cell("total = -1", frozen=True))
    python.write("Outer one", '%run /Inner-1 {\n  "n": 4\n}', "total *= 2")
    assert python.code('%run "Outer one"\ntotal') == "10"

    python.write("Ping", "%run Pong")
    python.write("Pong", "%run Ping")
    assert "circle: Ping -> Pong -> Ping" in python.fail("Ping")
    for depth in range(7):
        python.write(f"Level{depth}", f"%run Level{depth + 1}" if depth < 6 else "pass")
    python.run("Level1")
    assert "at most 5 deep" in python.fail("Level0")


def test_resources_are_found_as_builtin(python):
    reads = "from builtin import tools\nprint(tools.N, open('builtin/a.txt').read(), m)"
    file = python.write(
        "Rich", "%run -b script.py", reads, "print(open(notebookutils.nbResPath + '/builtin/a.txt').read())"
    )
    builtin = file.parent / "Resources/builtin"
    builtin.mkdir(parents=True)
    for name, text in {"a.txt": "text", "tools.py": "N = 3", "script.py": "m = 4"}.items():
        (builtin / name).write_text(text)
    assert printed(python.run("Rich")) == ["3 text 4", "text"]
    assert len(list(builtin.iterdir())) == 3


@pytest.mark.parametrize(("magic", "language"), [("spark", "Scala"), ("sparkr", "R"), ("tsql", "T-SQL")])
def test_other_languages_are_refused_by_name(python, magic, language):
    python.write("Foreign", f"%%{magic}\nanything")
    message = python.fail("Foreign")
    assert f"{language} cells cannot run here" in message and "unsupported" in message


def test_a_python_notebook_has_no_spark_and_starts_none(python):
    python.write("Pure", "print('spark' in globals())", "%%python\nprint(2)", kernel="jupyter")
    assert printed(python.run("Pure")) == ["False", "2"]
    assert "spark_version" not in python.server.call("session_info").data


def test_ipythons_own_syntax_works(python):
    assert python.code("word = 'hi'\n!echo {word} | tr a-z A-Z") == "HI"
    assert python.code("lines = !echo a; echo b\nlines") == "['a', 'b']"
    assert python.code("%%sh\necho from sh") == "from sh"
    assert "Wall time" in python.code("%%time\ntimed = 5") and python.code("timed") == "5"
    assert "ZeroDivisionError" in python.error("%%time\n1 / 0")
    assert python.code("%%capture caught\nprint('hidden')") == "" and python.code("caught.stdout") == "'hidden\\n'"
    assert python.code("import asyncio\nawait asyncio.sleep(0, 'awaited')") == "'awaited'"
    assert python.code("%%pyspark\n6 * 7") == "42" and python.code("6 * 7;") == ""
    assert python.code("import pickle\nclass Kept: pass\ntype(pickle.loads(pickle.dumps(Kept()))).__name__") == "'Kept'"
    assert "%nonsense" in python.error("%nonsense") and "%%nonsense" in python.error("%%nonsense\nx")


@pytest.mark.parametrize("pip", ["%pip", "!pip3", "!{sys.executable} -m pip", "%conda", "!uv pip"])
def test_installers_only_check(python, pip):
    python.code("import sys")
    assert python.code(f"{pip} install -q --upgrade pandas>=2 'pyarrow' > /dev/null").count("already satisfied") == 2
    message = python.error(f"{pip} install pandas==0.1 not-installed-here --index-url https://user:pw@127.0.0.1/")
    assert "uv pip install --python" in message and "--with not-installed-here" in message and "pandas 2." in message


def test_requirement_files_wheels_and_uninstalls(python):
    (python.folder / "needs.txt").write_text("\ufeff# ours\r\npandas  # frames\r\nabsent-one; python_version < '3'\r\n")
    assert python.code("%pip install -r written/needs.txt").count("already satisfied") == 2
    assert "mylib is not installed" in python.error("%pip install /lakehouse/default/Files/mylib-1.0-py3-none-any.whl")
    assert "Nothing was changed" in python.code("%pip uninstall -y not-installed-here")
    assert "pandas==" in python.code("%pip list")


def test_display_shows_tables_text_and_figures(python):
    table = "a | b\n--+-----\n1 | x\n2 | NULL\n[2 rows]"
    for library in ("pandas", "polars"):
        assert (
            python.code(f"import {library}\ndisplay({library}.DataFrame({{'a': [1, 2], 'b': ['x', None]}}))") == table
        )
    assert "3 rows; there are more" in python.code("display(pandas.DataFrame({'a': range(9)}), limit=3)")
    html = "<style>p {}</style><h1>Hi &amp; bye</h1><table><tr><td>1</td><td>2</td></tr></table>"
    assert python.code(f"displayHTML({html!r})") == "Hi & bye\n1 | 2"
    assert (
        python.code("from IPython.display import Markdown\ndisplay(Markdown('**b**'), {'k': 1})") == "**b**\n{'k': 1}"
    )

    python.write(
        "Charts", "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1, 2]);", "print('no figure')"
    )
    assert [image.mime_type for image in python.run("Charts").images] == ["image/png"]


def test_an_isolated_run_saves_what_it_left_open_and_restores_the_folder(python):
    python.write(
        "Untidy", "import os; os.chdir('/lakehouse/default/Files'); left = open('left.txt', 'w'); left.write('x')"
    )
    python.run("Untidy")
    assert (
        python.code("import os; print(open('/lakehouse/default/Files/left.txt').read(), os.getcwd())")
        == f"x {python.server.project}"
    )


def test_looking_through_the_variables_starts_no_spark(python):
    assert python.code("import pandas; [v for v in (spark, sc, F) if isinstance(v, pandas.DataFrame)]") == "[]"


def test_state_that_ipython_keeps_between_cells(python):
    python.write(
        "Future",
        "from __future__ import annotations",
        "def f(a: Undefined): pass",
        "%cd -q /",
        "%reset -f",
        "print('f' in dir(), 'spark' in dir())",
    )
    assert printed(python.run("Future")) == ["False True"]

    module = python.server.project / "edited.py"
    module.write_text("def version(): return 1")
    python.code("%load_ext autoreload\n%autoreload 2\nimport edited")
    module.write_text("def version(): return 22")
    os.utime(module, (time.time() + 5,) * 2)
    assert python.code("print(edited.version())\n%autoreload 0") == "22"


def test_a_traceback_is_short_and_keeps_every_cause(python):
    assert len(python.error("def again(): again()\nagain()")) < 300
    assert "ValueError: inner" in python.error("raise ExceptionGroup('outer', [ValueError('inner')])")
    assert "KeyError: 'k'" in python.error("try: {}['k']\nexcept KeyError: 1 / 0")

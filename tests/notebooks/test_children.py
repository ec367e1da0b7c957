"""`notebook.run` and `runMultiple`, where no Spark is needed."""

from tests.notebooks.writing import line_of, parameters, printed


def test_run_has_its_own_namespace_and_fabrics_lakehouse_rule(python):
    facts = (
        "c = notebookutils.runtime.context; print(c['isReferenceRun'], c['rootNotebookName'], 'mine' in dir(), end='')"
    )
    python.write("Child", parameters("n = 0"), facts, "mine = 2; notebookutils.notebook.exit(n + 1)", lakehouse="Sales")
    python.write("Parent", "mine = 1", "print(repr(notebookutils.notebook.run('Child', 60, {'n': 4})), mine)")
    assert printed(python.run("Parent")) == ["[Child] True Parent False", "'5' 1"]

    python.write("Elsewhere", "print(notebookutils.runtime.context['defaultLakehouseName'])", lakehouse="Gold")
    assert "useRootDefaultLakehouse" in python.error("notebookutils.notebook.run('Elsewhere')")
    allowed = "notebookutils.notebook.run('Elsewhere', 60, {'useRootDefaultLakehouse': True})"
    assert python.code(allowed) == "[Elsewhere] Sales\n''"

    failing = python.write("Failing", "x = 1", "raise KeyError('lost')")
    message = python.error("notebookutils.notebook.run('Failing')")
    assert f"Failing, cell 1, line {line_of(failing, 'lost')}" in message and "KeyError: 'lost'" in message
    python.write("Itself", "notebookutils.notebook.run('Itself')")
    assert "at most 32 deep" in python.fail("Itself")


def test_a_child_that_times_out_goes_no_further(python):
    python.code("import builtins, threading; builtins.gate, builtins.went_on = threading.Event(), []")
    python.write("Stuck", "gate.wait(); went_on.append(1)", "went_on.append(2)")
    assert "ran past its timeout of 0.3 s" in python.error("notebookutils.notebook.run('Stuck', 0.3)")
    ended = "gate.set(); [t.join() for t in threading.enumerate() if t.name == 'notebook Stuck']; went_on"
    assert python.code(ended) == "[]"


def test_run_multiple_is_concurrent_and_follows_dependencies_and_retries(python):
    python.code("import builtins, threading; builtins.meeting, builtins.tries = threading.Barrier(2), []")
    python.write("Meets", parameters("me = ''"), "meeting.wait(60);", "notebookutils.notebook.exit(me)")
    python.write("Flaky", "tries.append(1); assert len(tries) == 3", "notebookutils.notebook.exit(given + '!')")
    joined = "@activity('a').exitValue()+@activity('b').exitValue()"
    activities = [{"name": name, "path": "Meets", "args": {"me": name.upper()}} for name in "ab"]
    activities.append({"name": "Flaky", "args": {"given": joined}, "dependencies": ["a", "b"], "retry": 2})
    result = python.code(f"notebookutils.notebook.runMultiple({{'activities': {activities}}})['Flaky']")
    assert result == "{'exitVal': 'A+B!', 'exception': None}"

    python.write("Fine", "pass")
    python.write("Fails", "1 / 0")
    dag = {
        "activities": [
            {"name": "Fine"},
            {"name": "Fails"},
            {"name": "after", "path": "Fine", "dependencies": ["Fails"]},
        ]
    }
    outcomes = python.code(f"""
        try:
            notebookutils.notebook.runMultiple({dag})
        except Exception as error:
            print(*(str(each["exception"]).splitlines()[-1].strip() for each in error.result.values()), sep="|")
    """)
    assert outcomes == "None|ZeroDivisionError: division by zero|after did not run, since Fails failed"


def at_once(python, name, *arguments):
    """Runs the notebook once for each value of `me`. `meeting.wait()` holds each until all have come that far."""
    activities = [{"name": me, "path": name, "args": {"me": me}} for me in arguments]
    code = f"import builtins, threading; builtins.meeting = threading.Barrier({len(arguments)}, timeout=60)\n"
    code += f"outcomes = notebookutils.notebook.runMultiple({{'activities': {activities}}})"
    return python.server.call("run_code", code=code)


def test_each_child_has_its_own_variables_also_in_its_threads_and_programs(python):
    (python.folder / "sets_on_import.py").write_text("import os; os.environ['IMPORTED'] = 'once'")
    python.write(
        "Sets",
        "import os; from written import sets_on_import",
        "os.environ['WHO'] = me; del os.environ['KEPT']; meeting.wait();",
        """
        from concurrent.futures import ThreadPoolExecutor
        def look():
            print(os.getenv("WHO"), os.getenv("KEPT"), notebookutils.runtime.context["currentNotebookName"], end="")
        with ThreadPoolExecutor() as pool:
            pool.submit(look).result()
        said = !echo $WHO $IMPORTED
        print(*said, os.waitstatus_to_exitcode(os.system(f"test $WHO = {me} && exit 3")))
        meeting.wait(); os.chdir("/")
        """,
        "%%sh\necho $WHO",
        "import copy; assert copy.deepcopy(os.environ)['WHO'] == me",
    )
    python.code("import os; os.environ['KEPT'] = 'kept'; before = os.getcwd()")
    lines = at_once(python, "Sets", "a", "b").data["stdout"].splitlines()
    assert sorted(lines) == [f"[{me}] {me}{rest}" for me in "ab" for rest in ("", " None Sets", " once 3")]
    after = "print(os.getenv('WHO'), os.getenv('KEPT'), os.getcwd() == before)\n!echo $WHO$KEPT"
    assert python.code(after) == "None kept True\nkept"


def test_a_child_that_redirects_its_output_takes_only_its_own(python):
    steps = """
        import contextlib, io, sys, unittest.mock
        redirects = {"a": contextlib.redirect_stdout, "b": lambda to: unittest.mock.patch("sys.stdout", to)}
        with redirects.get(me, contextlib.nullcontext)(io.StringIO()) as taken:
            meeting.wait(); print(me, end=""); sys.stdout.write(me + "\\n"); meeting.wait()
        print("took", taken.getvalue().split())
    """
    as_a_udf = "from pyspark import cloudpickle as p; assert p.loads(p.dumps(lambda: sys))() is sys"
    capture = "%%capture shown\nimport IPython; meeting.wait(); IPython.display.display(me); meeting.wait()"
    count = "assert len(shown.outputs) == 1; sys.stdout = io.StringIO()"
    python.write("Redirects", steps, as_a_udf, capture, count)
    lines = at_once(python, "Redirects", "a", "b", "c").data["stdout"].splitlines()
    assert sorted(lines) == ["[a] took ['aa']", "[b] took ['bb']", "[c] cc", "[c] took []"]
    assert python.code("import sys; print(type(sys).__name__, sys.stdout is vars(sys)['stdout'])") == "module True"


def test_each_child_sees_its_own_working_directory(python):
    for name in "ab":
        (python.folder / name).mkdir()
    look = "[time.sleep(0.05) or os.path.basename(os.getcwd()) for _ in range(3)]"
    python.write(
        "Moves",
        "import os, time; meeting.wait();",
        f"if me != 'stays': os.chdir({str(python.folder)!r}); os.chdir(me)",
        f"print(*set({look}))",
    )
    python.write(
        "Nests", "notebookutils.notebook.run('Moves', 60, {'me': me})", f"import os, time; print(*set({look}))"
    )
    here = python.code("import os; print(os.path.basename(os.getcwd()))")
    expected = [("a", "a"), ("b", "b"), ("stays", here)]
    lines = at_once(python, "Moves", "a", "b", "stays").data["stdout"].splitlines()
    assert sorted(lines) == [f"[{me}] {folder}" for me, folder in expected]
    lines = at_once(python, "Nests", "a", "b", "stays").data["stdout"].splitlines()
    nested = [f"[Moves] {folder}" for _, folder in expected] + [f"[{me}] {here}" for me, _ in expected]
    assert sorted(line for line in lines if not line.endswith("''")) == sorted(nested)

    python.code("builtins.gate = threading.Event()")
    python.write("Stuck elsewhere", "import os; os.chdir('/'); gate.wait()")
    assert "ran past its timeout" in python.error("notebookutils.notebook.run('Stuck elsewhere', 1)")
    assert python.code("print(os.path.basename(os.getcwd())); gate.set()") == here


def test_each_child_draws_on_its_own_figure(python):
    draw = "import matplotlib.pyplot as plt\nplt.plot([1, 2], label=me); meeting.wait()\n"
    draw += "print([line.get_label() for line in plt.gca().lines]); meeting.wait();"
    python.write("Draws", draw, "print(plt.get_fignums())")
    result = at_once(python, "Draws", "a", "b")
    assert sorted(result.data["stdout"].splitlines()) == ["[a] ['a']", "[a] []", "[b] ['b']", "[b] []"]
    assert len(result.images) == 2


def test_validate_dag(python):
    assert python.code("notebookutils.notebook.validateDAG(['a', 'b'])") == "True"
    circle = [{"name": "a", "dependencies": ["b"]}, {"name": "b", "dependencies": ["a"]}]
    for activities, problem in [
        (["a", "a"], "two activities"),
        (circle[:1], "not in the DAG"),
        (circle, "a -> b -> a"),
    ]:
        assert problem in python.error(f"notebookutils.notebook.validateDAG({{'activities': {activities}}})")

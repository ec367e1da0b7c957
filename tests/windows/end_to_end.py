"""The installed package on Windows, through a real MCP client. `scripts/windows-wine` runs this under Wine.

On Windows: `cargo build --workspace --bins`, install the package with a profile and the `test` group, and give this
file to pytest.
"""

import ctypes
import os
import subprocess
import sysconfig
import time
from pathlib import Path

import pytest
from mcp import StdioServerParameters, stdio_client

from tests.notebooks.writing import parameters, printed, write_notebook
from tests.support.emulator import Emulator
from tests.support.processes import wait_until
from tests.support.sample import COUNTRIES_CSV, CUSTOMERS, make_workspace
from tests.support.server import Connection
from tests.support.site import CONFIG, Site

SCRIPTS = Path(sysconfig.get_path("scripts"))
HAS_PROJFS = Path(os.environ["SYSTEMROOT"], "System32/ProjectedFSLib.dll").exists()
# No Windows code page has them all.
TEXT = "Größe ✓ 東京 🦀"
SYNCHRONIZE = 0x0010_0000


class Place(Site):
    def env(self, **settings):
        # The user's own state folder, which keeps Spark's jars between runs, since a link to them needs a privilege.
        env = super().env(**{"state_root": None, "sandbox": "windows-test"} | settings)
        # Wine passes Linux's on. Windows has no such variable, and takes its zone from the system.
        return {name: value for name, value in env.items() if name not in ("TZ", "HADOOP_HOME")}

    def start(self, program=(SCRIPTS / "local-spark-mcp.exe",), **settings):
        command, *args = map(str, program)
        server = StdioServerParameters(command=command, args=args, env=self.env(**settings), cwd=self.project)
        return Connection(stdio_client(server, errlog=self.log))

    def lsm(self, *args, **options):
        command = [SCRIPTS / "lsm.exe", *args]
        return subprocess.run(command, env=self.env(), cwd=self.project, capture_output=True, **options)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    # Wine starts its desktop process on first use. Started by Java, it would hold Java's pipes open for good.
    ctypes.windll.user32.GetDesktopWindow()
    folder = tmp_path_factory.mktemp("windows")
    make_workspace(folder / "onelake")
    with Emulator(folder / "onelake") as emulator, open(folder / "server.log", "a") as log:
        place = Place(folder, emulator, log)
        place.project = folder / "José's project"
        place.project.mkdir()
        (place.project / "local-spark.toml").write_text(CONFIG)
        yield place
        assert emulator.changes() == []


@pytest.fixture(scope="class")
def server(place):
    with place.start() as server:
        server.call("reset_runtime", clean=True)
        yield server


def begin_cell(place, server, code):
    running = place.project / "running"
    running.unlink(missing_ok=True)
    future = server.begin("call_tool", "run_code", {"code": code})
    wait_until(lambda: running.exists() or future.done(), "the cell runs", 300)
    return future


def is_running(pid):
    kernel32 = ctypes.windll.kernel32
    if not (process := kernel32.OpenProcess(SYNCHRONIZE, False, pid)):
        return False
    has_ended = kernel32.WaitForSingleObject(process, 0) == 0
    kernel32.CloseHandle(process)
    return not has_ended


class TestWithoutSpark:
    def test_text_survives_every_pipe(self, server):
        assert server.code(f"print({TEXT!r}); print('two')") == f"{TEXT}\ntwo"
        child = f"import subprocess, sys; _ = subprocess.run([sys.executable, '-c', {f'print({TEXT!a})'!r}])"
        assert server.code(child) == TEXT
        assert server.code("!echo one&& echo two").splitlines() == ["one", "two"]
        assert TEXT in server.error("run_code", code=f"raise ValueError({TEXT!r})")

    def test_python_reads_and_writes_the_lakehouse(self, server):
        files = "/lakehouse/default/Files"
        assert server.code(f"print(open('{files}/raw/countries.csv').read())") == COUNTRIES_CSV.strip()
        server.code(f"import os, glob, pathlib, pandas; os.makedirs('{files}/new/deep')")
        server.code(f"with open('{files}/new/{TEXT}.txt', 'w') as file: file.write({TEXT!r})")
        assert server.code(f"print(notebookutils.fs.head('Files/new/{TEXT}.txt'))") == TEXT
        assert server.code(f"print(*sorted(os.listdir('{files}/new')))") == f"{TEXT}.txt deep"
        assert server.code(f"print(*[p.name for p in pathlib.Path('{files}').glob('*/*.csv')])") == "countries.csv"
        assert server.code(f"len(glob.glob('{files}/*/*.csv'))") == "1"
        server.code(f"pandas.read_csv('{files}/raw/countries.csv').to_parquet('{files}/new/c.parquet')")
        assert server.code(f"pandas.read_parquet('{files}/new/c.parquet').name[0]") == "'Finland'"
        by_delta_rs = "import deltalake; len(deltalake.DeltaTable('/lakehouse/default/Tables/orders').to_pandas())"
        assert server.code(by_delta_rs) == "3"

    def test_lines_are_written_as_on_fabric(self, server):
        server.code(
            "import pathlib; path = pathlib.Path('/lakehouse/default/Files/lines.txt'); path.write_text('a\\n')"
        )
        server.code("with open(path, 'a') as file: print('b', file=file)")
        assert server.code("path.read_bytes()") == repr(b"a\nb\n")

    def test_time_is_utc_as_on_fabric(self, server):
        assert server.code("import datetime; print(datetime.datetime.fromtimestamp(86400))") == "1970-01-02 00:00:00"

    @pytest.mark.parametrize(
        "wait",
        [
            "time.sleep(600)",
            "while True: pass",
            "threading.Event().wait()",
            "import concurrent.futures; concurrent.futures.Future().result()",
            "subprocess.run([sys.executable, '-c', 'import time; time.sleep(600)'])",
            "subprocess.check_output([sys.executable, '-c', 'import time; time.sleep(600)'])",
            '!{sys.executable} -c "import time; time.sleep(600)"',
        ],
    )
    def test_an_interrupt_keeps_state(self, place, server, wait):
        server.code("import subprocess, sys, threading, time; kept = 7")
        cell = begin_cell(place, server, f"open('running', 'w').close()\n{wait}")
        # Into the wait, since an interrupt that comes before it proves nothing.
        time.sleep(2)
        server.call("interrupt")
        assert cell.result(60).structured_content["error"]["kind"] == "interrupted"
        assert server.code("time.sleep(0.3); kept") == "7"

    def test_a_dead_kernel_is_replaced(self, server):
        server.code("with open('/lakehouse/default/Files/kept.txt', 'w') as file: file.write('kept')")
        server.error("run_code", code="import os; os._exit(9)")
        assert server.code("open('/lakehouse/default/Files/kept.txt').read()") == "'kept'"

    def test_tables_are_described(self, server):
        assert "customers" in server.call("list_tables").text
        assert "city" in server.call("describe_table", table="Sales.customers").text


class TestWithSpark:
    def test_delta_is_read_and_written(self, server):
        assert server.sql("SELECT * FROM Sales.customers ORDER BY id") == CUSTOMERS
        server.sql(f"INSERT INTO Sales.customers VALUES (4, '{TEXT}', 'Oslo')")
        assert server.sql("SELECT name FROM Sales.customers WHERE id = 4") == [[TEXT]]
        server.call("discard_shadow", table="Sales.customers")
        assert server.sql("SELECT count(*) FROM Sales.customers") == [[3]]

    def test_a_udf_reads_the_lakehouse(self, server):
        code = f"""
from pyspark.sql.functions import udf
first_line = udf(lambda _: open('/lakehouse/default/Files/raw/countries.csv').readline().strip() + {TEXT!r})
print(spark.range(1).select(first_line('id')).first()[0])
"""
        assert server.code(code) == f"code,name{TEXT}"

    def test_files_are_added_with_no_winutils(self, place, server):
        (place.project / "shipped.py").write_text("ANSWER = 42")
        (place.project / "data.txt").write_text("data")
        server.code("import pyspark; sc.addPyFile('shipped.py'); sc.addFile('data.txt')")
        task = "lambda _: (__import__('shipped').ANSWER, open(pyspark.SparkFiles.get('data.txt')).read())"
        assert server.code(f"sc.parallelize([0], 1).map({task}).first()") == "(42, 'data')"

    def test_an_interrupt_ends_a_job(self, place, server):
        slow = "spark.range(10**15).selectExpr('sum(hash(id))').collect()"
        cell = begin_cell(place, server, f"open('running', 'w').close(); {slow}")
        wait_until(lambda: server.call("spark_jobs").data["jobs"], "the job runs")
        server.call("interrupt")
        assert cell.result(60).structured_content["error"]["kind"] == "interrupted"
        assert server.sql("SELECT count(*) FROM range(5)") == [[5]]

    def test_a_notebook_runs(self, place, server):
        cells = [
            parameters("least = 0"),
            "spark.table('orders').where(f'amount > {least}').write.saveAsTable('large_orders')",
            "%%sql\nDELETE FROM large_orders WHERE id = 10",
            "print(spark.table('large_orders').count())",
        ]
        write_notebook(place.project, "Load", *cells, lakehouse="Sales")
        assert printed(server.call("run_notebook", path="Load", parameters={"least": 20}))[-1] == "1"


def test_children_end_with_a_killed_parent(place):
    cell = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])
pids = [os.getpid(), child.pid, sc._gateway.proc.pid]
with open('pids.part', 'w') as file: print(*pids, file=file)
os.rename('pids.part', 'pids')
time.sleep(600)
"""
    # Not under the MCP client, whose own job would end them.
    with subprocess.Popen([SCRIPTS / "lsm.exe", "code", cell], env=place.env(), cwd=place.project) as parent:
        wait_until(lambda: (place.project / "pids").exists() or parent.poll() is not None, "the cell runs", 300)
        pids = [int(pid) for pid in (place.project / "pids").read_text().split()]
        assert all(map(is_running, pids))
        parent.kill()
    wait_until(lambda: not any(map(is_running, pids)), "they have ended", 30)


def test_lsm_takes_and_prints_utf8(place):
    done = place.lsm("code", "-", input=f"print({TEXT!r})".encode())
    assert (done.returncode, done.stdout.decode().strip()) == (0, TEXT), done.stderr


def test_the_doctor_finds_java_and_says_how_to_turn_projfs_on(place):
    done = place.lsm("doctor", encoding="utf-8")
    assert done.returncode == 0 and "Java at " in done.stdout, done.stdout + done.stderr
    assert ("Enable-WindowsOptionalFeature" in done.stdout) != HAS_PROJFS


@pytest.mark.skipif("LSM_TEST_NEWER_PYTHON" not in os.environ, reason="needs the package under a later Python too")
def test_a_python_whose_workers_crash_is_refused(place):
    with place.start([os.environ["LSM_TEST_NEWER_PYTHON"], "-m", "local_spark_mcp.server"]) as server:
        message = server.error("run_sql", sql="SELECT 1")
    assert "SPARK-53759" in message and "Python 3.11" in message, message

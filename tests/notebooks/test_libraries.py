"""Data libraries on OneLake URLs, and Python's file calls, with and without a mount.

The emulator's address is known only to the daemon, and the sample's rows exist nowhere else, so a library that reads
them has gone through the sandbox. Credentials point at a closed loopback port, in case one does not.
"""

import os
import subprocess
import textwrap

import pytest

from tests.support.profiles import command
from tests.support.sample import WORKSPACE
from tests.support.site import open_site

SETUP = f"""
import pandas as pd
ABFSS = "abfss://{WORKSPACE}@onelake.dfs.fabric.microsoft.com/Sales.Lakehouse"
HTTPS = "https://onelake.dfs.fabric.microsoft.com/{WORKSPACE}/Sales.Lakehouse"
options = {{"bearer_token": "made-up", "use_fabric_endpoint": "true", "endpoint": "http://127.0.0.1:9"}}
frame = pd.DataFrame({{"a": [1, 2], "p": ["x", "y"]}})
"""
DUCKDB = """
import duckdb
offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
"""
# Azure's pipelines over a transport that only notes each request, so nothing leaves the process.
AZURE_SDK = """
import asyncio, types
from azure.core.pipeline import AsyncPipeline, Pipeline
from azure.core.rest import HttpRequest

def passes(method, url):
    sent = []
    async def send(request):
        sent.append(request)
    plain, waiting = Pipeline(types.SimpleNamespace(send=sent.append)), AsyncPipeline(types.SimpleNamespace(send=send))
    for run in (plain.run, lambda request: asyncio.run(waiting.run(request))):
        try:
            run(HttpRequest(method, url))
        except OSError as error:
            assert "runtime.write_mode" in str(error)
    return {0: False, 2: True}[len(sent)]
"""
ROOTS = {"abfss": "ABFSS", "abfs": "ABFSS.replace('abfss', 'abfs')", "https": "HTTPS", "path": "'/lakehouse/default'"}

LIBRARIES = {
    "pandas": """
        given = {} if root.startswith("/") else {"storage_options": options}
        assert list(pd.read_csv(f"{root}/Files/raw/countries.csv", **given).code) == ["FI", "UK"]
        if root.startswith("/"):
            notebookutils.fs.mkdirs(out)
        for kind in ("csv", "parquet", "excel"):
            file = f"{out}/f.{kind.replace('excel', 'xlsx')}"
            getattr(frame, f"to_{kind}")(file, index=False, **given)
            assert getattr(pd, f"read_{kind}")(file).equals(frame)
        frame.to_orc(f"{out}/f.orc")
        assert pd.read_orc(f"{out}/f.orc").equals(frame)
        frame.to_parquet(f"{out}/parts", partition_cols=["p"])
        assert sorted(pd.read_parquet(f"{out}/parts").a) == [1, 2]
    """,
    "pyarrow": """
        import pyarrow as pa, pyarrow.parquet as pq
        pq.write_table(pa.table(frame), f"{out}/f.parquet")
        assert pq.read_table(f"{out}/f.parquet").num_rows == pq.ParquetFile(f"{out}/f.parquet").metadata.num_rows == 2
    """,
    "deltalake": """
        from deltalake import DeltaTable
        from deltalake.writer import write_deltalake
        assert DeltaTable(f"{root}/Tables/customers", storage_options=options).to_pyarrow_table().num_rows == 3
        for _ in range(2):
            write_deltalake(f"{out}/t", frame, mode="append", storage_options=options)
        from deltalake.fs import DeltaStorageHandler
        assert DeltaStorageHandler(f"{out}/t", options).get_file_info([f"_delta_log/{1:020}.json"])[0].size
        DeltaTable(table_uri=f"{out}/t").delete("a = 1")
        assert list(DeltaTable(f"{out}/t").to_pandas().a) == [2, 2]
    """,
    "polars": """
        import polars as pl
        assert pl.read_delta(f"{root}/Tables/customers", storage_options=options).height == 3
        assert pl.io.scan_csv(f"{root}/Files/raw/*.csv", storage_options=options).collect().height == 2
        pl.DataFrame({"a": [1]}).write_parquet(f"{out}/f.parquet")
        pl.DataFrame({"a": [1]}).write_delta(f"{out}/t", storage_options=options)
        pl.LazyFrame({"a": [1], "p": ["x"]}).sink_parquet(pl.PartitionBy(f"{out}/parts", key="p"), mkdir=True)
        assert pl.read_parquet(f"{out}/parts/*/*.parquet").height == 1
        assert pl.read_parquet([f"{out}/f.parquet"]).equals(pl.scan_delta(f"{out}/t").collect())
    """,
    "duckdb": """
        import duckdb
        db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
        csv = f"{root}/Files/raw/countries.csv"
        assert db.sql(f"SELECT count(*), '{csv}' FROM read_csv('{root}/Files/raw/*.csv')").fetchall() == [(2, csv)]
        db.execute(f"COPY (FROM frame) TO '{out}/f.parquet'")
        assert db.read_parquet(f"{out}/f.parquet").df().a.sum() == 3
        assert len(db.execute("FROM read_csv(?)", [ABFSS + "/Files/raw/countries.csv"]).fetchall()) == 2
        def count(own):
            return db.sql("SELECT count(*) FROM own").fetchall()[0][0]
        assert count(frame) == 2 and duckdb.sql("FROM frame").shape == duckdb.execute("FROM frame").df().shape
        pending = db.execute("SELECT 1")
        assert db.cursor().execute("SELECT 2").fetchall() == [(2,)] and pending.fetchall() == [(1,)]
    """,
}

FILE_CALLS = """
    import glob, os, shutil, sqlite3, tarfile, zipfile, pathlib, pytest, tempfile
    files = "/lakehouse/default/Files"
    assert open(f"{files}/raw/countries.csv").read(4) == "code" and os.path.getsize(f"{files}/raw/countries.csv") > 4
    assert glob.glob(f"{files}/raw/*.csv") == [f"{files}/raw/countries.csv"]
    assert [p.name for p in pathlib.Path(files).glob("r*/*.csv")] == ["countries.csv"]
    assert {"Sales", "Gold", "default"} <= set(os.listdir("/lakehouse"))
    pytest.raises(FileNotFoundError, open, f"{files}/absent").match(f"{files}/absent")

    work = pathlib.Path(files, "calls/deep")
    work.mkdir(parents=True)
    (work / "a.txt").write_text("one")
    with open(work / "a.txt", "a") as file:
        file.write(" two")
    shutil.copy2(work / "a.txt", work / "b.txt")
    os.replace(work / "b.txt", work / "c.txt")
    with zipfile.ZipFile(work / "z.zip", "w") as archive:
        archive.write(work / "c.txt", "c.txt")
    with tarfile.open(work / "t.tar", "w") as archive:
        archive.add(work / "c.txt", "c.txt")
    sqlite3.connect(f"{work}/d.db").executescript("create table t(a); insert into t values (1)").connection.close()
    with tempfile.TemporaryDirectory() as outside:
        shutil.move(shutil.move(work / "c.txt", outside), work / "back.txt")
    assert [sorted(names) for _, _, names in os.walk(work)] == [["a.txt", "back.txt", "d.db", "t.tar", "z.zip"]]
    assert notebookutils.fs.head("Files/calls/deep/back.txt") == "one two"

    before = os.getcwd()
    os.chdir(files)
    try:
        assert open("raw/countries.csv").read(4) == "code" and "calls" in os.listdir()
    finally:
        os.chdir(before)
    shutil.rmtree(f"{files}/calls")
    assert not work.exists() and not notebookutils.fs.exists("Files/calls")
"""


@pytest.fixture(scope="module")
def unmounted(profile, tmp_path_factory):
    with open_site(tmp_path_factory.mktemp("unmounted")) as site, site.start(profile, files_mode="mirror") as server:
        assert server.call("session_info").data["files"] == "directory"
        yield server


@pytest.fixture(params=["plain", "unmounted"])
def server(request, profile):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_reads_and_writes_through_the_sandbox(server, library):
    server.code(SETUP)
    for form, root in ROOTS.items():
        folder = f"Files/{library}-{form}"
        made = f"notebookutils.fs.mkdirs('{folder}')\n" if form == "path" else ""
        server.code(f"root = {root}; out = root + '/{folder}'\n{made}{textwrap.dedent(LIBRARIES[library])}")
        assert server.code(f"len(notebookutils.fs.ls('{folder}')) > 0") == "True"
    assert server.emulator.changes() == []


def test_fsspec_ignores_credentials(server):
    server.code(f"""{SETUP}
import adlfs, fsspec
account = dict(account_name="onelake", account_host="127.0.0.1:9", credential="made-up")
fs = fsspec.filesystem("abfss", **account)
assert type(adlfs.AzureBlobFileSystem(**account)) is type(fs)
fs.pipe("{WORKSPACE}/Sales.Lakehouse/Files/fsspec/a.txt", b"kept")
assert fsspec.open(HTTPS + "/Files/fsspec/a.txt").open().read() == b"kept"
assert [name.rpartition("/")[2] for name in fs.glob(ABFSS + "/Files/fsspec/*.txt")] == ["a.txt"]
fs.pipe(ABFSS + "/Files/fsspec/deep/b.txt", b"kept")
fs.rm(ABFSS + "/Files/fsspec", recursive=True, maxdepth=1)
assert [name.rpartition("/")[2] for name in fs.find(ABFSS + "/Files/fsspec")] == ["b.txt"]
fs.rm(ABFSS + "/Files/fsspec", recursive=True)
assert not fs.exists(ABFSS + "/Files/fsspec")
""")


def test_arrows_azure_file_system_is_the_sandbox(plain):
    plain.code(f"""{SETUP}
import pyarrow.fs, pyarrow.parquet
closed = {{"blob_storage_authority": "127.0.0.1:9", "dfs_storage_authority": "127.0.0.1:9"}}
azure = pyarrow.fs.AzureFileSystem("onelake", account_key="bWFkZS11cA==", **closed)
path = "{WORKSPACE}/Sales.Lakehouse/Files/arrow-azure.parquet"
pyarrow.parquet.write_table(pyarrow.table(frame), path, filesystem=azure)
assert pyarrow.parquet.read_table(path, filesystem=azure).num_rows == 2
assert pd.read_parquet("/lakehouse/default/Files/arrow-azure.parquet").equals(frame)
for url in (ABFSS, HTTPS):
    found, inside = pyarrow.fs.FileSystem.from_uri(url + "/Files/arrow-azure.parquet")
    assert found.type_name.startswith("py::") and pyarrow.parquet.read_table(inside, filesystem=found).num_rows == 2
assert pyarrow.fs.FileSystem.from_uri("file:///tmp")[0].type_name == "local"
azure.delete_file(path)
""")


def test_azures_own_clients_cannot_change_storage(plain):
    plain.code(f"""{SETUP}{AZURE_SDK}
blob = "https://made-up.blob.core.windows.net/c/a"
assert not passes("PUT", HTTPS + "/Files/a") and not passes("DELETE", blob) and not passes("POST", blob + "?comp=batch")
assert passes("GET", blob) and passes("POST", blob + "?comp=query") and passes("PUT", "https://example.invalid/a")
""")


def test_without_fuse_a_program_gets_the_files_that_it_names(unmounted):
    for folder in ("grep ped/deep", "script", "large"):
        (unmounted.site.sales / "Files/named" / folder).mkdir(parents=True)
        (unmounted.site.sales / "Files/named" / folder / "a.txt").write_text("needle")
    unmounted.site.lsm("refresh")
    assert unmounted.code('!grep -rh needle "$LOCAL_SPARK_FILES_ROOT/named/grep ped"|cat') == "needle"
    assert unmounted.code("%%sh\ncat $LOCAL_SPARK_FILES_ROOT/named/script/*.txt") == "needle"

    unmounted.code("import os, subprocess; from local_spark_mcp.hooks import programs; programs.MOST_FILES = 0")
    large = "subprocess.check_output(['ls', os.environ['LOCAL_SPARK_FILES_ROOT'] + '/named/large'])"
    try:
        assert "sync_files" in unmounted.error("run_code", code=large)
        unmounted.call("sync_files", paths="named/large")
        assert "a.txt" in unmounted.code(large)
    finally:
        unmounted.code("programs.MOST_FILES = 10_000")


def test_pythons_file_calls(server):
    server.code(textwrap.dedent(FILE_CALLS))


def test_readonly_refuses_every_library(site):
    writes = [
        "frame.to_csv(ABFSS + '/Files/a.csv')",
        "import deltalake; deltalake.write_deltalake(ABFSS + '/Tables/new', frame)",
        "import duckdb; duckdb.sql(f\"COPY (SELECT 1) TO '{ABFSS}/Files/a.csv'\")",
        "notebookutils.fs.put('Files/a.txt', 'x')",
    ]
    with site.start(write_mode="readonly") as server:
        server.code(SETUP)
        for write in writes:
            assert "readonly" in server.error("run_code", code=write).lower().replace("read-only", "readonly"), write
    assert site.emulator.changes() == []


def test_in_writethrough_a_cell_ends_once_its_writes_are_stored(site):
    with site.start(write_mode="writethrough") as server:
        server.code(SETUP)
        server.code(f"{AZURE_SDK}assert passes('PUT', HTTPS + '/Files/a')")
        site.emulator.configure(link={"latency_ms": 50})
        server.code("frame.to_csv(ABFSS + '/Files/by-url.csv'); frame.to_csv('/lakehouse/default/Files/by-path.csv')")
        assert (site.sales / "Files/by-url.csv").read_text() == (site.sales / "Files/by-path.csv").read_text() != ""


def test_a_mount_at_another_place_serves_the_same_calls(site, profile):
    """A script's own process cannot be given a private `/lakehouse`."""
    checks = [SETUP, "import notebookutils", FILE_CALLS, "root = '/lakehouse/default'; out = root + '/Files'"]
    body = "\n".join(map(textwrap.dedent, [*checks, LIBRARIES["deltalake"], LIBRARIES["duckdb"]]))
    body += "assert os.environ['STAGE'] == 'test'"
    settings = {"spark.env": {"STAGE": "test"}, "spark.extra_configs": {"a.b": True}}
    script = f"import local_spark_mcp\nwith local_spark_mcp.session({settings}):\n{textwrap.indent(body, '    ')}"
    subprocess.run([command("python", profile), "-c", script], env=site.env(), cwd=site.project, check=True)


def test_duckdb_however_a_path_is_spelled(server):
    server.code(SETUP + DUCKDB)
    server.code("""
db = duckdb.connect(config=offline)
for root in (ABFSS, HTTPS, "/lakehouse/default"):
    csv, out = f"{root}/Files/raw/countries.csv", f"{root}/Files/spelled-{root[:4].strip('/')}"
    if root.startswith("/"):
        notebookutils.fs.mkdirs(out)
    db.execute("SET VARIABLE root = ?", [root])
    db.execute("CREATE OR REPLACE MACRO load(file) AS TABLE FROM read_csv(file, header = true)")
    for connection in (db, db.cursor(), duckdb):
        assert len(connection.execute("FROM read_csv(?)", [[csv, csv]]).fetchall()) == 4
    for relation in (
        db.sql("FROM read_csv(getvariable('root') || '/Files/raw/*.csv')"),
        db.sql(f"FROM range(1), '{csv}'"),
        db.sql(f"FROM read_csv($${csv}$$)"),
        db.sql(f"FROM load('{csv}')"),
        db.sql("FROM query('FROM ''' || $csv || '''')", params={"csv": csv}),
        db.sql("SELECT 1").query("one", f"FROM '{csv}'"),
        db.sql("FROM range(9)").filter(f"range < (SELECT count(*) FROM '{csv}')"),
        db.table_function("read_csv", [csv]),
    ):
        assert len(relation.fetchall()) == 2
    db.execute("COPY (FROM frame) TO (? || '/f.csv')", [out])
    db.execute(f"ATTACH 'duckdb:{out}/d.db' AS d; CREATE TABLE d.t(a INT, p TEXT)")
    db.execute("COPY d.t FROM ?", [f"{out}/f.csv"]).execute("DETACH d")
    assert duckdb.connect(f"{out}/d.db", config=offline).sql("SELECT sum(a) FROM t").fetchall() == [(3,)]
    if not duckdb.__version__.startswith("1."):
        assert db.execute("ATTACH ? || '/d.db' AS d", [out]).execute("FROM d.t").fetchall() and db.execute("DETACH d")
""")


@pytest.mark.skipif("LSM_DUCKDB_EXTENSIONS" not in os.environ, reason="needs DuckDB's extensions; see docs/testing.md")
def test_duckdbs_extensions_do_not_use_their_credentials(server):
    server.code(SETUP + DUCKDB)
    server.code("""
import os
db = duckdb.connect(config=offline | {"extension_directory": os.environ["LSM_DUCKDB_EXTENSIONS"]})
db.execute("LOAD azure; LOAD delta; LOAD httpfs; SET http_proxy = '127.0.0.1:9'")
db.execute(f'''CREATE SECRET (TYPE azure, PROVIDER access_token, ACCESS_TOKEN 'made-up', ACCOUNT_NAME 'onelake',
    ENDPOINT 'http://127.0.0.1:9', SCOPE '{ABFSS}')''')
for root in (ABFSS, HTTPS):
    table = f"{root}/Tables/customers"
    db.execute("SET VARIABLE root = ?", [root])
    for relation in (
        db.sql(f"FROM delta_scan('{table}')"),
        db.sql("FROM delta_scan(getvariable('root') || '/Tables/customers', file_row_number = true)"),
        db.cursor().sql("FROM delta_scan(?)", params=[table]),
        db.table_function("delta_scan", [table]),
    ):
        assert len(relation.fetchall()) == 3
    assert db.execute("FROM delta_list_files(?)", [table]).fetchall()

    import deltalake
    own = f"{root}/Files/attached-{root[:4]}"
    deltalake.write_deltalake(own, frame)
    db.execute(f"ATTACH '{own}' AS t (TYPE delta); INSERT INTO t VALUES (3, 'z'); DETACH t")
    assert sorted(deltalake.DeltaTable(own).to_pandas().a) == [1, 2, 3]

# As in a view that was stored elsewhere, no hook sees this SQL.
unhooked = duckdb.DuckDBPyConnection.execute.__wrapped__
assert len(unhooked(db, f"FROM delta_scan('{ABFSS}/Tables/customers')").fetchall()) == 3
assert len(unhooked(db, f"FROM '{ABFSS}/Files/raw/countries.csv'").fetchall()) == 2
""")
    assert server.emulator.changes() == []


def test_pip_in_a_subprocess_changes_nothing(python):
    python.code("""
        import subprocess, sys
        for pip in ([sys.executable, "-m", "pip"], ["pip"], ["pip3"]):
            met = subprocess.run([*pip, "install", "--no-index", "pandas>=2"], capture_output=True, text=True)
            assert (met.returncode, met.stdout) == (0, "Requirement already satisfied: pandas>=2\\n"), met
    """)
    assert "--with no-such-library" in python.error("%%sh\npip install --no-index no-such-library")

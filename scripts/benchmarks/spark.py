"""Workloads on tables, through our server and through stock Spark, on each profile."""

import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import pyarrow as pa

from scripts.benchmarks import tables
from scripts.benchmarks.harness import OURS, Bench, Scenario, Target, Trial, check, run_trial
from scripts.benchmarks.sessions import Server, StockSpark, prepare_stock_spark, setup_file, share_runtime
from scripts.benchmarks.targets import faster_than, under, versus
from tests.kernel.host import start_worker

STOCK = "stock Spark"
Session = Server | StockSpark
# Gets a way to start a session, and the end of its rows' names.
Workload = Callable[[Trial, Callable[[], Session], str], None]

# The first session ever builds the start-up archive, in the background.
WAIT_FOR_ARCHIVE = """
import pathlib, tempfile, time
from local_spark_mcp.spark import runtime
options = runtime.SparkOptions(state_root={state_root!r})
with tempfile.TemporaryDirectory() as scratch:
    deadline = time.monotonic() + 300
    while runtime.prepare(options, pathlib.Path(scratch))["archive_recipe"]:
        assert time.monotonic() < deadline, "no start-up archive was made"
        time.sleep(1)
"""


def total(session: Session, table: str, expected: int = tables.SMALL_ROWS) -> None:
    """A query that Delta cannot answer from its statistics."""
    check(session.sql(f"SELECT sum(amount) FROM {table}", table) == [[expected]], f"the total of {table} is wrong")


def first_use(trial: Trial, profile: str) -> None:
    """Fetches jars and builds archives, off the clock."""
    if not setup_file(trial, profile).exists():
        prepare_stock_spark(trial, profile)
        server = Server(trial, profile)
        total(server, "Sales.t0")
        server.call("run_code", code=WAIT_FOR_ARCHIVE.format(state_root=str(trial.lake.state)))


def prepared_profiles(bench: Bench) -> Iterator[str]:
    tables.small_tables(bench, "Sales", 4)
    for profile in bench.profiles:
        run_trial(bench, OURS, functools.partial(first_use, profile=profile))
        yield profile


def on_each_profile(bench: Bench, rows: dict[str, list[Target]], workload: Workload) -> Iterator[Scenario]:
    def contender(kind: type[Session], profile: str) -> Callable[[Trial], None]:
        return lambda trial: workload(trial, functools.partial(kind, trial, profile), f", {profile}")

    for profile in prepared_profiles(bench):
        contenders = {OURS: contender(Server, profile), STOCK: contender(StockSpark, profile)}
        yield Scenario({f"{row}, {profile}": targets for row, targets in rows.items()}, contenders)


def session(bench: Bench) -> Iterator[Scenario]:
    launch, touch = "Launch to the first query's rows", "First query on an untouched table"
    merges, reset = "Ten small MERGEs, each read back", "Reset to the next result"

    def workload(trial: Trial, start: Callable[[], Session], suffix: str) -> None:
        with trial.timing(launch + suffix):
            session = start()
            total(session, "Sales.t0")
        for table in ("Sales.t1", "Sales.t2", "Sales.t3"):
            with trial.timing(touch + suffix):
                total(session, table)
        with trial.timing(merges + suffix):
            for n in range(1, 11):
                source = f"SELECT * FROM VALUES ({n}L, 2L), (-{n}L, 1L) AS s(id, amount)"
                actions = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
                session.sql(f"MERGE INTO Sales.t1 t USING ({source}) s ON t.id = s.id {actions}", "Sales.t1")
                total(session, "Sales.t1", tables.SMALL_ROWS + 2 * n)
        with trial.timing(reset + suffix):
            total(session.reset(), "Sales.t1")

    rows = {row: [faster_than(STOCK, times)] for row, times in ((launch, 2), (touch, 3), (merges, 2), (reset, 2))}
    return on_each_profile(bench, rows, workload)


def preload(bench: Bench) -> Iterator[Scenario]:
    names = tables.small_tables(bench, "Many", bench.scaled(350))
    row = f"Preload {len(names)} tables"

    def workload(trial: Trial, start: Callable[[], Session], suffix: str) -> None:
        session = start()
        total(session, "Sales.t0")
        with trial.timing(row + suffix):
            session.preload("Many", names)
        check(session.shadow_count() == len(names) + 1, "not every table was preloaded")
        total(session, f"Many.{names[-1]}")

    return on_each_profile(bench, {row: [faster_than(STOCK, 100), under(5)]}, workload)


def scan(bench: Bench) -> Iterator[Scenario]:
    expected = tables.large_table(bench)
    first, again = (
        f"Scan and aggregate {bench.scale:g} GB {when}" for when in ("for the first time", "in a new server")
    )
    query = f"SELECT count(*), {', '.join(f'max({column} % 1000000007)' for column in 'abcd')} FROM Sales.large"

    def workload(trial: Trial, start: Callable[[], Session], suffix: str) -> None:
        for row in (first, again):
            session = start()
            total(session, "Sales.t0")
            with trial.timing(row + suffix):
                found = session.sql(query, "Sales.large")
            check(found == expected, f"the aggregate is {found}, not {expected}")
            session.stop()

    return on_each_profile(bench, {first: [faster_than(STOCK, 1)], again: [faster_than(STOCK, 2)]}, workload)


def long_queries(bench: Bench) -> Iterator[Scenario]:
    """Our settings are for short queries, and may slow none of these."""
    rows = bench.scaled(20_000_000)
    keys = f"SELECT xxhash64(id DIV 2) AS key FROM range({2 * (rows // 2)})"
    queries = {
        f"Hash {5 * rows:,} strings": (f"SELECT count_if(xxhash64(string(id)) != 0) FROM range({5 * rows})", 5 * rows),
        f"Join {rows:,} rows by shuffle and sort": (
            f"SELECT count(*) FROM ({keys}) JOIN ({keys}) USING (key)",
            2 * rows,
        ),
    }
    write = f"Write a table of {rows:,} rows"

    def workload(trial: Trial, start: Callable[[], Session], suffix: str) -> None:
        session = start()
        total(session, "Sales.t0")
        for row, (query, expected) in queries.items():
            with trial.timing(row + suffix):
                found = session.sql(query, "Sales.t0")
            check(found == [[expected]], f"the count is {found}, not {expected}")
        with trial.timing(write + suffix):
            session.sql(f"INSERT INTO Sales.t0 SELECT key, 1 FROM ({keys})", "Sales.t0")
        total(session, "Sales.t0", tables.SMALL_ROWS + rows)

    return on_each_profile(bench, {row: [versus(STOCK)] for row in (*queries, write)}, workload)


def arrow(bench: Bench) -> Iterator[Scenario]:
    """Ours reach a host over the worker protocol. Stock Spark's only reach its own Python."""
    rows = bench.scaled(5_000_000)
    query = "SELECT id, id / 3 AS third, string(id) AS name FROM range(0, {}, 1, 8)".format
    ways = {
        f"{rows:,} rows as Arrow, with a limit": {"arrow": True, "limit": rows},
        "The same in batches, with none": {"stream": True},
    }

    def ours(trial: Trial, profile: str) -> None:
        share_runtime(trial)
        worker = trial.enter(start_worker(SimpleNamespace(env=trial.lake.env, project=trial.lake.folder), profile))
        worker.call("init", state_root=str(trial.lake.state))
        worker.call("run_sql", sql=query(1000), arrow=True)
        for row, params in ways.items():
            with trial.timing(f"{row}, {profile}"):
                reply = worker.ask("run_sql", sql=query(rows), **params)
            blobs = [blob for frame in (reply, *reply["events"]) for blob in frame["blobs"]]
            check(sum(pa.ipc.open_stream(blob).read_all().num_rows for blob in blobs) == rows, "rows are missing")

    def stock(trial: Trial, profile: str) -> None:
        session = StockSpark(trial, profile)
        session.ask([], query(1000), arrow=True)
        for row, params in ways.items():
            with trial.timing(f"{row}, {profile}"):
                found = session.ask([], query(rows) + (f" LIMIT {rows}" if "limit" in params else ""), arrow=True)
            check(found["rows"] == [[rows]], "rows are missing")

    for profile in prepared_profiles(bench):
        contenders = {OURS: functools.partial(ours, profile=profile), STOCK: functools.partial(stock, profile=profile)}
        yield Scenario({f"{row}, {profile}": [versus(STOCK)] for row in ways}, contenders)


MAKERS = [session, preload, scan, long_queries, arrow]

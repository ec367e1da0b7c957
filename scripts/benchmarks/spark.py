"""Workloads on tables, through our server and through stock Spark, on each profile."""

import functools
from collections.abc import Callable, Iterator

from scripts.benchmarks import tables
from scripts.benchmarks.harness import OURS, Bench, Scenario, Target, Trial, check, run_trial
from scripts.benchmarks.sessions import Server, StockSpark, prepare_stock_spark, setup_file
from scripts.benchmarks.targets import faster_than, under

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


def on_each_profile(bench: Bench, rows: dict[str, list[Target]], workload: Workload) -> Iterator[Scenario]:
    def contender(kind: type[Session], profile: str) -> Callable[[Trial], None]:
        return lambda trial: workload(trial, functools.partial(kind, trial, profile), f", {profile}")

    tables.small_tables(bench, "Sales", 4)
    for profile in bench.profiles:
        run_trial(bench, OURS, functools.partial(first_use, profile=profile))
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


MAKERS = [session, preload, scan]

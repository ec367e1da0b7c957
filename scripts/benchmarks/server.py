"""What the server does without a Spark job. These have limits in place of rivals."""

from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarks import tables
from scripts.benchmarks.harness import OURS, Bench, Sample, Scenario, Trial, check
from scripts.benchmarks.sessions import Server
from scripts.benchmarks.targets import under
from tests.support.mount import Api

CELLS = 50


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024


def launch(_: Bench) -> Iterator[Scenario]:
    row, memory = "Launch to the reply to `tools/list`", "Memory of an idle server and daemon"

    def workload(trial: Trial) -> None:
        with trial.timing(row):
            server = Server(trial)
            tools = server.ask("tools/list")["tools"]
        check("run_sql" in [tool["name"] for tool in tools], "run_sql is not listed")
        server.call("list_lakehouses")
        daemon = Api(trial.lake.state / "sandboxes/main/daemon.json").info()["pid"]
        resident = resident_bytes(server.process.pid) + resident_bytes(daemon)
        trial.samples.append((memory, Sample(resident / 1e6, unit="MB")))

    yield Scenario({row: [under(0.1)], memory: [under(60)]}, {OURS: workload})


def metadata(bench: Bench) -> Iterator[Scenario]:
    """Each call is a new server's first, so starting the daemon and finding the workspace are on its time."""
    count, commits = len(tables.small_tables(bench, "Many", bench.scaled(350))), bench.scaled(1000)
    tables.long_history(bench, commits)
    listing, describing = f"`list_tables` on {count} tables, cold", f"`describe_table` on {commits:,} commits, cold"

    def list_tables(trial: Trial) -> None:
        server = Server(trial)
        with trial.timing(listing):
            found = server.call("list_tables", lakehouse="Many", limit=count)
        check(len(found["tables"]) == count, "a table is missing")

    def describe_table(trial: Trial) -> None:
        server = Server(trial)
        with trial.timing(describing):
            found = server.call("describe_table", table="Sales.history")
        check((found["version"], found["rows"]) == (commits - 1, commits), f"the description is wrong: {found}")

    yield Scenario({listing: [under(1)]}, {OURS: list_tables})
    yield Scenario({describing: [under(1)]}, {OURS: describe_table})


def cell(_: Bench) -> Iterator[Scenario]:
    row = '`run_code("1")`'

    def workload(trial: Trial) -> None:
        server = Server(trial)
        # Waits for Spark, whose start would otherwise compete for the cores.
        server.call("run_code", code="spark.version")
        for _ in range(CELLS):
            with trial.timing(row):
                found = server.call("run_code", code="1")
            check(found["stdout"].strip().endswith("1"), f"the cell gave {found}")

    yield Scenario({row: [under(0.005)]}, {OURS: workload})


MAKERS = [launch, metadata, cell]

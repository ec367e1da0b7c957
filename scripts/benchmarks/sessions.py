"""The two ways to run SQL on a lakehouse, each a process that takes lines of JSON: our server, and stock Spark."""

import itertools
import json
import subprocess
from pathlib import Path
from typing import Any

from scripts.benchmarks.harness import Trial
from tests.support.emulator import item_id, workspace_id
from tests.support.profiles import DEFAULT_PROFILE, command
from tests.support.site import RUNTIME_CACHE

STOCK_SPARK = Path(__file__).with_name("stock_spark.py")


def share_runtime(trial: Trial) -> None:
    """Jars and start-up archives are kept from run to run, as they are for a user."""
    trial.lake.state.mkdir(mode=0o700, exist_ok=True)
    if not (link := trial.lake.state / "runtime").exists():
        RUNTIME_CACHE.mkdir(parents=True, exist_ok=True)
        link.symlink_to(RUNTIME_CACHE)


class Process:
    def __init__(self, trial: Trial, program: list[str], env: dict[str, str]) -> None:
        self.log = trial.lake.folder / "stderr.log"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(program, env=env, cwd=trial.lake.folder, stderr=log, **pipes)
        trial.lake.cleanup.callback(self.stop)

    def send(self, message: dict[str, Any]) -> None:
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"{self.process.args[0]} ended:\n{self.log.read_text()[-4000:]}")
        return json.loads(line)

    def stop(self) -> None:
        self.process.stdin.close()
        self.process.wait()


class Server(Process):
    """`local-spark-mcp` with default settings. The official client's own work would be on the clock."""

    def __init__(self, trial: Trial, profile: str = DEFAULT_PROFILE, **settings: str) -> None:
        share_runtime(trial)
        super().__init__(trial, [command("local-spark-mcp", profile)], trial.lake.env(**settings))
        self.ids = itertools.count()
        self.ask(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"}
        )
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def ask(self, method: str, /, **params: Any) -> Any:
        number = next(self.ids)
        self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        reply = next(message for message in iter(self.receive, None) if message.get("id") == number)
        if "error" in reply or reply["result"].get("isError"):
            raise RuntimeError(reply)
        return reply["result"]

    def call(self, tool: str, /, **arguments: Any) -> Any:
        return self.ask("tools/call", name=tool, arguments=arguments)["structuredContent"]

    def sql(self, query: str, _touches: str) -> Any:
        return self.call("run_sql", sql=query).get("rows")

    def preload(self, lakehouse: str, _tables: list[str]) -> None:
        self.call("preload_lakehouses", lakehouses=lakehouse, wait=True)

    def shadow_count(self) -> int:
        return len(self.call("shadow_status", limit=100_000)["tables"])

    def reset(self) -> "Server":
        self.call("reset_runtime")
        return self


class StockSpark(Process):
    """It is told which `lakehouse.table` a statement touches, so finding that out costs it nothing."""

    def __init__(self, trial: Trial, profile: str) -> None:
        self.trial, self.profile = trial, profile
        env = trial.lake.env(env={"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": command("python", profile)})
        super().__init__(trial, [command("python", profile), str(STOCK_SPARK), str(setup_file(trial, profile))], env)

    def ask(self, tables: list[str], query: str, arrow: bool = False) -> Any:
        address = self.trial.bench.emulator.onelake.removeprefix("http://")
        root = f"abfs://{workspace_id('Analytics')}@{address}"
        names = (table.split(".") for table in tables)
        urls = [f"{root}/{item_id('Analytics', f'{lakehouse}.Lakehouse')}/Tables/{name}" for lakehouse, name in names]
        self.send({"tables": dict(zip(tables, urls, strict=True)), "query": query, "arrow": arrow})
        return self.receive()

    def sql(self, query: str, touches: str) -> Any:
        return self.ask([touches], query)["rows"]

    def preload(self, lakehouse: str, tables: list[str]) -> None:
        self.ask([f"{lakehouse}.{table}" for table in tables], "")

    def shadow_count(self) -> int:
        return self.ask([], "")["clones"]

    def reset(self) -> "StockSpark":
        self.stop()
        return StockSpark(self.trial, self.profile)


def setup_file(trial: Trial, profile: str) -> Path:
    return trial.bench.folder / f"stock-{profile}" / "setup.json"


def prepare_stock_spark(trial: Trial, profile: str) -> None:
    arguments = [setup_file(trial, profile), "--prepare", RUNTIME_CACHE.parent]
    subprocess.run([command("python", profile), STOCK_SPARK, *arguments], check=True)

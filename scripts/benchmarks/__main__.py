"""Times the product beside its alternatives, against the emulator on a shaped link, and prints a table."""

import argparse
import os
import platform
import sys
import tempfile
import traceback
from pathlib import Path

from scripts.benchmarks import cluster, mount, orders, report, server, spark, transfers, unmounted
from scripts.benchmarks.harness import OURS, Bench, Results
from tests.support.emulator import Emulator, binary
from tests.support.profiles import PROFILES

# Each maker writes its data into the emulator's folder, and returns its scenarios.
SUITES = (mount, orders, transfers, unmounted, server, spark, cluster)
MAKERS = {f"{Path(suite.__file__).stem}.{maker.__name__}": maker for suite in SUITES for maker in suite.MAKERS}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"run only those that start with one of these: {', '.join(MAKERS)}")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each contender (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies sizes and counts; targets are for 1")
    parser.add_argument("--latency", type=int, default=30, help="ms a request, twice that to connect (default: 30)")
    parser.add_argument("--profile", action="append", choices=PROFILES, help="for Spark (default: both)")
    parser.add_argument("--alone", action="store_true", help="run no rival and judge no target, as while tuning")
    parser.add_argument("--json", type=Path, help="also write every sample to this file")
    arguments = parser.parse_args()
    for name in arguments.names:
        if not any(known.startswith(name) for known in MAKERS):
            parser.error(f"no benchmark's name starts with {name}")
    if arguments.rounds < 1 or arguments.scale <= 0:
        parser.error("--rounds and --scale must be above zero")
    if not binary("lsm-emulator").exists():
        parser.error(f"{binary('lsm-emulator')} is missing; run scripts/test first")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    link = {
        "latency_ms": arguments.latency,
        "connect_ms": 2 * arguments.latency,
        "connection_bytes_per_s": 25_000_000,
        "total_bytes_per_s": 250_000_000,
    }
    results, failed = Results(), []
    # /tmp may be in memory, which is not where a cache would be.
    with (
        tempfile.TemporaryDirectory(prefix="lsm-bench-", dir="/var/tmp") as folder,
        Emulator(Path(folder, "onelake"), link=link) as emulator,
    ):
        bench = Bench(Path(folder), emulator, arguments.scale, link, arguments.profile or list(PROFILES))
        for name, maker in MAKERS.items():
            if name.startswith(tuple(arguments.names or [""])):
                try:
                    for scenario in maker(bench):
                        if arguments.alone:
                            scenario.contenders = {OURS: scenario.contenders[OURS]}
                            scenario.rows = {row: [] for row in scenario.rows}
                        results.run(bench, scenario, arguments.rounds)
                except Exception:
                    # The other benchmarks took too long to throw away.
                    traceback.print_exc()
                    failed.append(name)
                if arguments.json:
                    arguments.json.write_text(report.as_json(results))

    print(f"Median of {arguments.rounds} at scale {arguments.scale:g}, on an emulated link of {arguments.latency} ms.")
    print(f"{os.cpu_count()} cores, {platform.platform()}, a {binary('lsm-mount').parent.name} build.\n")
    print(report.table(results))
    if failed:
        sys.exit(f"These failed, for the reasons above: {', '.join(failed)}")


main()

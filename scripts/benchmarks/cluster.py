"""What one daemon serves to a cluster's executors: cached bytes and small calls, over TLS on loopback."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from scripts.benchmarks.filesystems import remote_folder
from scripts.benchmarks.harness import OURS, Bench, Sample, Scenario, Trial, check
from tests.support.executor import ON_LOOPBACK, Executor
from tests.support.mount import MIB, noise

READERS = (1, 8, 64)
# What Spark asks for once it reads a file in order.
BLOCK = 4 * MIB
SECONDS = 2
PATH = "Files/cluster/data.bin"
ENDINGS = (" over TLS", " over TLS, for each core that the daemon uses")


def read_blocks(executor: Executor, content: bytes) -> Iterator[float]:
    handle = executor.open(path=PATH)["handle"]
    while True:
        for offset in range(0, len(content), BLOCK):
            block = executor.read(handle=handle, offset=offset, length=BLOCK)
            check(block[-32:] == content[offset + BLOCK - 32 : offset + BLOCK], "read the wrong bytes")
            yield len(block) / 1e6


def stat_calls(executor: Executor, content: bytes) -> Iterator[float]:
    while True:
        check(executor.stat(path=PATH)["size"] == len(content), "got the wrong size")
        yield 1 / 1000


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def together(count: int, work: Callable[[], Iterator[float]], daemon: int) -> tuple[float, float]:
    """How much `count` processes get done in a second, and in a second of the daemon's processor time."""
    forks = multiprocessing.get_context("fork")
    ready, total = forks.Barrier(count + 1, timeout=120), forks.Value("d", 0)

    def reader() -> None:
        steps, done = work(), 0.0
        next(steps)
        ready.wait()
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            done += next(steps)
        with total.get_lock():
            total.value += done

    processes = [forks.Process(target=reader) for _ in range(count)]
    for process in processes:
        process.start()
    ready.wait()
    began, used = time.monotonic(), cpu_seconds(daemon)
    for process in processes:
        process.join()
    check(not any(process.exitcode for process in processes), "a reader failed")
    return total.value / (time.monotonic() - began), total.value / (cpu_seconds(daemon) - used)


def readers(bench: Bench) -> Iterator[Scenario]:
    """The readers share the daemon's cores, so its rate for each core says more about a real cluster than the total."""
    content = noise(bench.scaled(32) * BLOCK)
    (remote_folder(bench, "cluster") / "data.bin").write_bytes(content)
    loads: list[tuple[str, int, Any, str]] = [(f"Cached reads by {n}", n, read_blocks, "MB/s") for n in READERS]
    loads.append((f"`stat` by {READERS[-1]}", READERS[-1], stat_calls, "thousand/s"))

    def workload(trial: Trial) -> None:
        mount = trial.lake.mount(**ON_LOOPBACK)
        contact = mount.api.serve_cluster()
        check(Executor(contact).get(PATH) == content, "the file differs")
        for row, count, load, unit in loads:
            rates = together(count, lambda load=load: load(Executor(contact), content), mount.process.pid)
            trial.samples += [(row + end, Sample(rate, unit=unit)) for end, rate in zip(ENDINGS, rates, strict=True)]

    yield Scenario({row + end: [] for row, *_ in loads for end in ENDINGS}, {OURS: workload})


MAKERS = [readers]

"""Runs contenders in turn, and keeps each time with the traffic that the emulator saw meanwhile."""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.support.emulator import Emulator
from tests.support.mount import Lake

OURS = "ours"
MAX_IN_FLIGHT = 64


class WrongResult(Exception):
    """A contender returned something other than what was stored."""


def check(holds: bool, what: str) -> None:
    if not holds:
        raise WrongResult(what)


@dataclass(frozen=True)
class Sample:
    value: float
    requests: float = 0
    bytes: float = 0
    unit: str = "s"


@dataclass
class Bench:
    """What all scenarios share."""

    folder: Path
    emulator: Emulator
    scale: float
    link: dict[str, int]
    profiles: list[str]

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))


@dataclass
class Trial:
    """One run of one contender, with an empty folder and an empty state root."""

    bench: Bench
    contender: str
    lake: Lake
    samples: list[tuple[str, Sample]] = field(default_factory=list)
    # To empty once the contender has stopped, and so can put nothing back.
    uploads_to: Path | None = None

    def enter(self, context: AbstractContextManager[Any]) -> Any:
        """Enters a context that ends with the trial."""
        return self.lake.cleanup.enter_context(context)

    @contextmanager
    def timing(self, row: str) -> Iterator[None]:
        self.bench.emulator.reset()
        began = time.perf_counter()
        yield
        seconds = time.perf_counter() - began
        seen = self.bench.emulator.stats()
        if self.contender == OURS:
            check(seen["max_in_flight"] <= MAX_IN_FLIGHT, f"{seen['max_in_flight']} requests were in flight at once")
        moved = seen["data_bytes"] + seen["listing_bytes"] + seen["uploaded_bytes"]
        self.samples.append((row, Sample(seconds, seen["requests"], moved)))


# A row's median for each contender. Of `rclone/tuned` and `rclone/default`, the better is also under `rclone`.
Medians = dict[str, Sample]
# Gives what was measured beside what was wanted, and whether that is enough.
Target = Callable[[Medians], tuple[str, bool]]


@dataclass
class Scenario:
    """Rows that are measured together, such as a cold read and the warm one after it."""

    rows: dict[str, list[Target]]
    contenders: dict[str, Callable[[Trial], None]]


class Results:
    def __init__(self) -> None:
        self.targets: dict[str, list[Target]] = {}
        self.samples: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
        self.discarded: list[str] = []

    def medians(self, row: str) -> Medians:
        medians = {}
        for contender, samples in self.samples[row].items():
            columns = zip(*((sample.value, sample.requests, sample.bytes) for sample in samples), strict=True)
            medians[contender] = Sample(*map(statistics.median, columns), unit=samples[0].unit)
        for contender, median in sorted(medians.items(), key=lambda pair: pair[1].value):
            medians.setdefault(contender.partition("/")[0], median)
        return medians

    def run(self, bench: Bench, scenario: Scenario, rounds: int) -> None:
        """Each round starts with another contender, so that drift in the machine's speed favours none."""
        names = list(scenario.contenders)
        for turn in range(rounds):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                label = f"{next(iter(scenario.rows))}: {name}, round {turn + 1}"
                print(label, file=sys.stderr)
                try:
                    for row, sample in run_trial(bench, name, scenario.contenders[name]):
                        self.samples[row][name].append(sample)
                except WrongResult as wrong:
                    if name == OURS:
                        raise
                    self.discarded.append(f"{label}: {wrong}")
        self.targets |= scenario.rows


def run_trial(bench: Bench, name: str, contender: Callable[[Trial], None]) -> list[tuple[str, Sample]]:
    folder = Path(tempfile.mkdtemp(dir=bench.folder))
    # What the last trial wrote must not be flushed on this one's time.
    os.sync()
    with ExitStack() as cleanup:
        trial = Trial(bench, name, Lake(folder, bench.emulator, cleanup))
        contender(trial)
    shutil.rmtree(folder)
    if trial.uploads_to:
        shutil.rmtree(trial.uploads_to)
        trial.uploads_to.mkdir()
    return trial.samples

"""Seeded random operations agree with a plain directory, while others write to OneLake."""

import errno
import hashlib
import random
from collections import Counter

import pytest

from tests.filesystem.model import NAMES, ApiReference, Posix, RemoteWriter, Step, ThroughApi, version_content
from tests.support.mount import SEED, SOAK, ApiError, noise, snapshot, write_tree

SEEDS = range(SEED, SEED + (10 if SOAK else 1))
STEPS = 600 if SOAK else 400
LOOKS = ("read", "stat", "list")


def brief(value):
    """Keeps megabytes out of a failure's report."""
    if isinstance(value, dict):
        return {name: brief(content) for name, content in value.items()}
    return f"{len(value)} bytes {hashlib.sha1(value).hexdigest()[:8]}" if isinstance(value, bytes) else value


class Run:
    def __init__(self, lake, write_mode, interface, seed):
        self.lake, self.rng, self.remote = lake, random.Random(seed), lake.files / "model"
        self.writes_through, self.mounted = write_mode == "writethrough", interface == "fuse"
        self.reference = (ApiReference if interface == "api" else Posix)(lake.folder / "reference")
        # Paths that the sandbox has changed, where OneLake's later changes need not show.
        self.touched = set()
        self.outcomes = Counter()
        for name in NAMES[:3]:
            tree = {f"{name}/a": noise(1_500_000, seed), f"{name}/b/a": b"1", f"{name}/b/b": b"", f"{name}/é#": b"2"}
            write_tree(self.remote, tree)
            write_tree(self.reference.root, tree)
        self.writer = RemoteWriter(lake.files / "contended", lake.folder / "scratch", seed)
        files_mode = "lazy" if self.mounted else "mirror"
        self.mount = lake.mount(write_mode=write_mode, files_mode=files_mode, cache_max_size="16MiB")
        self.through_api = ThroughApi(self.mount, "Files/model")
        self.product = self.through_api if interface == "api" else Posix(self.mount.files / "model")
        if interface == "directory":
            self.mount.api.lay_out(path="Files/model", recursive=True)

    def operate(self):
        step = Step(self.rng, self.reference.OPERATIONS, self.reference.root)
        if self.reference.is_specified(step):
            expected = brief(self.reference.apply(step))
            print(step, "->", expected)
            assert brief(self.product.apply(step)) == expected, step
            self.outcomes["operations"] += 1
            if step.operation not in LOOKS and not isinstance(expected, str):
                self.touched |= {step.path, step.target} if step.operation.startswith(("ren", "cop")) else {step.path}

    def change_onelake(self):
        """Wherever the sandbox has changed nothing, a change on OneLake must show."""
        self.settle()
        step = Step(self.rng, ["write", "write", "unlink", "mkdir"], self.reference.root)
        untouched = not any(step.path.is_relative_to(path) or path.is_relative_to(step.path) for path in self.touched)
        if (self.writes_through or untouched) and (self.remote / step.path).parent.is_dir():
            print("on OneLake:", step)
            assert Posix(self.remote).apply(step) == Posix(self.reference.root).apply(step)
            self.mount.api.refresh()

    def read_contended(self):
        try:
            content = (
                (self.mount.files / "contended").read_bytes() if self.mounted else self.mount.api.get("Files/contended")
            )
        except OSError as error:
            assert error.errno == errno.ESTALE
        except ApiError as error:
            assert error.kind == "stale"
        else:
            assert brief(content) == brief(version_content(int.from_bytes(content[:8])))
            self.outcomes["contended reads"] += 1

    def restart(self):
        self.settle()
        print("restart")
        self.mount.restart()

    def refresh(self):
        print("refresh")
        self.mount.api.refresh()

    def settle(self):
        self.reference.release_all()
        self.product.release_all()
        self.mount.api.flush()

    def compare(self):
        self.settle()
        assert brief(self.product.snapshot()) == brief(self.reference.snapshot())
        assert brief(self.through_api.snapshot()) == brief(self.reference.snapshot())
        if self.writes_through:
            assert brief(snapshot(self.remote, folders=True)) == brief(self.reference.snapshot())
        else:
            assert self.lake.emulator.changes() == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("interface", ["api", "fuse", "directory"])
def test_random_operations_agree_with_a_plain_directory(lake, write_mode, interface, seed):
    run = Run(lake, write_mode, interface, seed)
    weights = {run.operate: 85, run.change_onelake: 5, run.read_contended: 6, run.refresh: 2, run.restart: 1}
    run.writer.start()
    try:
        for action in run.rng.choices(list(weights), list(weights.values()), k=STEPS):
            action()
        run.compare()
        run.restart()
        run.compare()
    finally:
        run.writer.stop()
    assert run.outcomes["operations"] > STEPS / 2 and run.outcomes["contended reads"] > 0

"""Random operations, applied alike to the product and to a plain directory."""

import errno
import os
import random
import shutil
import threading
from pathlib import Path

from tests.support.mount import KIB, MIB, ApiError, noise, snapshot

# Few names and little depth, so that operations keep running into each other.
NAMES = ["a", "b", "c d", "é#"]
# Mostly small, with some that span several of the cache's blocks.
SIZES = [0, 1, 100, 100, 5 * KIB, 5 * KIB, 70 * KIB, MIB + 1]


class Posix:
    """System calls under a root, which is the mount or the reference."""

    OPERATIONS = (
        *("read", "stat", "list", "write", "write", "create_new", "append", "patch", "truncate", "mkdir", "mkdir"),
        *("unlink", "rmdir", "rmtree", "rename", "rename", "hold", "write_held", "read_held", "release"),
    )

    def __init__(self, root):
        self.root, self.held = root, []

    def apply(self, step):
        """The result, or the name of the error."""
        try:
            return getattr(self, step.operation)(self.root / step.path, step)
        except OSError as error:
            return errno.errorcode.get(error.errno, str(error))

    def snapshot(self):
        return snapshot(self.root, folders=True)

    def is_specified(self, _):
        return True

    def release_all(self):
        while self.held:
            os.close(self.held.pop())

    def read(self, path, _):
        return path.read_bytes()

    def stat(self, path, _):
        size = path.stat().st_size
        return "folder" if path.is_dir() else size

    def list(self, path, _):
        return sorted(os.listdir(path))

    def write(self, path, step, mode="wb"):
        with open(path, mode) as opened:
            opened.write(step.data)

    def create_new(self, path, step):
        self.write(path, step, "xb")

    def append(self, path, step):
        self.write(path, step, "ab")

    def patch(self, path, step):
        with open(path, "r+b") as opened:
            opened.seek(step.offset)
            opened.write(step.data)

    def truncate(self, path, step):
        os.truncate(path, step.offset)

    def mkdir(self, path, _):
        path.mkdir()

    def unlink(self, path, _):
        path.unlink()

    def rmdir(self, path, _):
        path.rmdir()

    def rmtree(self, path, _):
        shutil.rmtree(path)

    def rename(self, path, step):
        path.rename(self.root / step.target)

    def hold(self, path, _):
        self.held.append(os.open(path, os.O_RDWR))

    def write_held(self, _, step):
        return self.held and os.pwrite(self.held[step.seed % len(self.held)], step.data, step.offset)

    def read_held(self, _, step):
        return self.held and os.pread(self.held[step.seed % len(self.held)], 4 * MIB, 0)

    def release(self, _, step):
        if self.held:
            os.close(self.held.pop(step.seed % len(self.held)))


class ApiReference(Posix):
    """What the local API promises, on a plain directory. Failures are not told apart."""

    OPERATIONS = (
        *("read", "stat", "list", "write", "write", "create_new", "append", "mkdirs", "unlink", "rmtree"),
        *("rename", "rename_new", "copy"),
    )

    def apply(self, step):
        result = super().apply(step)
        return "failed" if isinstance(result, str) and result != "folder" else result

    def write(self, path, step, mode="wb"):
        path.parent.mkdir(parents=True, exist_ok=True)
        super().write(path, step, mode)

    def mkdirs(self, path, _):
        path.mkdir(parents=True, exist_ok=True)

    def unlink(self, path, _):
        path.rmdir() if path.is_dir() else path.unlink()

    def rmtree(self, path, _):
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def rename_new(self, path, step):
        if (self.root / step.target).exists():
            raise FileExistsError
        self.rename(path, step)

    def copy(self, path, step):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, self.root / step.target)

    def is_specified(self, step):
        """Whether the API's documentation says what this step does."""
        path, target = self.root / step.path, self.root / step.target
        match step.operation:
            case "list":
                return not path.is_file()
            case "copy":
                return target.parent.is_dir() and not target.exists() and not target.is_relative_to(path)
            case "rename" | "rename_new":
                return path != target
        return True


class ThroughApi:
    """The same operations through the local API."""

    def __init__(self, mount, root):
        self.mount, self.root = mount, root

    def apply(self, step):
        api, path, target = self.mount.api, f"{self.root}/{step.path}", f"{self.root}/{step.target}"
        calls = {
            "read": lambda: api.get(path),
            "stat": lambda: "folder" if (entry := api.stat(path=path))["kind"] == "directory" else entry["size"],
            "list": lambda: api.names(path),
            "write": lambda: api.put(path, step.data),
            "create_new": lambda: api.put(path, step.data, "new"),
            "append": lambda: api.put(path, step.data, "append"),
            "mkdirs": lambda: api.mkdirs(path=path),
            "unlink": lambda: api.delete(path=path, recursive=False),
            "rmtree": lambda: api.delete(path=path, recursive=True),
            "rename": lambda: api.move(path, target, overwrite=True),
            "rename_new": lambda: api.move(path, target),
            "copy": lambda: api.call("copy", {"from": path, "to": target, "overwrite": False}),
        }
        try:
            return calls[step.operation]()
        except ApiError as error:
            expected = ("not_found", "exists", "not_a_directory", "is_a_directory", "not_empty", "invalid")
            return "failed" if error.kind in expected else str(error)

    def snapshot(self, folder=""):
        tree = {}
        for entry in self.mount.api.list(path=f"{self.root}/{folder}"):
            path = folder + entry["name"]
            if entry["kind"] == "directory":
                tree |= {path: None} | self.snapshot(f"{path}/")
            else:
                tree[path] = self.mount.api.get(f"{self.root}/{path}")
        return tree

    def release_all(self):
        """The API's handles last one step."""


class Step:
    def __init__(self, rng, operations, reference):
        existing = sorted(path.relative_to(reference) for path in reference.rglob("*"))
        folders = [Path(), *(path for path in existing if (reference / path).is_dir() and len(path.parts) < 3)]

        def choose(share_existing):
            if existing and rng.random() < share_existing:
                return rng.choice(existing)
            parent = rng.choice(folders) if rng.random() < 0.9 else Path(rng.choice(NAMES))
            return parent / rng.choice(NAMES)

        self.operation = rng.choice(operations)
        self.path = choose(0.2 if self.operation in ("write", "create_new", "mkdir", "mkdirs") else 0.85)
        self.target = choose(0.2)
        self.size, self.offset, self.seed = rng.choice(SIZES), rng.choice(SIZES), rng.randrange(1 << 30)

    @property
    def data(self):
        return noise(self.size, self.seed)

    def __repr__(self):
        return f"{self.operation} {str(self.path)!r} to={str(self.target)!r} size={self.size} offset={self.offset}"


def version_content(version):
    """Each version has its own size and bytes, and starts with its number."""
    return version.to_bytes(8) * (1 + version * 104_729 % (300 * KIB))


class RemoteWriter(threading.Thread):
    """Keeps replacing one file on OneLake, as another engine would."""

    def __init__(self, path, scratch, seed):
        super().__init__(daemon=True)
        self.path, self.scratch, self.rng, self.done = path, scratch, random.Random(seed), threading.Event()
        self.version = 0
        self.replace()

    def replace(self):
        self.version += 1
        self.scratch.write_bytes(version_content(self.version))
        self.scratch.replace(self.path)

    def run(self):
        while not self.done.wait(self.rng.uniform(0.005, 0.1)):
            self.replace()

    def stop(self):
        self.done.set()
        self.join()

"""`python -m local_spark_mcp.fabric_packages`: Fabric's common Python libraries, at its versions."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from local_spark_mcp import installed, spark

INCOMPLETE, SOME_SKIPPED = 1, 2
_LIST_VERSIONS = (
    "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"
)


def plan(profile: str) -> list[str]:
    """The pins of the profile's `-packages` extra, which are written only in this package's metadata."""
    listed = map(Requirement, metadata.requires(installed.PACKAGE) or [])
    extra = {"extra": canonicalize_name(f"{profile}-packages")}
    return [f"{each.name}{each.specifier}" for each in listed if each.marker and each.marker.evaluate(extra)]


def status(profile: str, python: str | None = None) -> dict[str, Any]:
    if python:
        found = json.loads(
            subprocess.run([python, "-P", "-c", _LIST_VERSIONS], stdout=subprocess.PIPE, check=True).stdout
        )
    else:
        found = {each.name: each.version for each in reversed(list(metadata.distributions()))}
    versions = {canonicalize_name(name): version for name, version in found.items() if name}
    pins, missing, mismatched = plan(profile), [], {}
    for pin in pins:
        wanted = Requirement(pin)
        version = versions.get(canonicalize_name(wanted.name))
        if version is None:
            missing.append(pin)
        elif not wanted.specifier.contains(version):
            mismatched[pin] = version
    complete = bool(pins) and not missing and not mismatched
    return {"profile": profile, "total": len(pins), "complete": complete, "missing": missing, "mismatched": mismatched}


def install(profile: str, python: str, dry_run: bool) -> dict[str, Any]:
    """All at once, and if that fails one by one, so that a library with no wheel here costs only itself."""
    before = status(profile, python)
    wanted = [*before["missing"], *before["mismatched"]]
    uv = shutil.which("uv")
    installer = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
    # Every pin each time, or one library would upgrade another past Fabric's version.
    command = [*installer, *plan(profile)]

    def succeeds(arguments: list[str]) -> bool:
        return subprocess.run(arguments, stdout=sys.stderr).returncode == 0

    skipped: list[str] = []
    if wanted and not dry_run and not succeeds(command):
        held = [pin for pin in plan(profile) if pin not in wanted]
        for pin in wanted:
            (held if succeeds([*installer, *held, pin]) else skipped).append(pin)
    return (before if dry_run else status(profile, python)) | {"command": shlex.join(command), "skipped": skipped}


def main() -> int:
    profiles = spark.manifest()["profiles"]
    parser = argparse.ArgumentParser(prog="python -m local_spark_mcp.fabric_packages", description=__doc__)
    parser.add_argument("action", choices=("plan", "status", "install"))
    parser.add_argument("--profile", choices=profiles, help="default: the installed one")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to look at or install into")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    profile = args.profile or installed.profile() or parser.error("no profile is installed; pass --profile")

    try:
        if args.action == "plan":
            result = {"profile": profile, "packages": plan(profile)}
        else:
            result = (
                status(profile, args.python) if args.action == "status" else install(profile, args.python, args.dry_run)
            )
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: cannot run {args.python}: {error}")
    lines = (f"{key}: {' '.join(value) if isinstance(value, list | dict) else value}" for key, value in result.items())
    print(json.dumps(result, indent=2) if args.json else "\n".join(lines))
    if result.get("skipped"):
        return SOME_SKIPPED
    return 0 if args.action == "plan" or args.dry_run or result["complete"] else INCOMPLETE


if __name__ == "__main__":
    sys.exit(main())

"""`python -m local_spark_mcp.healthcheck`: whether Spark could start, without starting it."""

import argparse
import dataclasses
import json
import platform
import sys
from typing import Any

from local_spark_mcp import _native, fabric_packages, installed, protocol, spark
from local_spark_mcp.kernel.core import configured_options


def report(profile: str | None, options: spark.SparkOptions) -> dict[str, Any]:
    options = dataclasses.replace(options, profile=profile or options.profile)
    try:
        checked, problems = spark.check(options), []
    except spark.SetupError as error:
        checked, problems = {}, [str(error)]
    return {
        "package": "local-spark-mcp",
        "version": _native.VERSION,
        "protocol_version": protocol.VERSION,
        "python": platform.python_version(),
        "python_executable": sys.executable,
        "platform": sys.platform,
        "installed": {name: installed.version(name) for name in ("pyspark", "delta-spark")},
        "ok": not problems,
        "problems": problems,
        "warnings": checked.get("warnings", []),
        "profile": checked.get("profile"),
        "profile_declared": options.profile,
        "fabric_packages": fabric_packages.status(checked["profile"]) if checked else None,
        "java_home": checked.get("java_home"),
        "hadoop_home": options.hadoop_home and str(options.hadoop_home),
        "jar": None,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m local_spark_mcp.healthcheck", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--profile", help="the profile that should be installed")
    args = parser.parse_args()
    try:
        found = report(args.profile, configured_options())
    except ValueError as error:
        sys.exit(f"error: {error}")
    if args.json:
        print(json.dumps(found, indent=2))
    else:
        print(*(f"{key}: {found[key]}" for key in ("version", "python", "profile", "java_home", "ok")), sep="\n")
        print(*(f"{kind}: {text}\n" for kind in ("warning", "problem") for text in found[f"{kind}s"]), sep="", end="")
    return 0 if found["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())

"""Asks the Rust runtime which profile and Java to use, and has it make the jars ready."""

import platform
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import util
from pathlib import Path
from typing import Any

from local_spark_mcp import _native, installed

# Held while jars are fetched and compiled, which takes long enough to be seen only at the first start.
preparing = threading.Lock()


@dataclass
class SparkOptions:
    profile: str | None = None
    app_name: str = "local-spark-mcp"
    master: str = "local[*]"
    driver_address: str | None = None
    driver_memory: str | None = None
    extra_configs: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    java_home: str | Path | None = None
    hadoop_home: str | Path | None = None
    extra_jars: list[str] = field(default_factory=list)
    extra_packages: list[str] = field(default_factory=list)
    state_root: str | Path = "~/.local-spark"
    log_file: str | Path | None = None
    # Takes secrets out of a line on its way to the log.
    redact: Callable[[str], str] = str


def manifest() -> dict[str, Any]:
    """The content of `profiles.json`."""
    return {"schema": 1, "profiles": {profile["name"]: profile for profile in _native.profiles()}}


def check(options: SparkOptions) -> dict[str, Any]:
    """Chooses the profile and the Java. Needs neither a JVM nor the network."""
    return _native.check_runtime(_environment(options))


def warm(options: SparkOptions, archive: bool = True) -> dict[str, Any]:
    """Fetches and compiles all that Spark needs, so that it can later start offline, and with `archive` quickly."""
    with tempfile.TemporaryDirectory() as scratch:
        launch = prepare(options, Path(scratch))
    if archive and launch["archive_recipe"]:
        _native.make_archive(launch["archive_recipe"])
    return {key: launch[key] for key in ("profile", "java_home", "warnings", "ivy_dir", "user_jars", "class_path")}


def prepare(options: SparkOptions, scratch: Path) -> dict[str, Any]:
    """How to start the JVM and Spark. `scratch` is a private folder that lasts as long as they do."""
    pyspark = util.find_spec("pyspark")
    request = dict(
        _environment(options),
        spark_home=Path(pyspark.origin).parent if pyspark and pyspark.origin else "",
        state_root=Path(options.state_root).expanduser(),
        scratch=scratch,
        master=options.master,
        driver_address=options.driver_address,
        driver_memory=options.driver_memory,
        extra_configs=options.extra_configs,
        extra_jars=options.extra_jars,
        extra_packages=options.extra_packages,
    )
    return _native.prepare_runtime(request)


def _environment(options: SparkOptions) -> dict[str, Any]:
    versions = {
        "python": platform.python_version(),
        "pyspark": installed.version("pyspark"),
        "delta_spark": installed.version("delta-spark"),
    }
    return {"profile": options.profile, "java_home": options.java_home, "installed": versions}

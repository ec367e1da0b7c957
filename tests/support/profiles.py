"""The two Fabric runtimes, and the virtual environment that `scripts/setup` makes for each."""

import functools
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
DEFAULT_PROFILE = "fabric-2.0"
PROFILES = {DEFAULT_PROFILE: CHECKOUT / ".venv", "fabric-1.3": CHECKOUT / ".venv-1.3"}


def command(name, profile=DEFAULT_PROFILE):
    """The path of `python`, `lsm` or another installed command."""
    return str(PROFILES[profile] / "bin" / name)


@functools.cache
def java_home(profile=DEFAULT_PROFILE):
    """The Java that we would choose. Stock Spark takes the one on the PATH, which may be too new for it."""
    source = "from local_spark_mcp.spark.runtime import *; print(check(SparkOptions())['java_home'])"
    return subprocess.check_output([command("python", profile), "-c", source], text=True).strip()

"""Takes the place of `pyspark.daemon`, so that UDFs have the same hooks as cells."""

import runpy
import sys

from local_spark_mcp import hooks, notebookutils
from local_spark_mcp.daemon import Daemon

# Windows cannot fork, so there Spark has no daemon, and starts each worker itself.
ROLE = "worker" if sys.platform == "win32" else "daemon"

if __name__ == "__main__":
    daemon = Daemon()
    hooks.install(daemon, daemon.call("info"))
    notebookutils.install()
    runpy.run_module(f"pyspark.{ROLE}", run_name="__main__", alter_sys=True)

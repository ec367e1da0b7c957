"""Takes the place of `pyspark.daemon`, so that UDFs have the same hooks as cells."""

import runpy

from local_spark_mcp import hooks, notebookutils
from local_spark_mcp.daemon import Daemon

if __name__ == "__main__":
    daemon = Daemon()
    hooks.install(daemon, daemon.call("info"))
    notebookutils.install()
    runpy.run_module("pyspark.daemon", run_name="__main__", alter_sys=True)

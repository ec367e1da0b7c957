"""`python -m local_spark_mcp.server` is the `local-spark-mcp` command."""

import sys

from local_spark_mcp._native import server_main

if __name__ == "__main__":
    sys.exit(server_main())

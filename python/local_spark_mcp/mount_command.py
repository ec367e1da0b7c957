"""`python -m local_spark_mcp.mount_command` is the `lsm-mount` command."""

import sys

from local_spark_mcp._native import mount_main

if __name__ == "__main__":
    sys.exit(mount_main())

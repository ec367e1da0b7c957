"""`python -m local_spark_mcp.worker --port N [--control-port M]`: a kernel for the MCP server or another host."""

import argparse
import faulthandler
import os
import sys
import time

from local_spark_mcp import _native
from local_spark_mcp.kernel import waits
from local_spark_mcp.kernel.output import Output
from local_spark_mcp.protocol.serve import Worker

SECRET_VARIABLE = "LOCAL_SPARK_WORKER_SECRET"


def connect(port: int, secret: str | None) -> _native.Channel:
    channel = _native.Channel(port)
    if secret:
        channel.send({"secret": secret}, [])
    return channel


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m local_spark_mcp.worker", description="Serves the worker protocol.")
    parser.add_argument("--port", type=int, required=True, help="the host's data port on 127.0.0.1")
    parser.add_argument("--control-port", type=int, help="its control port")
    args = parser.parse_args()

    secret = os.environ.pop(SECRET_VARIABLE, None)
    try:
        data = connect(args.port, secret)
        control = connect(args.control_port, secret) if args.control_port else None
    except OSError as error:
        sys.exit(f"cannot connect to the host on 127.0.0.1: {error}")

    # Fabric's machines keep UTC, and PySpark turns timestamps into local time.
    os.environ["TZ"] = "UTC"
    if sys.platform == "win32":
        waits.install()
    else:
        time.tzset()
    # From here on stderr is a cell's, so last words need a copy of the real one.
    with open(os.dup(2), "w", buffering=1) as log:
        faulthandler.enable(log, all_threads=False)
        output = Output()
        with output.captured():
            Worker(data, control, output, log).serve()


if __name__ == "__main__":
    main()

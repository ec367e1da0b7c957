"""`python -m local_spark_mcp.warm`: fetches and builds all that Spark needs, so that it later starts offline."""

import argparse
import os
import sys

from local_spark_mcp import spark
from local_spark_mcp.kernel.core import configured_options


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m local_spark_mcp.warm", description=__doc__)
    parser.add_argument("--ivy", metavar="DIR", help="Ivy's folder, for spark.packages")
    parser.add_argument("--java-home", metavar="PATH")
    parser.add_argument("--quiet", action="store_true")
    args = parser.parse_args()
    try:
        options = configured_options()
        options.java_home = args.java_home or options.java_home
        options.extra_configs |= {"spark.jars.ivy": os.path.abspath(args.ivy)} if args.ivy else {}
        ready = spark.warm(options)
    except (spark.SetupError, ValueError) as error:
        sys.exit(f"error: {error}")
    if not args.quiet:
        print(*(f"warning: {warning}\n" for warning in ready["warnings"]), sep="", end="", file=sys.stderr)
        print(f"{ready['profile']} is ready, with the Java at {ready['java_home']}")


if __name__ == "__main__":
    main()

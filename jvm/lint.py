"""Compiles the Java with `javac -Xlint` against the Spark of the Python that runs this. Usage: lint.py [STATE_ROOT]"""

import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from local_spark_mcp.spark import SparkOptions, warm

here = Path(__file__).parent
options = SparkOptions(state_root=sys.argv[1]) if sys.argv[1:] else SparkOptions()
class_path = warm(options, archive=False)["class_path"]
sources = [*here.glob("common/*/*.java"), *here.glob(f"spark{version('pyspark').split('.')[0]}/*/*.java")]
# The two warnings left out are about Spark's jars. Java 8 is the oldest that a profile runs on.
checks = ["-Xlint:all,-path,-classfile,-options", "-Werror", "--release", "8", "-proc:none"]
with tempfile.TemporaryDirectory() as classes:
    sys.exit(subprocess.call(["javac", *checks, "-d", classes, "-cp", class_path, *sources]))

"""Real Spark and Delta over the daemon's lakehouse. Importing this imports no part of PySpark."""

from local_spark_mcp._native import SetupError

from .engine import Engine, start
from .runtime import SparkOptions, check, manifest, warm

__all__ = ["Engine", "SetupError", "SparkOptions", "check", "manifest", "start", "warm"]

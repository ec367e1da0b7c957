"""Real Spark and Delta over the daemon's lakehouse. Importing this imports no part of PySpark."""

from .engine import Engine, start
from .runtime import SetupError, SparkOptions, check, manifest, warm
from .tables import row_diff, snapshot

__all__ = ["Engine", "SetupError", "SparkOptions", "check", "manifest", "row_diff", "snapshot", "start", "warm"]

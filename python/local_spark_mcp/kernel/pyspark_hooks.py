"""Makes PySpark start the kernel's Spark when it first needs a JVM, and keeps a cell from stopping it."""

from __future__ import annotations

import functools
import importlib
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import scope

# PySpark looks at one of these before anything that needs the JVM, even `F.col`.
_JVM_ATTRIBUTES = ("_active_spark_context", "_gateway", "_jvm")
# The name of the thread that starts Spark.
STARTER = "spark-start"


class _JvmOnDemand:
    """A class attribute of `SparkContext`. Reading it starts Spark, which puts the real value in its place."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, _instance: object, owner: type) -> Any:
        running = scope.find()
        if running is None or threading.current_thread().name == STARTER:
            return None
        running.kernel.spark.session(running.context)
        return getattr(owner, self._name)


def forget_jvm() -> None:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    SparkSession._instantiatedSession = SparkSession._activeSession = None
    for name in _JVM_ATTRIBUTES:
        setattr(SparkContext, name, _JvmOnDemand(name))


def start_on_first_use(sql: Any) -> None:
    from pyspark import SparkContext

    if vars(SparkContext)["_gateway"] is None:
        forget_jvm()
    builder, get_or_create = sql.SparkSession.Builder, sql.SparkSession.Builder.getOrCreate

    @functools.wraps(get_or_create)
    def running_session(self: Any) -> Any:
        if running := scope.find():
            running.kernel.spark.session(running.context)
            # The session exists, so these would change nothing but what `spark.conf` reports.
            for key in ("spark.master", "spark.remote"):
                self._options.pop(key, None)
        return get_or_create(self)

    builder.getOrCreate = running_session
    owners: list[Any] = [sql.SparkSession, SparkContext]
    for owner in owners:
        owner.stop = _unless_shared(owner.stop)
    # These repeat on stderr, with a whole stack, what the exception says.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        with suppress(ImportError):
            importlib.import_module("pyspark.logger").PySparkLogger.getLogger(name).disabled = True
    # py4j logs each closed connection, and each interrupt with its stack.
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    logging.getLogger().addFilter(lambda record: "py4j" not in record.pathname)


def _unless_shared(stop: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(stop)
    def keep_running(self: Any) -> None:
        running = scope.find()
        if running and running.kernel.spark.engine:
            running.kernel.output.notify("stop() left Spark running for the next cell; reset_runtime ends it")
        else:
            stop(self)

    return keep_running

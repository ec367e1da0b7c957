"""Starts Spark when something first needs it, and ties its jobs to the scope that asked for them."""

from __future__ import annotations

import importlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any, cast

from local_spark_mcp import spark
from local_spark_mcp.daemon import Daemon
from local_spark_mcp.hooks.imports import when_imported

from . import scope
from .pyspark_hooks import STARTER, forget_jvm, start_on_first_use
from .scope import Context, Json, Scope

DEFAULT_CONTEXT = "default"
# Short enough that a stop is noticed at once on a thread that signals do not reach.
_POLL_SECONDS = 0.1
# A JVM thread ends within milliseconds of its interrupt, unless it is planning a query.
_UNWIND_SECONDS = 1.0


class Lazy:
    """Stands in a namespace for `spark` or the like, until it is used."""

    __slots__ = ("_kind", "_load", "_name")

    def __init__(self, name: str, load: Callable[[], Any], kind: Callable[[], type] | None = None) -> None:
        object.__setattr__(self, "_kind", kind)
        object.__setattr__(self, "_name", name)
        object.__setattr__(self, "_load", load)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._load(), name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._load()(*args, **kwargs)

    def __dir__(self) -> list[str]:
        return dir(self._load())

    def __repr__(self) -> str:
        return f"<{self._name}, which loads on first use>"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this, and a look through all variables must not start Spark."""
        try:
            return cast(type, self._kind() if self._kind else type(self._load()))
        except ImportError:
            return Lazy


class SparkService:
    def __init__(self, options: spark.SparkOptions, daemon: Daemon, notify: Callable[[str], None]) -> None:
        self.options = options
        self.engine: spark.Engine | None = None
        self._daemon, self._notify = daemon, notify
        self._start: Future[spark.Engine] | None = None
        self._lock = threading.RLock()
        when_imported("pyspark.sql", start_on_first_use)

    @property
    def starting(self) -> bool:
        return self._start is not None and not self._start.done()

    @property
    def dead(self) -> bool:
        return self.engine is not None and not self.engine.alive()

    def names(self, context: Context) -> dict[str, Any]:
        """What Fabric binds in a Spark notebook, and the usual aliases."""
        module = importlib.import_module
        return {
            "spark": Lazy("spark", lambda: self.session(context), lambda: module("pyspark.sql").SparkSession),
            "sc": Lazy("sc", lambda: self.session(context).sparkContext, lambda: module("pyspark").SparkContext),
            "F": Lazy("F", lambda: module("pyspark.sql.functions")),
            "T": Lazy("T", lambda: module("pyspark.sql.types")),
            "Window": Lazy("Window", lambda: module("pyspark.sql").Window),
        }

    def start(self) -> spark.Engine:
        """The start has a thread of its own, so an interrupt ends the wait and leaves PySpark whole."""
        with self._lock:
            if self._start is None or (self._start.done() and self._start.exception()):
                self._start = Future()
                starter = threading.Thread(target=self._run_start, args=[self._start], name=STARTER, daemon=True)
                # Spark is the session's, even if a child notebook is the first to need it.
                scope.assign(starter, None)
                starter.start()
            started = self._start
        while not wait([started], _POLL_SECONDS).done:
            pass
        return started.result()

    def _run_start(self, started: Future[spark.Engine]) -> None:
        try:
            spark.check(self.options)
            from pyspark import SparkContext

            # The thread that waits for this one may hold the old lock.
            SparkContext._lock = threading.RLock()
            self.engine = spark.start(self.options, self._daemon)
            started.set_result(self.engine)
        except BaseException as error:
            with suppress(ImportError):
                forget_jvm()
            started.set_exception(error)

    def session(self, context: Context) -> Any:
        """The context's Spark session, started if need be."""
        engine = self.engine or self.start()
        with self._lock:
            if context.session is None:
                session = engine.session if context.id == DEFAULT_CONTEXT else engine.new_session()
                engine.use_lakehouse(session, context.lakehouse, context.schema)
                context.session = session
            confs, context.pending_confs = context.pending_confs, {}
        for key, value in confs.items():
            self._set_conf(context, key, value)
        running = scope.find()
        if running and running.context is context and running.thread is threading.current_thread():
            self._attach(engine, running)
        return context.session

    @contextmanager
    def with_confs(self, context: Context, confs: dict[str, str]) -> Iterator[None]:
        """Sets them for the length of the block, without starting Spark."""
        waiting, context.replaced_confs = dict(context.pending_confs), {}
        context.pending_confs |= confs
        try:
            if confs and self.engine:
                self.session(context)
            yield
        finally:
            for key in confs:
                context.pending_confs.pop(key, None)
            earlier = context.replaced_confs | waiting
            context.pending_confs |= {key: earlier[key] for key in confs.keys() & earlier.keys()}
            if confs and self.engine and not self.dead:
                self.session(context)

    def _set_conf(self, context: Context, key: str, value: str | None) -> None:
        conf = context.session.conf
        try:
            earlier = conf.get(key, None)
            if value is None:
                conf.unset(key)
            else:
                conf.set(key, value)
            context.replaced_confs.setdefault(key, earlier)
        except Exception as error:
            if "Cannot modify the value" not in str(error):
                raise
            self._notify(f"{key} is fixed when Spark starts; to set it, use [spark.extra_configs]")

    def _attach(self, engine: spark.Engine, running: Scope) -> None:
        if running.jvm_thread is not None:
            return
        session, tags = running.context.session, [each.id for each in running.lineage]
        running.jvm_thread = engine.attach_thread(session, running.id, running.description, tags)
        if running.parent is None:
            engine.make_default(session)
        self.bind(running.namespace)

    def bind(self, namespace: dict[str, Any]) -> None:
        """Puts the real objects in place of their stand-ins, which a UDF could not take along."""
        for name, value in list(namespace.items()):
            if type(value) is Lazy:
                namespace[name] = value._load()

    def cancel(self, running: Scope) -> None:
        """Cancels the scope's jobs, and for a request also those of threads that its cell started."""
        if self.engine is None or self.dead:
            return
        self.engine.session.sparkContext.cancelJobsWithTag(running.id)
        if running is scope.find() and running.parent is None:
            self._cancel_ungrouped(self.engine.session.sparkContext)

    def _cancel_ungrouped(self, context: Any) -> None:
        """A thread that a cell starts inherits neither its group nor its tag. Streaming queries have groups."""
        tracker = context.statusTracker()
        for job in set(tracker.getActiveJobsIds()) & set(tracker.getJobIdsForGroup(None)):
            context._jsc.sc().cancelJob(job)

    def unwind(self, running: Scope, idle: Scope, started: set[threading.Thread]) -> None:
        """After an interrupt, stops what the request left behind: its thread in the JVM, which would go on to its
        next job or commit, and the jobs of the threads that it `started`, for as long as `idle` is the root."""
        left = running.jvm_thread
        if self.engine is None or self.dead:
            return
        session: Any = self.engine.session

        def drain() -> None:
            with suppress(Exception):
                # Not `is_alive`: in Python 3.11 that turns false when a `join` is interrupted.
                while started.intersection(threading.enumerate()) and scope.find() in (running, idle):
                    self._cancel_ungrouped(session.sparkContext)
                    time.sleep(_POLL_SECONDS)

        self.cancel(running)
        stoppers = [threading.Thread(target=drain, name="spark-stop", daemon=True)]
        stoppers[0].start()
        if left is not None and not session._jvm.java.lang.Thread.currentThread().equals(left):
            stoppers.append(self.hound(running, left.isAlive))
        for stopper in stoppers:
            stopper.join(_UNWIND_SECONDS / len(stoppers))

    def hound(self, running: Scope, is_alive: Callable[[], bool]) -> threading.Thread:
        """Stops the scope's work in the JVM again and again, since one statement may run many jobs."""

        def repeat() -> None:
            # It fails only if the JVM is gone, and the work with it.
            with suppress(Exception):
                alive = True
                while alive and running.jvm_thread is not None:
                    if alive := is_alive():
                        running.jvm_thread.interrupt()
                    running.context.session.sparkContext.cancelJobsWithTag(running.id)
                    time.sleep(_POLL_SECONDS if alive else 0)

        thread = threading.Thread(target=repeat, name="spark-stop", daemon=True)
        thread.start()
        return thread

    def active_jobs(self) -> list[Json]:
        if self.engine is None or self.dead:
            return []
        store = self.engine.session.sparkContext._jsc.sc().statusStore()
        jobs = []
        for number in self.engine.session.sparkContext.statusTracker().getActiveJobsIds():
            job = store.job(number)
            description, group = (
                text.get() if text.isDefined() else None for text in (job.description(), job.jobGroup())
            )
            tasks = {"tasks_done": job.numCompletedTasks(), "tasks_total": job.numTasks() - job.numSkippedTasks()}
            jobs.append({"id": number, "name": job.name(), "description": description, "group": group, **tasks})
        return jobs

    def stop(self, wait_for_start: bool = True) -> None:
        """Leaves PySpark ready for another start."""
        if self._start is not None and wait_for_start:
            wait([self._start])
        if self.engine is not None:
            context: Any = self.engine.session.sparkContext
            if context._accumulatorServer:
                context._accumulatorServer.shutdown()
            context._gateway.close()
            self.engine.stop()
            self.engine = None
            forget_jvm()

"""A running Spark, tied to the daemon's lakehouse."""

from __future__ import annotations

import signal
import subprocess
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import catalog, delta_errors
from .jvm import Jvm
from .runtime import SparkOptions

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from local_spark_mcp.daemon import Daemon

# No tenant is known without a token, which the kernel never sees.
UNKNOWN_ID = "00000000-0000-0000-0000-000000000000"
# Freeing a heap of several gigabytes takes a good part of this.
EXIT_SECONDS = 1


def start(options: SparkOptions, daemon: Daemon) -> Engine:
    """Starts the JVM and a Spark session in the daemon's default lakehouse."""
    jvm = Jvm(options)
    try:
        engine = Engine(options, daemon, jvm)
    except BaseException:
        jvm.stop()
        raise
    jvm.speed_up_later_starts()
    return engine


class Engine:
    def __init__(self, options: SparkOptions, daemon: Daemon, jvm: Jvm) -> None:
        self._options, self._daemon, self._jvm = options, daemon, jvm
        self.session = _open_session(options, jvm)
        view: Any = self.session._jvm
        self._sessions = view.localspark.Sessions
        # Every cell calls these, and finding one is a call to the JVM too.
        self._begin_cell, self._make_default = self._sessions.beginCell, self._sessions.makeDefault
        self._take_notice = view.localspark.DefaultFileSystem.takeNotice
        catalog.install()
        delta_errors.install()
        info = daemon.call("info")
        self._shadow_epoch = info["shadow_epoch"]
        self._workspace = info["workspace"]
        self.use_lakehouse(
            self.session, daemon.call("lakehouse", name="default") if info["default_lakehouse"] else None
        )

    def new_session(self) -> SparkSession:
        """A session with its own confs, temporary views and current schema, in the daemon's default lakehouse."""
        session = self.session.newSession()
        self.use_lakehouse(session, self._lakehouse)
        return session

    def use_lakehouse(self, session: SparkSession, lakehouse: dict[str, Any] | None, schema: str | None = None) -> None:
        """Makes `lakehouse` the home of a session's unqualified names and relative paths."""
        home = lakehouse or {}
        default_fs = self._sessions.useLakehouse(
            session._jsparkSession, home.get("workspace_id"), home.get("id"), schema
        )
        trident = {
            "trident.lakehouse.id": home.get("id", ""),
            "trident.lakehouse.name": home.get("name", ""),
            "trident.workspace.id": home.get("workspace_id", self._workspace["id"]),
            "trident.workspace.name": home.get("workspace_name", self._workspace["name"]),
            "trident.artifact.workspace.id": self._workspace["id"],
            "trident.tenant.id": self._options.extra_configs.get("trident.tenant.id", UNKNOWN_ID),
        }
        for key, value in trident.items():
            session.conf.set(key, value)
        if session is self.session:
            self._lakehouse = lakehouse
            # RDDs, and sessions that a cell makes, read the context's settings and not this session's.
            hadoop = session.sparkContext._jsc.hadoopConfiguration()
            hadoop.set("fs.defaultFS", default_fs)
            inherited = session._jsparkSession.sharedState().conf()
            for key, value in trident.items():
                hadoop.set(key, value)
                inherited.set(key, value)

    def make_default(self, session: SparkSession) -> None:
        """Makes `session` the one that `getOrCreate` returns, and its lakehouse that of RDDs."""
        type(session)._instantiatedSession = type(session)._activeSession = session
        self._make_default(session._jsparkSession)

    def attach_thread(self, session: SparkSession, group: str, description: str, tags: list[str]) -> Any:
        """Gives this thread's jobs a group and tags, and returns its twin in the JVM."""
        return self._begin_cell(session._jsparkSession, group, description, ",".join(tags))

    def before_cell(self) -> None:
        """Clears Spark's caches if a shadow was discarded or rewound, by anyone, since the last call."""
        epoch = self._daemon.call("info")["shadow_epoch"]
        if epoch != self._shadow_epoch:
            self._sessions.clearCaches()
            self._shadow_epoch = epoch

    def take_notices(self) -> list[str]:
        notice = self._take_notice() if self.alive() else None
        return [notice] if notice else []

    def info(self) -> dict[str, Any]:
        context, launch = self.session.sparkContext, self._jvm.launch
        return {
            "spark_version": self.session.version,
            "app_id": context.applicationId,
            "master": context.master,
            "ui_url": context.uiWebUrl,
            "profile": launch["profile"],
            "profile_warnings": launch["warnings"],
            "java_home": launch["java_home"],
            "hadoop_home": self._options.hadoop_home and str(self._options.hadoop_home),
            "driver_memory": launch["confs"]["spark.driver.memory"],
            "ivy_dir": launch["ivy_dir"],
            "extra_jars": [str(jar) for jar in self._options.extra_jars],
            "extra_packages": self._options.extra_packages,
            "log_file": str(self._jvm.log_file),
        }

    @property
    def exit_code(self) -> int | None:
        """The JVM's exit status, negative for a signal, or None while it runs."""
        return self._jvm.process.poll()

    def alive(self) -> bool:
        return self.exit_code is None

    def await_exit(self) -> None:
        """A dying JVM drops its connections a moment before it can be seen to have exited."""
        with suppress(subprocess.TimeoutExpired):
            self._jvm.process.wait(EXIT_SECONDS)

    def stop(self) -> None:
        self._jvm.stop()


def _open_session(options: SparkOptions, jvm: Jvm) -> SparkSession:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    gateway = jvm.connect()
    conf = SparkConf(_jvm=gateway.jvm).setAppName(options.app_name).setAll(list(jvm.launch["confs"].items()))
    interrupt_handler = signal.getsignal(signal.SIGINT)
    context = SparkContext(conf=conf, gateway=gateway)
    if threading.current_thread() is threading.main_thread():
        # PySpark's own handler calls the JVM in the middle of whatever call was interrupted.
        signal.signal(signal.SIGINT, interrupt_handler)
    return SparkSession(context)

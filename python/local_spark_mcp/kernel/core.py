"""The state that requests share, and what is done before and after each."""

from __future__ import annotations

import builtins
import importlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from local_spark_mcp import _native, hooks, notebookutils, spark
from local_spark_mcp.daemon import Daemon
from local_spark_mcp.hooks import udf_daemon

from . import display, errors, scope
from .interrupts import caused, shielded
from .output import Output
from .scope import Context, Json, Scope
from .spark_service import DEFAULT_CONTEXT, SparkService

if TYPE_CHECKING:
    from .shell import Shell

INLINE_FIGURES = "module://matplotlib_inline.backend_inline"
SPARK_LOG = "spark.log"
# As much of a cell or a statement as Spark's job list shows.
DESCRIPTION_CHARS = 80


def configured_options() -> spark.SparkOptions:
    """From the config file and the environment, for the commands that start no kernel."""
    return spark_options(_native.load_settings([])[0])


def spark_options(settings: Json, log_file: Path | None = None) -> spark.SparkOptions:
    given, runtime = settings["spark"], settings["runtime"]
    # A remote executor has neither this package nor the mount.
    hooks_in_udfs = {f"spark.python.{udf_daemon.ROLE}.module": udf_daemon.__name__}
    return spark.SparkOptions(
        profile=runtime["profile"],
        master=given["master"],
        driver_address=given["driver_address"],
        driver_memory=given["driver_memory"],
        extra_configs=(hooks_in_udfs if given["master"].startswith("local") else {}) | given["extra_configs"],
        env=given["env"],
        java_home=runtime["java_home"],
        hadoop_home=runtime["hadoop_home"],
        extra_jars=given["jars"],
        extra_packages=given["packages"],
        state_root=runtime["state_root"],
        log_file=log_file,
    )


class Kernel:
    def __init__(self, settings: Json, daemon: Daemon, output: Output) -> None:
        self.settings, self.daemon, self.output = settings, daemon, output
        os.environ.update(settings["spark"]["env"])
        # An earlier kernel may have died inside a notebook that had another default.
        self._mounted_default = daemon.call("set_default")
        self.sandbox: Json = daemon.call("info")
        self.started_at = time.time()
        self._modules_at_start = set(sys.modules)
        self.lake = hooks.install(daemon, self.sandbox)
        os.environ["LOCAL_SPARK_FILES_ROOT"] = f"{self.lake.root}/default/Files"
        notebookutils.install()
        for name, value in os.environ.items():
            if name.startswith(notebookutils.credentials.SECRET_VARIABLE):
                output.secrets.add(value)

        options = spark_options(settings, Path(self.sandbox["sandbox_dir"], SPARK_LOG))
        options.redact = output.secrets.redact
        self.spark = SparkService(options, daemon, output.notify)
        self.contexts: dict[str, Context] = {}
        self.default = self.add_context(Context(DEFAULT_CONTEXT, self._mounted_default))
        scope.set_root(Scope(self, self.default, self.default.module))

    @cached_property
    def shell(self) -> Shell:
        """Not made at the start, since SQL needs no IPython."""
        from . import requirements
        from .shell import Shell

        shell = Shell.shared(Path(self.sandbox["sandbox_dir"], "ipython"))
        requirements.stand_in_for_programs()
        # Figures come back as images, and never open a window.
        os.environ["MPLBACKEND"] = INLINE_FIGURES
        if "matplotlib" in sys.modules:
            sys.modules["matplotlib"].use(INLINE_FIGURES)
        return shell

    def add_context(self, context: Context, with_spark: bool = True) -> Context:
        self.furnish(context.module, context, with_spark)
        self.contexts[context.id] = context
        return context

    def furnish(self, module: ModuleType, context: Context, with_spark: bool) -> None:
        """Empties a namespace but for what Fabric binds."""
        vars(module).clear()
        vars(module).update(
            self.spark.names(context) if with_spark else {},
            __name__="__main__",
            __doc__=None,
            __spec__=None,
            __builtins__=builtins,
            # Where `%cd` keeps its history.
            _dh=[],
            notebookutils=notebookutils,
            mssparkutils=notebookutils,
            display=display.display,
            displayHTML=display.display_html,
            get_ipython=lambda: self.shell,
        )

    def forget_users_modules(self) -> None:
        """So that one that a cell has rewritten is read again. Libraries stay, since few survive a second import."""
        stale = []
        for name in sys.modules.keys() - self._modules_at_start:
            spec = getattr(sys.modules.get(name), "__dict__", {}).get("__spec__")
            # A package with no `__init__.py` has only folders.
            places = spec and ([spec.origin] if str(spec.origin).endswith(".py") else spec.submodule_search_locations)
            if places and all(map(errors.is_users, places)):
                stale.append(name)
        for name in stale:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def context(self, name: str | None) -> Context:
        try:
            return self.contexts[name or DEFAULT_CONTEXT]
        except KeyError:
            raise LookupError(f"there is no context {name!r}, only {', '.join(self.contexts)}") from None

    @contextmanager
    def enter(self, context: Context, description: str) -> Iterator[Scope]:
        """Makes a new scope in `context` the root, for one request."""
        summary = " ".join(self.output.secrets.redact(description)[: DESCRIPTION_CHARS * 4].split())
        running = Scope(self, context, context.module, summary[:DESCRIPTION_CHARS])
        earlier, main, threads = scope.current(), sys.modules["__main__"], set(threading.enumerate())
        try:
            scope.set_root(running)
            # `pickle` and `dataclasses` look for a cell's classes there.
            sys.modules["__main__"] = context.module
            self._mount_default(context.lakehouse)
            if self.spark.engine:
                self.spark.engine.before_cell()
                self.spark.session(context)
            yield running
        except BaseException as error:
            # py4j's own clean-up after an interrupt can fail, and then hides it behind another error.
            running.stopped = running.stopped or caused(error)
            raise
        finally:
            with shielded():
                context.last_activity = time.time()
                if running.stopped:
                    self.spark.unwind(running, earlier, set(threading.enumerate()) - threads)
                sys.modules["__main__"] = main
                scope.set_root(earlier)
                self._mount_default(earlier.context.lakehouse)
                if earlier.context is not context and self.spark.engine and not self.spark.dead:
                    earlier.jvm_thread = None
                    self.spark.session(earlier.context)

    def use_lakehouse(self, context: Context, lakehouse: Json | None, schema: str | None = None) -> None:
        """Makes it the home of table names, of relative paths and of `/lakehouse/default`."""
        context.lakehouse, context.schema = lakehouse, schema
        self._mount_default(lakehouse)
        if self.spark.engine and context.session and not self.spark.dead:
            self.spark.engine.use_lakehouse(context.session, lakehouse, schema)
            self.spark.engine.make_default(context.session)

    def _mount_default(self, lakehouse: Json | None) -> None:
        if lakehouse != self._mounted_default:
            ids = {"lakehouse": lakehouse["id"], "workspace": lakehouse["workspace_id"]} if lakehouse else {}
            self.daemon.call("set_default", **ids)
            self._mounted_default = lakehouse

    def find_lakehouse(self, name: str | None, id: str | None = None, workspace_id: str | None = None) -> Json:
        """By name in the configured workspace first, since an export carries the GUIDs of the one it came from."""
        attempts: list[tuple[str, str | None]] = [(wanted, None) for wanted in (name, id) if wanted]
        attempts += [(id or name or "", workspace_id)] if workspace_id else []
        failures = []
        for wanted, workspace in attempts:
            # Not being a member of the export's workspace says no more than its absence would.
            absent = (FileNotFoundError, PermissionError) if workspace else FileNotFoundError
            try:
                return dict(self.daemon.call("lakehouse", name=wanted, workspace=workspace))
            except absent as error:
                failures.append(error)
        raise failures[0]

    def finish_writes(self) -> None:
        """Waits for what a cell wrote to be stored, and raises if that failed."""
        if self.sandbox["write_mode"] == "writethrough" or self.sandbox["presenter"] in ("directory", "projfs"):
            self.daemon.call("flush")

    def take_notices(self) -> list[str]:
        if self.spark.engine:
            # The JVM may be dying, and the request's own error says more.
            with suppress(Exception):
                self.output.notices += self.spark.engine.take_notices()
        return self.output.take_notices()

    def catalog(self, workers: int | None = None) -> _native.Catalog:
        return _native.Catalog(self.daemon.daemon_file, workers or self.settings["lakehouses"]["preload_workers"])

    def close(self) -> None:
        self.spark.stop()
        scope.set_root(None)
        notebookutils.uninstall()
        hooks.uninstall()

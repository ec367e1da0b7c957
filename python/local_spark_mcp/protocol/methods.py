"""The methods of the data socket."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from local_spark_mcp import healthcheck, spark
from local_spark_mcp.daemon import Daemon
from local_spark_mcp.kernel import cells, notebooks
from local_spark_mcp.kernel.core import Kernel
from local_spark_mcp.kernel.output import Output
from local_spark_mcp.kernel.scope import Context, Json
from local_spark_mcp.kernel.sql import query
from local_spark_mcp.spark import insight
from local_spark_mcp.spark.tables import row_diff, snapshot

from . import FEATURES, VERSION
from .host import Host
from .tables import Tables

_OWN = (
    *("init", "info", "healthcheck", "ping", "shutdown", "run_code", "run_sql", "run_notebook", "create_context"),
    *("drop_context", "register_lakehouse", "unregister_lakehouse", "start_spark", "engine"),
)
_WITH_NOTICES = ("run_code", "run_sql")


class Methods:
    def __init__(self, output: Output, send_event: Callable[[Json, Sequence[bytes]], None], has_control: bool) -> None:
        self._output, self._send_event, self._has_control = output, send_event, has_control
        self.started: Kernel | None = None
        # Only where the host is not the MCP server, which brings its own daemon.
        self.host: Host | None = None
        # What follows the reply.
        self.blobs: list[bytes] = []
        self._runtime: Json = {}

    @property
    def kernel(self) -> Kernel:
        if self.started is None:
            raise RuntimeError("the worker is not initialized: send init first")
        return self.started

    def named(self, name: str) -> Callable[..., Any]:
        if name not in (*_OWN, *Tables.METHODS):
            raise LookupError(f"there is no method {name}")
        method: Callable[..., Any] = getattr(self, name) if name in _OWN else getattr(self.kernel and self.tables, name)
        return method

    def after_request(self, method: str, reply: Json) -> None:
        """Adds the notices, and drops the contexts that were waiting for the request to end."""
        if self.started is None:
            return
        if reply["ok"] and method in _WITH_NOTICES:
            reply["result"]["notices"] = self._notices()
        elif not self.host:
            reply["notices"] = self._notices()
        for context in list(self.kernel.contexts.values()):
            if context.dropping:
                self.drop(context.id)

    def _notices(self) -> list[str]:
        notices = self.kernel.take_notices()
        if self.host:
            with suppress(OSError):
                notices += self.kernel.daemon.call("notices")
        return notices

    def close(self) -> None:
        if self.started:
            self.started.spark.stop(wait_for_start=False)
        if self.host:
            self.host.close()

    def init(self, settings: Json | None = None, **params: Any) -> Json:
        if self.started:
            raise RuntimeError("the worker is initialized already; for other settings, start another")
        with ExitStack() as undo:
            host = Host(params) if settings is None else None
            if host:
                undo.callback(host.close)
                settings = host.settings
            assert settings is not None
            # Last, so that a project's own `json.py` shadows nothing.
            sys.path.append(settings["project_dir"])
            kernel = Kernel(settings, Daemon(), self._output)
            if sys.platform != "win32":
                # `[spark.env]` may have set TZ.
                time.tzset()
            try:
                self._runtime = spark.check(kernel.spark.options)
            except spark.SetupError as error:
                self._runtime = {"setup_error": str(error)}
            self.tables = Tables(kernel)
            if host:
                host.prepare(kernel, self.tables)
            undo.pop_all()
        self.started, self.host = kernel, host
        warnings = [*self._runtime.get("warnings", []), *(host.warnings if host else [])]
        return self.info() | {"profile_warnings": warnings, "control": self._has_control}

    def info(self) -> Json:
        kernel = self.kernel
        engine, settings, home = kernel.spark.engine, kernel.settings, kernel.default.lakehouse
        facts: Json = {key: self._runtime.get(key) for key in ("profile", "java_home", "setup_error")}
        facts |= {
            "spark_started": engine is not None,
            "spark_version": None,
            "master": settings["spark"]["master"],
            "log_file": str(kernel.spark.options.log_file),
            "default_lakehouse": home and home["name"],
            "write_mode": kernel.sandbox["write_mode"],
            "started_at": kernel.started_at,
            "uptime_s": round(time.time() - kernel.started_at, 3),
            "python": sys.executable,
            "protocol_version": VERSION,
            "features": FEATURES,
            "execution_count": kernel.default.cells,
            "default_sql_limit": settings["runtime"]["default_sql_limit"],
            "contexts": list(kernel.contexts),
            "active_context": kernel.default.id,
        }
        if engine:
            facts |= engine.info()
        # The MCP server asks its daemon for the rest, and only when a tool needs it.
        return facts | (self.host.info(kernel, self.tables) if self.host else {})

    def healthcheck(self, profile: str | None = None) -> Json:
        return healthcheck.report(profile, self.started.spark.options if self.started else spark.SparkOptions())

    def ping(self) -> Json:
        return {"pong": True}

    def shutdown(self) -> Json:
        return {}

    def start_spark(self) -> Json:
        self.kernel.spark.start()
        return self.info()

    def engine(self, method: str, params: Json) -> Any:
        """The MCP server's tools whose work is Spark's."""
        with self.kernel.enter(self.kernel.default, method) as running:
            session = self.kernel.spark.session(running.context)
            if method == "classify_sql":
                return insight.classify_sql(session, **params)
            work = {"row_diff": partial(row_diff, session, self.kernel.daemon), "snapshot": partial(snapshot, session)}
            return self._output.secrets.redact(work[method](**params))

    @contextmanager
    def _tables_as_arrow(self) -> Iterator[list[tuple[Json, bytes]]]:
        tables: list[tuple[Json, bytes]] = []
        self._output.tables = tables if self.host else None
        try:
            yield tables
        finally:
            self._output.tables = None

    def run_code(
        self,
        code: str,
        stream: bool = False,
        capture_result: bool = False,
        job_description: str | None = None,
        context: str | None = None,
    ) -> Json:
        with ExitStack() as stack:
            tables = stack.enter_context(self._tables_as_arrow())
            if stream:
                events = self._output.streamed(lambda name, text: self._send_event({"event": name, "text": text}, []))
                stack.enter_context(events)
            result = cells.run(self.kernel, code, context, job_description, capture_result)
        self.blobs = [blob for _, blob in tables]
        return result | {"displays": [description for description, _ in tables]}

    def run_sql(
        self,
        sql: str,
        limit: int | None = None,
        arrow: bool = False,
        stream: bool = False,
        batch_rows: int | None = None,
        job_description: str | None = None,
        context: str | None = None,
        exact: bool = False,
    ) -> Json:
        def send_batch(description: Json, blob: bytes) -> None:
            self._send_event({"event": "batch", **description}, [blob])

        send = send_batch if stream or batch_rows is not None else None
        with self.kernel.enter(self.kernel.context(context), job_description or sql) as running:
            result, self.blobs = query(
                running, sql, limit, exact=exact, arrow=arrow, batch_rows=batch_rows, send_batch=send
            )
        return result

    @property
    def run_notebook(self) -> Callable[..., Json]:
        return partial(notebooks.run, self.kernel)

    def create_context(
        self, id: str, default_lakehouse: str | None = None, default_schema: str | None = None, name: str | None = None
    ) -> Json:
        kernel = self.kernel
        if id in kernel.contexts:
            raise ValueError(f"the context {id} exists already")
        lakehouse = kernel.find_lakehouse(default_lakehouse) if default_lakehouse else kernel.default.lakehouse
        context = Context(id, lakehouse, default_schema, name)
        session = kernel.spark.session(context)
        kernel.add_context(context)
        return {
            **{
                key: getattr(context, key) for key in ("id", "name", "created_at", "cells", "last_activity", "dropping")
            },
            "default_lakehouse": lakehouse and lakehouse["name"],
            "default_schema": default_schema or (lakehouse and lakehouse["default_schema"]),
            "current_database": session.catalog.currentDatabase(),
            "current_catalog": session.catalog.currentCatalog(),
            "files_fs": session.conf.get("fs.defaultFS"),
            "idle_s": 0,
        }

    def drop_context(self, id: str, force: bool = False) -> Json:
        return self.drop(id)

    def drop(self, id: str, later: bool = False) -> Json:
        context = self.kernel.context(id)
        if context is self.kernel.default:
            raise ValueError("the default context cannot be dropped")
        context.dropping = True
        if not later:
            del self.kernel.contexts[id]
            if context.session and not self.kernel.spark.dead:
                for stream in context.session.streams.active:
                    stream.stop()
            vars(context.module).clear()
        return {"id": id, "dropped": not later, "scheduled": later, "contexts": list(self.kernel.contexts)}

    def _own_host(self) -> Host:
        if self.kernel and self.host is None:
            raise RuntimeError("under the MCP server, the workspace decides which lakehouses there are")
        assert self.host
        return self.host

    def register_lakehouse(self, lakehouse: Json) -> Json:
        return self._own_host().register(lakehouse)

    def unregister_lakehouse(self, name: str) -> Json:
        return self._own_host().unregister(self.kernel, name)

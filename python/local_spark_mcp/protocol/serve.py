"""The two sockets: requests one at a time on the main thread, and control requests beside them."""

from __future__ import annotations

import inspect
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from local_spark_mcp import _native
from local_spark_mcp.kernel import errors, interrupts, scope
from local_spark_mcp.kernel.core import Kernel
from local_spark_mcp.kernel.interrupts import Request
from local_spark_mcp.kernel.output import Output
from local_spark_mcp.kernel.scope import Json
from local_spark_mcp.spark import insight, runtime

from .methods import Methods

# Once the host is gone, time for Spark and the daemon to stop in order. Each also stops by itself after that.
EXIT_SECONDS = 3.0
# How often the jobs of an interrupted request are cancelled again, and the JVM is looked at.
WATCH_SECONDS = 0.2


class Worker:
    def __init__(self, data: _native.Channel, control: _native.Channel | None, output: Output, log: TextIO) -> None:
        self._data, self._control, self._output, self._log = data, control, output, log
        self._methods = Methods(output, self._send_event, has_control=control is not None)
        self._inbox: queue.Queue[tuple[Request, Any] | None] = queue.Queue()
        # Read and not answered yet.
        self._unanswered: list[Request] = []
        # The sockets are not ordered, so an interrupt may overtake its request.
        self._overtaken: Any = None
        self._lock = threading.Lock()
        self._last_activity = time.time()

    @property
    def _kernel(self) -> Kernel | None:
        return self._methods.started

    def serve(self) -> NoReturn:
        interrupts.install()
        sys.unraisablehook = interrupts.note_if_lost
        for work in (self._read_requests, self._answer_control, self._watch):
            threading.Thread(target=work, name=work.__name__, daemon=True).start()
        try:
            while (next_up := self._inbox.get()) is not None:
                request, params = next_up
                reply, blobs = self._answer(request, params)
                with self._lock:
                    self._unanswered.remove(request)
                self._data.send(reply, blobs)
                if request.method == "shutdown":
                    break
        except BaseException as error:
            print(errors.explain(error, None).traceback, file=self._log)
        finally:
            try:
                self._methods.close()
            finally:
                # A cell may have left threads that would keep Python alive.
                os._exit(0)

    def _read_requests(self) -> None:
        try:
            while (frame := self._data.receive(EXIT_SECONDS)) is not None:
                params = frame.get("params") or {}
                context = params.get("context") if isinstance(params, dict) else None
                request = Request(frame.get("id"), str(frame.get("method")), context or "default")
                with self._lock:
                    self._unanswered.append(request)
                    if self._overtaken is not None and self._overtaken == request.id:
                        interrupts.interrupt(request)
                self._inbox.put((request, params))
        except (AttributeError, OSError) as error:
            print(f"the host sent something that is not a request: {error}", file=self._log)
        self._inbox.put(None)
        for request in list(self._unanswered):
            interrupts.interrupt(request)

    def _answer(self, request: Request, params: Any) -> tuple[Json, Sequence[bytes]]:
        reply: Json = {"id": request.id}
        self._methods.blobs = []
        try:
            with interrupts.interruptible(request):
                result = _call(self._methods.named(request.method), request.method, params)
            reply |= {"ok": True, "result": result}
        except BaseException as error:
            reply |= self._failure(error)
            if request.interrupt_requested or isinstance(error, KeyboardInterrupt):
                reply |= {"error": interrupts.MESSAGE, "interrupted": True}
            self._methods.blobs = []
        self._methods.after_request(request.method, reply)
        self._last_activity = time.time()
        return reply | {"fatal": bool(self._kernel and self._kernel.spark.dead)}, self._methods.blobs

    def _failure(self, error: BaseException) -> Json:
        failure = errors.explain(error, self._kernel)
        return {"ok": False, "error": failure.error, "traceback": failure.traceback, "interrupted": False}

    def _send_event(self, event: Json, blobs: Sequence[bytes]) -> None:
        # If the host is gone, the reading thread ends the request.
        with suppress(OSError):
            self._data.send({"id": self._unanswered[0].id, **event}, blobs)

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            # The scope first: if the request then ends, it is never the next one's.
            kernel, running, request = self._kernel, scope.find(), interrupts.running()
            if request and request.owed:
                interrupts.deliver()
            if kernel and request and running and request.interrupt_requested:
                # It fails only if the JVM is gone, which the request then reports.
                with suppress(Exception):
                    kernel.spark.cancel(running)
            with self._lock:
                engine = kernel and kernel.spark.engine
                if engine and not self._unanswered and not self._methods.host and not engine.alive():
                    # The MCP server replaces a kernel that has ended, so the next request need not fail first.
                    print(f"Spark's JVM exited with status {engine.exit_code}; see driver_log", file=self._log)
                    os._exit(1)

    def _answer_control(self) -> None:
        methods: dict[str, Callable[..., Any]] = {
            "ping": lambda: {},
            "interrupt": self._interrupt,
            "status": self._status,
            "engine": self._insight,
            "preload_status": lambda: self._methods.named("preload_status")(),
            "drop_context": self._drop_context,
        }
        with suppress(OSError):
            while self._control and (frame := self._control.receive(None)) is not None:
                try:
                    if (name := frame.get("method")) not in methods:
                        raise LookupError(f"the control socket has no method {name}, only {', '.join(methods)}")
                    reply = {"ok": True, "result": _call(methods[name], name, frame.get("params") or {})}
                except Exception as error:
                    reply = self._failure(error)
                self._control.send({"id": frame.get("id"), "fatal": False, **reply}, [])

    def _interrupt(self, context: str | None = None, id: Any = None) -> Json:
        with self._lock:
            self._overtaken = id
            fitting = (each for each in self._unanswered if id in (None, each.id) and context in (None, each.context))
            request = next(fitting, None)
            if request is None:
                return {"interrupted": False, "state": "idle", "reason": "no such request is running"}
            interrupts.interrupt(request)
        detail = "KeyboardInterrupt is raised, and Spark's jobs are cancelled"
        return {"interrupted": True, "state": "interrupting", "detail": detail, **_describe(request)}

    def _status(self, context: str | None = None) -> Json:
        kernel, request, running = self._kernel, interrupts.running(), scope.find()
        contexts = dict(kernel.contexts) if kernel else {}
        last = kernel.context(context).last_activity if kernel and context else self._last_activity
        cell = None
        if request and context in (None, request.context):
            jobs = kernel.spark.active_jobs() if kernel else []
            cell = _describe(request) | {
                "context_name": contexts[request.context].name if request.context in contexts else None,
                "interrupt_requested": request.interrupt_requested,
                "active_jobs": len(jobs),
                "jobs": jobs,
                "starting_spark": bool(kernel and kernel.spark.starting),
                "preparing_spark": runtime.preparing.locked(),
                "notebook": None,
            }
            if running and (notebook := running.notebook):
                cell["notebook"] = {
                    "name": notebook.name,
                    "cell": running.cell_index,
                    "cells_total": len(notebook.cells),
                }
        return {
            "initialized": kernel is not None,
            "cell_running": cell is not None,
            "cell": cell,
            "preload": self._methods.tables.preload_status() if kernel else None,
            "idle_s": 0 if cell else round(time.time() - last, 3),
            "last_activity": last,
            "contexts": list(contexts),
            "dropping": [each.id for each in contexts.values() if each.dropping],
        }

    def _insight(self, method: str, params: Json) -> Any:
        if method != "spark_status":
            raise LookupError(f"{method} cannot run beside a cell")
        if self._kernel is None or self._kernel.spark.engine is None:
            return None
        return self._output.secrets.redact(insight.spark_status(self._kernel.spark.engine.session, **params))

    def _drop_context(self, id: str, force: bool = False) -> Json:
        with self._lock:
            request = next((each for each in self._unanswered if each.context == id), None)
            if request and not force:
                raise RuntimeError(f"the context {id} is running {request.method}; pass force to interrupt it")
            dropped = self._methods.drop(id, later=request is not None)
            if request:
                interrupts.interrupt(request)
        return dropped


def _describe(request: Request) -> Json:
    return {
        "method": request.method,
        "context": request.context,
        "elapsed_s": round(time.monotonic() - request.began, 3),
    }


def _call(method: Callable[..., Any], name: str, params: Any) -> Any:
    try:
        inspect.signature(method).bind(**params)
    except TypeError as error:
        raise TypeError(f"bad params for {name}: {error}") from None
    return method(**params)

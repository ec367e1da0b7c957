"""`notebook.run` and `runMultiple`: notebooks on threads, each in its own namespace, sharing the Spark session."""

from __future__ import annotations

import ctypes
import queue
import textwrap
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from types import ModuleType

from local_spark_mcp import _native

from . import errors, isolation, items, notebooks, scope
from .isolation import directory
from .items import Notebook
from .scope import Json, Scope

USE_ROOT_LAKEHOUSE = "useRootDefaultLakehouse"
# Far more than any pipeline has, and it stops a notebook that runs itself.
DEEPEST = 32
_POLL_SECONDS = 0.1


class NotebookFailed(Exception):
    """A child notebook did not run to its end."""


class NotebookTimeout(NotebookFailed, TimeoutError):
    pass


class _Attempt:
    """One try at one activity. Its exit value or its exception goes to `done`."""

    def __init__(self, parent: Scope, activity: Json, done: queue.Queue[_Attempt]) -> None:
        self.activity, self._done = activity, done
        self.outcome: str | Exception = ""
        thread = threading.Thread(target=self._run, name=f"notebook {activity['name']}", daemon=True)
        self.scope = Scope(parent.kernel, parent.context, ModuleType("__main__"), activity["name"], parent=parent)
        self.scope.thread = thread
        # Held while it may be stopped, so that a stop never lands in its clean-up.
        self._stoppable = True
        self._lock = threading.Lock()

    def _run(self) -> None:
        kernel = self.scope.kernel
        with isolation.of(self.scope), suppress(KeyboardInterrupt):
            try:
                try:
                    self._run_notebook()
                finally:
                    with self._lock:
                        self._stoppable = False
            except errors.NotebookExit as exit:
                self.outcome = exit.value or ""
            except BaseException as error:
                report = textwrap.indent(errors.explain(error, kernel).traceback, "  ")
                self.outcome = NotebookFailed(f"{self.activity['name']} failed:\n{report}")
            kernel.output.finish_lines(self.scope)
        self._done.put(self)

    def _run_notebook(self) -> None:
        directory.await_use()
        running, activity = self.scope, self.activity
        kernel, lineage = running.kernel, running.lineage
        if len(lineage) > DEEPEST:
            raise RecursionError(f"notebooks run one another at most {DEEPEST} deep")
        notebook = items.notebook(kernel, activity["path"], lineage[-2].notebook, activity["workspace"])
        arguments = dict(activity["args"])
        if str(arguments.pop(USE_ROOT_LAKEHOUSE, False)).lower() != "true":
            _check_lakehouse(running, notebook)
        running.notebook = notebook
        kernel.furnish(running.module, running.context, with_spark=not notebook.python_only)
        if kernel.spark.engine:
            kernel.spark.session(running.context)
        try:
            notebooks.run_cells(running, notebook, arguments)
        finally:
            notebooks.flush_files(running.module)

    def stop(self) -> None:
        """Python cannot end a thread, so one that is asleep stops as it wakes, and runs no further statement."""
        self.scope.stopped = True
        with self._lock:
            if self._stoppable:
                thread_id = ctypes.c_ulong(self.scope.thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(KeyboardInterrupt))
        self.scope.kernel.spark.hound(self.scope, self.scope.thread.is_alive)


def _check_lakehouse(running: Scope, notebook: Notebook) -> None:
    wanted, home = notebook.lakehouse, running.context.lakehouse
    root = running.lineage[0].notebook
    # Two notebooks that agree with each other also run where the root's lakehouse was replaced for this run.
    homes = [each for each in (home, root and root.lakehouse) if each]
    if wanted and not any(_same_lakehouse(wanted, each) for each in homes):
        raise ValueError(
            f"its default lakehouse is {wanted['name'] or wanted['id']}, and its caller's is "
            f"{home['name'] if home else 'not set'}. Fabric refuses that unless the arguments hold "
            f"'{USE_ROOT_LAKEHOUSE}': True"
        )


def _same_lakehouse(one: Json, other: Json) -> bool:
    return any(one[key] and one[key].lower() == (other[key] or "").lower() for key in ("id", "name"))


class Schedule:
    """Runs a graph from `parse_dag` on the calling thread's behalf."""

    def __init__(self, dag: Json) -> None:
        self._parent, self._dag = scope.current(), dag
        self._done: queue.Queue[_Attempt] = queue.Queue()
        self._outcomes: dict[str, str | Exception] = {}
        self._exit_values: dict[str, str] = {}
        self._running: list[_Attempt] = []
        self._retries: list[tuple[float, Json]] = []
        self._ready = deque(activity for activity in dag["activities"] if not activity["dependencies"])
        self._awaited = {activity["name"]: set(activity["dependencies"]) for activity in dag["activities"]}
        self._dependents: dict[str, list[Json]] = defaultdict(list)
        for activity in dag["activities"]:
            for name in self._awaited[activity["name"]]:
                self._dependents[name].append(activity)

    @isolation.of_children()
    def run(self) -> dict[str, str | Exception]:
        """Each activity's exit value, or why it has none."""
        limit = self._dag["timeout_seconds"]
        deadline = time.monotonic() + limit if limit > 0 else float("inf")
        # Made here, since two threads must not both make it.
        _ = self._parent.kernel.shell
        try:
            while (self._ready or self._running or self._retries) and time.monotonic() < deadline:
                self._start_ready()
                with suppress(queue.Empty):
                    attempt = self._done.get(timeout=_POLL_SECONDS)
                    self._finish(attempt, attempt.outcome)
                self._stop_overdue()
        finally:
            for attempt in self._running:
                attempt.stop()
        late = f"did not finish within the DAG's timeoutInSeconds of {limit:g}"
        return {name: self._outcomes.get(name, NotebookTimeout(f"{name} {late}")) for name in self._awaited}

    def _start_ready(self) -> None:
        now = time.monotonic()
        self._ready += [activity for due, activity in self._retries if due <= now]
        self._retries = [(due, activity) for due, activity in self._retries if due > now]
        while self._ready and len(self._running) < self._dag["concurrency"]:
            activity = self._ready.popleft()
            try:
                arguments = {name: self._filled(value) for name, value in activity["args"].items()}
            except ValueError as error:
                self._settle(activity["name"], NotebookFailed(f"{activity['name']} did not run: {error}"))
                continue
            self._running.append(_Attempt(self._parent, activity | {"args": arguments}, self._done))
            self._running[-1].scope.thread.start()

    def _filled(self, value: object) -> object:
        is_reference = isinstance(value, str) and "@activity(" in value
        return _native.fill_exit_values(str(value), self._exit_values) if is_reference else value

    def _stop_overdue(self) -> None:
        now = time.monotonic()
        for attempt in list(self._running):
            running, limit = attempt.scope, attempt.activity["cell_timeout_seconds"]
            if running.kernel.spark.starting:
                # On Fabric the session is up before the first cell.
                running.cell_began = now
            elif 0 < limit < now - running.cell_began:
                attempt.stop()
                cell = f"cell {running.cell_index} of {attempt.activity['name']}"
                self._finish(attempt, NotebookTimeout(f"{cell} ran past its timeout of {limit:g} s"))

    def _finish(self, attempt: _Attempt, outcome: str | Exception) -> None:
        if attempt not in self._running:
            return
        self._running.remove(attempt)
        activity = attempt.activity
        if isinstance(outcome, Exception) and activity["retries"]:
            due = time.monotonic() + activity["retry_interval_seconds"]
            self._retries.append((due, activity | {"retries": activity["retries"] - 1}))
        else:
            self._settle(activity["name"], outcome)

    def _settle(self, name: str, outcome: str | Exception) -> None:
        self._outcomes[name] = outcome
        if isinstance(outcome, str):
            self._exit_values[name] = outcome
            for dependent in self._dependents[name]:
                self._awaited[dependent["name"]].remove(name)
                if not self._awaited[dependent["name"]]:
                    self._ready.append(dependent)
            return
        doomed = list(self._dependents[name])
        while doomed:
            if (skipped := doomed.pop()["name"]) not in self._outcomes:
                self._outcomes[skipped] = NotebookFailed(f"{skipped} did not run, since {name} failed")
                doomed += self._dependents[skipped]

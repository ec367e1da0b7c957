"""Runs a notebook's cells: at the top level with a report, or inside another notebook."""

from __future__ import annotations

import importlib
import io
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from local_spark_mcp import _native

from . import environments, errors, interrupts, items, scope, sql
from .items import Notebook
from .scope import Context, Json, Scope

if TYPE_CHECKING:
    from .core import Kernel

# Fabric's limit.
DEEPEST_RUN = 5
_LANGUAGES = {"scala": "Scala", "r": "R", "tsql": "T-SQL", "csharp": "C#"}


def refuse_language(language: str) -> NoReturn:
    raise errors.Unsupported(f"{_LANGUAGES[language]} cells cannot run here, only Python and Spark SQL")


def run_cell(running: Scope, notebook: Notebook, index: int) -> None:
    cell = notebook.cells[index]
    source = cell["source"]
    origin = errors.Origin(notebook.name, notebook.path, index, cell["line"], cell["keeps_lines"])
    file = errors.register(f"{notebook.name}, cell {index}", source, origin)
    if not running.included:
        running.cell_index, running.cell_began = index, time.monotonic()
    if cell["language"] == "python" or source.lstrip().startswith("%%"):
        running.kernel.shell.execute(source, file)
    elif cell["language"] == "sparksql":
        running.cell_file = file
        sql.run_cell(running, source)
    elif source:
        refuse_language(cell["language"])
    restart_if_asked(running)


def restart_if_asked(running: Scope) -> None:
    if running.restart_python:
        running.restart_python = False
        running.kernel.forget_users_modules()
        clear_variables(running)


def clear_variables(running: Scope) -> None:
    running.kernel.furnish(running.module, running.context, "spark" in running.namespace)
    if running.kernel.spark.engine:
        running.kernel.spark.bind(running.namespace)


def flush_files(module: ModuleType) -> None:
    """For a namespace that ends. On Fabric its process would, and so save the files that a notebook left open."""
    for value in list(vars(module).values()):
        if issubclass(type(value), io.IOBase):
            # It may be closed, or only for reading.
            with suppress(ValueError):
                value.flush()


def _cells_to_run(running: Scope, plan: Json, parameters: Json) -> Iterator[int]:
    for step in plan["steps"]:
        if step is None:
            running.namespace.update(parameters)
        else:
            yield step


def run_cells(running: Scope, notebook: Notebook, parameters: Json) -> None:
    """Runs all of a notebook that another one called, and stops at the first failure."""
    plan = _native.plan_run(notebook.name, vars(notebook), None, bool(parameters))
    for warning in plan["warnings"]:
        running.kernel.output.notify(f"{notebook.name}: {warning}")
    for index in _cells_to_run(running, plan, parameters):
        if any(each.stopped for each in running.lineage):
            raise KeyboardInterrupt
        run_cell(running, notebook, index)


def include(arguments: str) -> None:
    """`%run`: another notebook, or a script among the resources, in the caller's namespace."""
    running, given = scope.current(), _native.parse_run(arguments)
    chain = [*filter(None, [running.notebook]), *running.included]
    if given["builtin"]:
        owner = chain[-1:] if given["current"] else [*filter(None, [running.lineage[0].notebook]), *chain][:1]
        notebook = _script(owner[0] if owner else None, given["target"])
    else:
        notebook = items.notebook(running.kernel, given["target"], chain[-1] if chain else None)
    trail = " -> ".join(each.name for each in [*chain, notebook])
    if any((each.name, each.path) == (notebook.name, notebook.path) for each in chain):
        raise RecursionError(f"%run goes in a circle: {trail}")
    if len(running.included) >= DEEPEST_RUN:
        raise RecursionError(f"%run nests at most {DEEPEST_RUN} deep, as on Fabric: {trail}")
    running.included.append(notebook)
    try:
        run_cells(running, notebook, given["parameters"])
    finally:
        running.included.pop()


def _script(owner: Notebook | None, name: str) -> Notebook:
    if owner is None or owner.resources is None:
        raise FileNotFoundError(f"%run -b {name} needs a Resources/builtin folder beside the notebook's source file")
    file = owner.resources / "builtin" / name
    # A script needs no cell markers.
    return replace(Notebook(name, None, str(file), **_native.read_notebook(file)), warnings=[])


def run(
    kernel: Kernel,
    path: str,
    cells: str | None = None,
    stop_on_error: bool = True,
    default_lakehouse: str | None = None,
    parameters: Json | None = None,
    isolated: bool = False,
    context: str | None = None,
    ipynb: bool = False,
) -> Json:
    """The worker protocol's `run_notebook`."""
    began = time.monotonic()
    notebook, home = items.notebook(kernel, path), kernel.context(context)
    plan = _native.plan_run(notebook.name, vars(notebook), cells, bool(parameters))
    lakehouse = _default_lakehouse(kernel, notebook, default_lakehouse) or home.lakehouse
    confs = environments.confs(kernel, notebook, plan["warnings"])
    report = _Report(kernel, notebook, plan["warnings"])
    with ExitStack() as stack:
        if isolated:
            home = kernel.add_context(Context(f"notebook-{uuid.uuid4().hex[:8]}", lakehouse), not notebook.python_only)
            stack.callback(kernel.contexts.pop, home.id)
            stack.callback(flush_files, home.module)
            stack.enter_context(chdir(os.getcwd()))
            report.fields |= {"isolated": True, "context": home.id}
        running = stack.enter_context(kernel.enter(home, notebook.name))
        running.notebook, running.parameters = notebook, parameters or {}
        stack.enter_context(_in_lakehouse(kernel, home, lakehouse))
        stack.enter_context(kernel.spark.with_confs(home, confs))
        if notebook.resources:
            stack.enter_context(_beside_resources(notebook.resources))
        for index in _cells_to_run(running, plan, running.parameters):
            status = report.run_cell(running, index)
            if running.stopped or kernel.spark.dead or status == "exited" or (status != "ok" and stop_on_error):
                break
        report.fields["default_lakehouse"] = home.lakehouse and home.lakehouse["name"]

    result: Json = report.fields | {"interrupted": running.stopped, "elapsed_s": round(time.monotonic() - began, 3)}
    if ipynb:
        result["ipynb"] = _native.as_ipynb(vars(notebook), result["cells"], list(parameters or {}))
    return result


def _default_lakehouse(kernel: Kernel, notebook: Notebook, given: str | None) -> Json | None:
    if given:
        return kernel.find_lakehouse(given)
    try:
        return kernel.find_lakehouse(**notebook.lakehouse) if notebook.lakehouse else None
    except FileNotFoundError as error:
        if any("defaultLakehouse" in cell["source"] for cell in notebook.cells if cell["source"].startswith("%%conf")):
            return None
        advice = "attach one that exists, or name one with default_lakehouse (--lakehouse)"
        raise FileNotFoundError(f"the default lakehouse of {notebook.name}: {error.strerror}; {advice}") from None


@contextmanager
def _in_lakehouse(kernel: Kernel, context: Context, lakehouse: Json | None) -> Iterator[None]:
    earlier = context.lakehouse, context.schema
    database = context.session and context.session._jsparkSession.catalog().currentDatabase()
    try:
        kernel.use_lakehouse(context, lakehouse, context.schema if lakehouse == context.lakehouse else None)
        yield
    finally:
        with interrupts.shielded():
            kernel.use_lakehouse(context, *earlier)
            if database and not kernel.spark.dead:
                catalog = context.session._jsparkSession.catalog()
                if catalog.databaseExists(database):
                    catalog.setCurrentDatabase(database)


@contextmanager
def _beside_resources(resources: Path) -> Iterator[None]:
    """Works in a folder that holds `builtin`, so that `open("builtin/x")` and `import builtin.x` find it."""
    with tempfile.TemporaryDirectory(prefix="notebook-") as folder, chdir(folder):
        Path("builtin").symlink_to(resources / "builtin", target_is_directory=True)
        sys.path.insert(0, folder)
        # Or an import would leave `__pycache__` in the export.
        writes_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.dont_write_bytecode = writes_no_bytecode
            sys.path[:] = [entry for entry in sys.path if entry != folder]
            for name in [name for name in sys.modules if name.partition(".")[0] == "builtin"]:
                del sys.modules[name]


class _Report:
    def __init__(self, kernel: Kernel, notebook: Notebook, warnings: list[str]) -> None:
        self._kernel, self._notebook = kernel, notebook
        self._cells = [
            {"index": index, "status": "skipped", **{key: cell[key] for key in ("kind", "language", "line")}}
            | ({"reason": "frozen"} if cell["frozen"] else {})
            for index, cell in enumerate(notebook.cells)
        ]
        self.fields: Json = {
            **dict.fromkeys(("first_error", "first_traceback", "failure", "exit_value")),
            "name": notebook.name,
            "path": notebook.path,
            "status": "ok",
            "cells_total": len(notebook.cells),
            "warnings": warnings,
            "cells": self._cells,
        }

    def run_cell(self, running: Scope, index: int) -> str:
        """Runs a cell, records how it went, and returns its status."""
        entry, raised = self._cells[index], None
        try:
            interrupts.check()
            try:
                run_cell(running, self._notebook, index)
                entry["status"] = "ok"
            except errors.NotebookExit as exit:
                entry["status"] = "exited"
                self.fields["exit_value"] = self._kernel.output.secrets.redact(exit.value)
            self._kernel.finish_writes()
        except BaseException as error:
            raised = error
        with interrupts.shielded():
            if raised is not None:
                running.stopped = interrupts.caused(raised)
                self._fail(entry, raised)
            running.context.cells += 1
            entry |= self._kernel.output.take() | {"notices": self._kernel.take_notices()}
        return str(entry["status"])

    def _fail(self, entry: Json, error: BaseException) -> None:
        failure = errors.explain(error, self._kernel)
        entry |= {"status": "error", "error": failure.error, "traceback": failure.traceback}
        if isinstance(error, errors.Unsupported):
            entry |= {"status": "unsupported", "unsupported": [str(error)]}
        if self.fields["status"] == "ok":
            start = {"notebook": self._notebook.name, "path": self._notebook.path}
            place = failure.place or {**start, "cell": entry["index"], "line": entry["line"]}
            self.fields |= {"status": "error", "failure": place}
            self.fields |= {"first_error": failure.error, "first_traceback": failure.traceback}

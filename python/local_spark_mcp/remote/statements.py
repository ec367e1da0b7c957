"""Runs cells and queries in a Livy session, and prints each result as the local kernel would report it."""

from __future__ import annotations

import ast
import base64
import importlib
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import Any

from local_spark_mcp.kernel import errors, frames
from local_spark_mcp.kernel.scope import Json
from local_spark_mcp.spark import insight

REPLY_MARK = "lsm-reply:"
# As in the local kernel: this much of each end of a cell's output is kept.
KEPT_CHARS = 64 * 1024
_ALIASES = "import pyspark.sql.functions as F, pyspark.sql.types as T; from pyspark.sql import Window"

# What a new namespace holds.
_furniture: Json = {}
_namespaces: dict[str, Json] = {}


class _Output(io.TextIOBase):
    """Both ends of what is written."""

    def __init__(self) -> None:
        self.head = self.tail = ""
        self.omitted = 0

    def write(self, text: str) -> int:
        room = KEPT_CHARS - len(self.head)
        self.head += text[:room]
        self.tail += text[room:]
        if len(self.tail) > 2 * KEPT_CHARS:
            self.omitted += len(self.tail) - KEPT_CHARS
            self.tail = self.tail[-KEPT_CHARS:]
        return len(text)

    def text(self) -> str:
        return self.head + (f"\n[… {self.omitted} characters omitted …]\n" if self.omitted else "") + self.tail


class _Cell:
    """What one cell shows. A table is left for `lsm` to lay out, at a mark in the text."""

    running: _Cell

    def __init__(self, row_limit: int) -> None:
        self.row_limit = row_limit
        self.stdout, self.stderr = _Output(), _Output()
        self.tables: list[Json] = []

    def report(self) -> Json:
        return {"stdout": self.stdout.text(), "stderr": self.stderr.text(), "tables": self.tables, "images": _figures()}


def begin(session: Json) -> None:
    # They say what is missing outside Fabric.
    errors._HINTS.clear()
    _furniture.update(session, __name__="__main__", display=_display, _lsm_sql=_show_sql, _lsm_conf=_set_conf)
    with suppress(ImportError):
        exec(_ALIASES, _furniture)
    for name in ("notebookutils", "mssparkutils"):
        with suppress(ImportError):
            _furniture.setdefault(name, importlib.import_module(name))


def answer(request: str) -> None:
    params = json.loads(request)
    methods: Json = {"cell": _cell, "query": _query, "classify": _classify, "forget": _forget}
    try:
        reply = {"ok": True} | methods[params.pop("method")](**params)
    except Exception as error:
        reply = _failure(error)
    print(f"\n{REPLY_MARK}{json.dumps(reply)}")


def _failure(error: BaseException) -> Json:
    failure = errors.explain(error, None)
    return {"ok": False, "error": failure.error, "traceback": failure.traceback, "place": failure.place}


def _cell(namespace: str, label: str, source: str, python: str, origin: Json | None, values: Json, rows: int) -> Json:
    """Sets `values`, then runs `python`, whose lines stand for those of `source`."""
    variables = _namespaces.setdefault(namespace, dict(_furniture))
    variables.update(values)
    cell = _Cell.running = _Cell(rows)
    file = errors.register(label, source, errors.Origin(**origin) if origin else None)
    result: Json = {}
    try:
        with redirect_stdout(cell.stdout), redirect_stderr(cell.stderr):  # type: ignore[type-var, unused-ignore]
            _execute(python, file, variables)
    except BaseException as error:
        is_exit = type(error).__name__ == "NotebookExit"
        result = {"exited": True, "exit_value": str(getattr(error, "value", error))} if is_exit else _failure(error)
    return result | cell.report()


def _execute(python: str, file: str, variables: Json) -> None:
    try:
        tree = ast.parse(python, file)
    except SyntaxError as error:
        if (error.text or "").lstrip().startswith(("%", "!")):
            error.msg = "Livy has no IPython, so this magic cannot run there; a job (--job) has them all"
        raise
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, file, "exec", dont_inherit=True), variables)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), file, "eval", dont_inherit=True), variables)
        if value is not None and not python.rstrip().endswith(";"):
            print(repr(value))


def _forget(namespace: str) -> Json:
    _namespaces.pop(namespace, None)
    return {}


def _display(value: Any, limit: int | None = None, summary: bool = False, **_: Any) -> None:
    cell = _Cell.running
    if limit is True or summary:
        value, limit = value.summary() if frames.is_spark(value) else value.describe(), None
    limit = limit or cell.row_limit
    if (frame := frames.as_frame(value, limit)) is None:
        print(repr(value))
    else:
        cell.tables.append(frames.to_rows(frame, limit, exact=True))
        print(f"\x1d{len(cell.tables) - 1}\x1d")


def _show_sql(statement: str, rows: int) -> None:
    if (frame := _furniture["spark"].sql(statement)).columns:
        _display(frame, rows)


def _set_conf(confs: str) -> None:
    for key, value in json.loads(confs).items():
        try:
            _furniture["spark"].conf.set(key, value)
        except Exception as error:
            if "Cannot modify the value" not in str(error):
                raise
            print(f"%%configure: {key} is fixed once a session runs; a job (--job) heeds it", file=sys.stderr)


def _figures() -> list[Json]:
    images = []
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in pyplot.get_fignums():
            pyplot.figure(number).savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")
            images.append({"mime": "image/png", "data": base64.b64encode(picture.getvalue()).decode()})
        pyplot.close("all")
    return images


def _query(sql: str, limit: int) -> Json:
    frame = _furniture["spark"].sql(sql)
    return frames.to_rows(frame, limit, exact=True) | {"metrics": frames.affected_rows(frame)}


def _classify(sql: str) -> Json:
    return insight.classify_sql(_furniture["spark"], sql)

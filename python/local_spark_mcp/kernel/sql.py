"""Runs SQL: one statement for a request, or several for a cell."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from typing import Any

from local_spark_mcp import _native

from . import display, frames
from .output import Secrets
from .scope import Json, Scope

# As many as `show()` prints.
CELL_ROWS = 20
DEFAULT_BATCH_ROWS = 10_000
_INSERTS = ("AppendData", "OverwriteByExpression", "DeltaDynamicPartitionOverwriteCommand")
_CREATES = ("CreateTableAsSelect", "ReplaceTableAsSelect")


def run_cell(running: Scope, text: str) -> None:
    """Runs each statement, and shows the rows of those that have any."""

    def run(statement: str) -> None:
        frame = running.kernel.spark.session(running.context).sql(statement)
        if frame.columns:
            display.show_table(frame, CELL_ROWS)

    for statement, offset in _native.split_sql(text):
        # Called from a frame at the statement's own line, so that a failure is placed as Python's are.
        caller = compile("run(statement)", running.cell_file, "exec")
        exec(caller.replace(co_firstlineno=offset + 1), {"run": run, "statement": statement})


def query(
    running: Scope,
    sql: str,
    limit: int | None,
    *,
    exact: bool = False,
    arrow: bool = False,
    batch_rows: int | None = None,
    send_batch: Callable[[Json, bytes], None] | None = None,
) -> tuple[Json, list[bytes]]:
    """The worker protocol's `run_sql`: its result, and the blobs that follow it."""
    if (limit is not None and limit < 0) or (batch_rows is not None and batch_rows < 1):
        raise ValueError("limit must not be negative, and batch_rows must be above 0")
    if len(_native.split_sql(sql)) > 1:
        raise ValueError("run_sql takes one statement; for several, use run_code with %%sql on the first line")
    kernel = running.kernel
    session = kernel.spark.session(running.context)
    began = time.time()
    frame = session.sql(sql)
    result: Json = {"columns": frame.columns, "rows": [], "row_count": 0, "truncated": False}
    result |= {"arrow": None, "batches": None, "metrics": _metrics(running, frame, began)}
    blobs = []
    if send_batch and frame.columns:
        wanted = frame if limit is None else frame.limit(limit)
        result |= _stream(wanted, batch_rows or DEFAULT_BATCH_ROWS, kernel.output.secrets, send_batch)
    elif not send_batch:
        limit = kernel.settings["runtime"]["default_sql_limit"] if limit is None else limit
        if arrow and frame.columns:
            description, blob = frames.to_arrow(frame, limit, kernel.output.secrets)
            result |= {"row_count": description["row_count"], "truncated": description["truncated"]}
            result["arrow"], blobs = description, [blob]
        else:
            result |= frames.to_rows(frame, limit, exact)
            result |= {"rows": kernel.output.secrets.redact(result["rows"]), "row_count": len(result["rows"])}
    return result | {"limit": limit, "elapsed_s": round(time.time() - began, 3)}, blobs


def _stream(frame: Any, batch_rows: int, secrets: Secrets, send: Callable[[Json, bytes], None]) -> Json:
    import pyarrow as pa

    totals = {"row_count": 0, "batches": 0, "arrow_bytes": 0}

    def emit(partition: int, rows: Any) -> None:
        blob = frames.ipc_stream(rows, secrets)
        send(
            {"rows": rows.num_rows, "batch": totals["batches"], "partition": partition, "arrow_bytes": len(blob)}, blob
        )
        for key, more in zip(totals, (rows.num_rows, 1, len(blob)), strict=True):
            totals[key] += more

    for partition, batch in frames.spark_batches(frame):
        for start in range(0, batch.num_rows, batch_rows):
            emit(partition, batch.slice(start, batch_rows))
    if not totals["batches"]:
        # The host still needs the schema.
        emit(0, pa.Table.from_batches([], frames.arrow_schema(frame)))
    return {"row_count": totals["row_count"], "batches": totals["batches"], "arrow": {"streamed": True, **totals}}


def _metrics(running: Scope, frame: Any, began: float) -> Json | None:
    """How many rows a write changed."""
    if frame.columns:
        return frames.affected_rows(frame)

    plan = frame._jdf.queryExecution().analyzed()
    kind = plan.getClass().getSimpleName()
    if kind in _INSERTS:
        table = plan.table().table()
    elif kind in _CREATES:
        table = plan.name().catalog().loadTable(plan.name().identifier())
    else:
        return None
    log = table.deltaLog() if table.getClass().getSimpleName() == "DeltaTableV2" else None
    if log is None or not log.logPath().toString().startswith("abfs"):
        return None
    # The commit itself says it, where DESCRIBE HISTORY would take a Spark job.
    commit_file = f"{log.logPath().toString()}/{log.unsafeVolatileSnapshot().version():020}.json"
    with running.kernel.daemon.open(commit_file, "rb") as actions:
        commit = json.loads(actions.readline()).get("commitInfo", {})
    # Delta makes no commit for an insert of no rows.
    is_ours = commit.get("timestamp", 0) >= int(began * 1000)
    written = int(commit.get("operationMetrics", {}).get("numOutputRows", 0)) if is_ours else 0
    operation = commit["operation"] if is_ours else "WRITE"
    return {
        "affected_rows": written,
        "inserted": written,
        "source": "history",
        "operation": operation,
        "table": table.name(),
    }

"""Rows of a Spark, pandas, polars or Arrow table, as JSON or as Arrow."""

from __future__ import annotations

import datetime
import decimal
import importlib
import io
import math
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING, Any

from .scope import Json

# This file also runs on Fabric, without most of the package.
if TYPE_CHECKING:
    from .output import Secrets

# Spark writes these itself: Python would lose the session's time zone, or has no such type.
_AS_TEXT = ("timestamp", "date", "time", "interval", "variant")
# About how much of a result is computed ahead of the part that is being sent.
_BYTES_AHEAD = 256 << 20
_RESULT_COUNTS = {"num_inserted_rows": "inserted", "num_updated_rows": "updated", "num_deleted_rows": "deleted"}


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing the module, and without loading a stand-in."""
    return module in sys.modules and issubclass(type(value), getattr(sys.modules[module], name, ()))


def is_spark(value: object) -> bool:
    return is_a(value, "pyspark.sql", "DataFrame")


def as_frame(value: Any, limit: int) -> Any:
    """A Spark or pandas frame with at least the first `limit + 1` rows of `value`, or None if it is not a table."""
    if is_spark(value) or is_a(value, "pandas", "DataFrame"):
        return value
    if is_a(value, "pandas", "Series"):
        return value.to_frame()
    if is_a(value, "pyspark.pandas", "DataFrame"):
        return value.to_spark()
    if is_a(value, "polars", "LazyFrame"):
        value = value.head(limit + 1).collect()
    if is_a(value, "polars", "DataFrame"):
        value = value.head(limit + 1).to_arrow()
    if is_a(value, "duckdb", "DuckDBPyRelation"):
        value = importlib.import_module("pyarrow").table(value.limit(limit + 1).arrow())
    if is_a(value, "pyarrow", "Table"):
        return value.slice(0, limit + 1).to_pandas(types_mapper=importlib.import_module("pandas").ArrowDtype)
    if type(value) is list and value and all(is_a(item, "pyspark.sql", "Row") for item in value[: limit + 1]):
        columns = getattr(value[0], "__fields__", None)
        return importlib.import_module("pandas").DataFrame(value[: limit + 1], columns=columns, dtype=object)
    return None


def to_rows(frame: Any, limit: int, exact: bool) -> Json:
    """`columns`, `types`, `rows` and `truncated`. Decimals are text if `exact`, and floats otherwise."""
    if is_spark(frame):
        columns, types = frame.columns, [kind for _, kind in frame.dtypes]
        rows = _collect(frame.limit(limit + 1), types, exact) if columns else []
    else:
        frame = _with_index(frame.head(limit + 1))
        columns, types = [str(name) for name in frame.columns], [str(kind) for kind in frame.dtypes]
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    values = [[plain(value, exact) for value in row] for row in rows[:limit]]
    return {"columns": columns, "types": types, "rows": values, "truncated": len(rows) > limit}


def affected_rows(frame: Any) -> Json | None:
    """The counts in the result of an UPDATE, DELETE or MERGE. None for any other result."""
    if frame.columns[:1] != ["num_affected_rows"] or not frame.isLocal():
        return None
    counts = frame.collect()[0].asDict()
    named = {name: counts[column] for column, name in _RESULT_COUNTS.items() if column in counts}
    return {"affected_rows": counts["num_affected_rows"], "source": "result", **named}


def _collect(frame: Any, types: list[str], exact: bool) -> list[Any]:
    if not any(kind.startswith(_AS_TEXT) for kind in types):
        return list(frame.collect())

    def column(index: int, kind: str) -> str:
        text = f"CAST(c{index} AS STRING)"
        if kind.startswith("timestamp") and not exact:
            return f"replace({text}, ' ', 'T')"
        return text if kind.startswith(_AS_TEXT) else f"c{index}"

    # By position, since names may repeat.
    numbered = frame.toDF(*(f"c{index}" for index in range(len(types))))
    return list(numbered.selectExpr(*(column(*each) for each in enumerate(types))).collect())


def _with_index(frame: Any) -> Any:
    """An index is data if it is named or is not row numbers."""
    is_data = any(frame.index.names) or (frame.index.dtype.kind not in "iu" and len(frame) > 0)
    return frame.reset_index(allow_duplicates=True) if is_data else frame


def plain(value: Any, exact: bool) -> Any:
    """A value that JSON can hold."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"nan": "NaN", "inf": "Infinity"}.get(str(float(value)), "-Infinity")
    if isinstance(value, decimal.Decimal):
        return format(value, "f") if exact else plain(float(value), exact)
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, datetime.date | datetime.time):
        return str(value) if exact else value.isoformat()
    if hasattr(value, "__fields__"):
        value = dict(zip(value.__fields__, value, strict=False))
    if isinstance(value, dict):
        return {str(plain(key, exact)): plain(inner, exact) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner, exact) for inner in value]
    return plain(value.tolist(), exact) if hasattr(value, "tolist") else str(value)


def to_arrow(frame: Any, limit: int, secrets: Secrets) -> tuple[Json, bytes]:
    """The first rows as an Arrow IPC stream, and what the worker protocol says about it."""
    import pyarrow as pa

    if is_spark(frame):
        batches = [batch for _, batch in spark_batches(frame.limit(limit + 1))]
        table = pa.Table.from_batches(batches, arrow_schema(frame))
    else:
        table = pa.Table.from_pandas(_with_index(frame.head(limit + 1)), preserve_index=False)
    blob = ipc_stream(table.slice(0, limit), secrets)
    counts = {"row_count": min(table.num_rows, limit), "truncated": table.num_rows > limit, "limit": limit}
    return {"columns": table.column_names, **counts, "arrow_bytes": len(blob)}, blob


def ipc_stream(rows: Any, secrets: Secrets) -> bytes:
    import pyarrow as pa

    def encoded(rows: Any) -> bytes:
        # Unlike Arrow's own buffer, this becomes `bytes` without a copy.
        sink = io.BytesIO()
        with pa.ipc.new_stream(sink, rows.schema) as writer:
            writer.write(rows)
        return sink.getvalue()

    def redacted(column: Any) -> Any:
        if not secrets.occur_in(encoded(pa.table([column], ["column"]))):
            return column
        return pa.array(secrets.redact(column.to_pylist()), column.type)

    # Arrow keeps text as it is, so only a column that holds a secret has to go through Python.
    blob = encoded(rows)
    return encoded(pa.table(list(map(redacted, rows.columns)), schema=rows.schema)) if secrets.occur_in(blob) else blob


def arrow_schema(frame: Any) -> Any:
    from pyspark.sql.pandas.types import to_arrow_schema

    return to_arrow_schema(frame.schema)


def spark_batches(frame: Any) -> Iterator[tuple[int, Any]]:
    """Each partition's number and record batches, in order. The JVM makes them, a few partitions ahead."""
    import pyarrow as pa
    from pyspark.serializers import NoOpSerializer

    # PySpark 4 moved it.
    homes = (importlib.import_module(name) for name in ("pyspark.util", "pyspark.rdd"))
    load = next(home._load_from_socket for home in homes if hasattr(home, "_load_from_socket"))
    context, schema = frame.sparkSession.sparkContext, arrow_schema(frame)
    batches = frame._jdf.toArrowBatchRdd().toJavaRDD()
    # The jobs belong to the cell, and as with `collect`, their tasks find the session's confs among these.
    properties = context._jsc.sc().getLocalProperties().clone()
    properties.putAll(frame.sparkSession._jsparkSession.sessionState().conf().settings())

    def fetch(partition: int) -> list[Any]:
        context._jsc.sc().setLocalProperties(properties)
        served = context._jvm.PythonRDD.runJob(context._jsc.sc(), batches, [partition])
        return [pa.ipc.read_record_batch(pa.py_buffer(message), schema) for message in load(served, NoOpSerializer())]

    # One more than the cores, since a partition also takes time to come here.
    count, most, largest = batches.getNumPartitions(), context.defaultParallelism + 1, 0
    pool, waiting, started = ThreadPoolExecutor(most), iter(range(count)), deque[Future[list[Any]]]()

    def keep_started(width: int) -> None:
        started.extend(pool.submit(fetch, each) for each in islice(waiting, max(0, width - len(started))))

    try:
        # The first show how large they are.
        keep_started(2)
        for partition in range(count):
            found = started.popleft().result()
            largest = max(largest, 1, sum(batch.nbytes for batch in found))
            keep_started(min(most, 1 + _BYTES_AHEAD // largest))
            yield from ((partition, batch) for batch in found)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

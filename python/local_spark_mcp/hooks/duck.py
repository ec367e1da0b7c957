"""Keeps DuckDB inside the sandbox, in three ways.

- Its own reads and writes of Azure URLs go to our file system, which it prefers to its `azure` extension.
- Its `delta` extension has a storage client of its own, so macros take the names of its functions.
- Paths in SQL become paths on the mount. That covers `ATTACH` and `https`, and is the fastest way too.
"""

from __future__ import annotations

import functools
import re
import sys
import threading
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from local_spark_mcp import _native

from . import lake
from .wrapping import around, lake_filesystem, localize

_TAKE_SQL = ("execute", "executemany", "extract_statements", "from_query", "query", "sql")
_TAKE_A_PATH = ("from_csv_auto", "from_parquet", "read_csv", "read_json", "read_parquet", "table")
# Every other way to start work on a connection.
_TAKE_NEITHER = ("begin", "from_arrow", "from_df", "table_function", "values", "view")
# These take expressions, which may hold queries.
_ON_RELATIONS = ("aggregate", "filter", "join", "order", "project", "query", "select")
_DELTA_FUNCTIONS = ("delta_scan", "delta_list_files", "delta_domain_metadata")
_DATABASE_TYPE = re.compile(r"\w{2,}:(?!//)|")
_CALL = compile("__call__()", __file__, "eval")

_equipped: weakref.WeakSet[Any] = weakref.WeakSet()
_equipping = threading.RLock()


def hook(duckdb: Any) -> None:
    relation = duckdb.DuckDBPyRelation
    for owner, position in ((duckdb, 0), (duckdb.DuckDBPyConnection, 1)):
        around(owner, "table_function", functools.partial(_table_function, position))
        for name in _TAKE_A_PATH:
            localize(owner, name, position)
        for name in (*_TAKE_SQL, *_TAKE_A_PATH, *_TAKE_NEITHER):
            around(owner, name, functools.partial(_on_connection, duckdb, position, name in _TAKE_SQL), always=True)
    for name in ("to_csv", "to_parquet", "write_csv", "write_parquet"):
        localize(relation, name, 1, write=True)
    for name in _ON_RELATIONS:
        around(relation, name, _with_sql, always=True)
    around(duckdb, "SQLExpression", _with_sql)
    localize(duckdb, "connect")


def _on_connection(
    duckdb: Any, position: int, takes_sql: bool, original: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    connection = args[0] if position else kwargs.get("connection") or duckdb.default_connection
    # A function since DuckDB 1.2.
    connection = connection() if callable(connection) else connection
    with _equipping:
        if lake.active and connection not in _equipped:
            _equip(connection)
    if takes_sql and connection in _equipped:
        return _with_sql(original, *args, **kwargs)
    return _from_callers_frame(original, args, kwargs)


def _equip(connection: Any) -> None:
    _equipped.add(connection)
    try:
        if not connection.filesystem_is_registered("abfss"):
            connection.register_filesystem(lake_filesystem())
        # A function is seen by all of a database's connections but ends with one, and a temporary macro is private.
        own = f"lakehouse_{uuid.uuid4().hex}"
        connection.create_function(f"{own}_path", lambda role, text: _local(role, text) or text, None, "VARCHAR")
        connection.create_function(f"{own}_paths", lambda paths: _all_local(paths), None, "VARCHAR[]")
        macros = [
            f"lakehouse_path(role, path) AS {own}_path(role, path)",
            f"lakehouse_paths(path) AS {own}_paths(path)",
        ]
        # Through `query`, or making the macro would load the extension.
        literal = "replace(lakehouse_path('read', path), '''', '''''')"
        for name in _DELTA_FUNCTIONS:
            macros.append(f"{name}(path) AS TABLE FROM query('FROM system.main.{name}(''' || {literal} || ''')')")
        connection.execute(";".join(f"CREATE OR REPLACE TEMP MACRO {macro}" for macro in macros))
    except BaseException:
        _equipped.discard(connection)
        raise


def _local(role: str, text: Any) -> str | None:
    """What DuckDB must get in place of a path or a nested query, or None if `text` will do."""
    if not isinstance(text, str):
        return None
    if role == "sql":
        return _native.replace_duckdb_paths(text, _local)
    kind = _DATABASE_TYPE.findall(text)[0] if role == "attach" else ""
    path = lake.active and lake.active.for_native_code(text.removeprefix(kind), write=role == "write")
    return f"{kind}{path}" if path else None


def _all_local(paths: Any) -> list[Any]:
    return [_local("read", path) or path for path in (paths if isinstance(paths, list) else [paths])]


def _with_sql(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Parameters come in a list or a dict, so any text among the arguments is SQL or a name."""
    args = tuple(_local("sql", each) or each for each in args)
    kwargs = {key: _local("sql", value) or value for key, value in kwargs.items()}
    return _from_callers_frame(original, args, kwargs)


def _table_function(position: int, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if given := args[position + 1] if len(args) > position + 1 else kwargs.pop("parameters", None):
        first, *rest = given
        first = _all_local(first) if isinstance(first, list) else _local("read", first) or first
        return original(*args[: position + 1], parameters=[first, *rest], **kwargs)
    return original(*args, **kwargs)


def _from_callers_frame(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """DuckDB takes the variables of the frame that calls it for tables, so ours must not come between."""
    frame = sys._getframe()
    while frame.f_globals.get("__package__") == __package__ and frame.f_back:
        frame = frame.f_back
    return eval(_CALL, frame.f_globals, {**frame.f_locals, "__call__": functools.partial(function, *args, **kwargs)})

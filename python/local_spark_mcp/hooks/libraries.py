"""Keeps data libraries inside the sandbox.

Those that take an fsspec file system get ours. Those with native storage clients get the file's path on the mount in
place of its URL, and lose their credentials.
"""

from __future__ import annotations

import functools
import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

from local_spark_mcp import _native

from . import lake
from .imports import when_imported

_PATH_KEYWORDS = (
    *("base_dir", "database", "file", "file_glob", "file_globs", "file_name", "path", "path_or_buffer", "root_path"),
    *("source", "table_or_uri", "table_uri", "target", "uri", "where", "workbook"),
)
_CREDENTIALS = ("storage_options", "credential_provider")
_SCHEMES = ("abfss", "abfs", "az")
_PYARROW_READERS = {
    "pyarrow.parquet": ("read_table", "read_metadata", "read_schema"),
    "pyarrow.dataset": ("dataset",),
    "pyarrow.csv": ("read_csv", "open_csv"),
    "pyarrow.json": ("read_json",),
    "pyarrow.feather": ("read_table", "read_feather"),
}
# The position of the path in each.
_PYARROW_WRITERS = {"write_table": 1, "write_to_dataset": 1, "write_dataset": 1, "write_csv": 1, "write_feather": 1}
_CALL = compile("__call__()", __file__, "eval")


def install() -> None:
    changes = {"fsspec": _fsspec, "pandas": _pandas, "deltalake": _deltalake, "polars": _polars, "duckdb": _duckdb}
    changes |= dict.fromkeys(_PYARROW_READERS, _pyarrow) | {"pyarrow.fs": _pyarrow_fs, "adlfs": _adlfs}
    for name, change in changes.items():
        when_imported(name, change)


def _around(owner: Any, name: str, advice: Callable[..., Any], always: bool = False) -> None:
    """While there is a lake, or `always`, `owner.name(…)` becomes `advice(original, …)`."""
    original = getattr(owner, name, None)
    if original is None:
        return
    held = vars(owner).get(name)
    if isinstance(held, classmethod):
        original = held.__func__

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return advice(original, *args, **kwargs) if always or lake.active else original(*args, **kwargs)

    setattr(owner, name, type(held)(hooked) if isinstance(held, classmethod | staticmethod) else hooked)


def _localize(owner: Any, name: str, position: int = 0, write: bool = False) -> None:
    """Gives the function a real path in place of the URL, or list of them, at `position`."""

    def call(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        keyword = next((keyword for keyword in _PATH_KEYWORDS if keyword in kwargs), None)
        given = args[position] if len(args) > position else kwargs.get(keyword or "")
        paths = given if isinstance(given, list | tuple) else [given]
        options = kwargs.get("storage_options")
        # With a file system of the caller's own, a path means something only to that.
        local = [] if kwargs.get("filesystem") else [lake.current().for_native_code(p, options, write) for p in paths]
        if not any(local):
            return original(*args, **kwargs)
        replaced: Any = [new or old for new, old in zip(local, paths, strict=True)]
        replaced = replaced if paths is given else replaced[0]
        kwargs = {key: value for key, value in kwargs.items() if key not in _CREDENTIALS}
        if len(args) > position:
            return original(*args[:position], replaced, *args[position + 1 :], **kwargs)
        return original(*args, **kwargs | {str(keyword): replaced})

    _around(owner, name, call)


def _filesystem(options: Any = None) -> Any:
    from .filesystem import LakeFileSystem

    return LakeFileSystem(**options or {})


def _as_abfss(path: Any) -> Any:
    """fsspec and pandas would fetch an `https` URL themselves."""
    url = lake.storage_url(path)
    return lake.current().daemon.call("resolve", path=url)["url"] if url and url.startswith("http") else path


def _fsspec(fsspec: Any) -> None:
    def class_for(original: Callable[[str], Any], protocol: str) -> Any:
        return type(_filesystem()) if protocol in _SCHEMES else original(protocol)

    # Not registered, since adlfs may register itself later, and the hook must end with its `with` block.
    for module in (fsspec, fsspec.core, sys.modules["fsspec.registry"]):
        _around(module, "get_filesystem_class", class_for)
    _around(fsspec.core, "_un_chain", lambda original, path, *rest: original(_as_abfss(path), *rest))


def _adlfs(adlfs: Any) -> None:
    def new(cls: type, account_name: str | None = None, *_: Any, **options: Any) -> Any:
        is_onelake = account_name == "onelake" or "fabric.microsoft.com" in str(options.get("account_host"))
        return _filesystem() if lake.active and is_onelake else object.__new__(cls)

    adlfs.AzureBlobFileSystem.__new__ = staticmethod(new)
    # Or an instance would outlive, or date from before, the sandbox.
    adlfs.AzureBlobFileSystem.cachable = False


def _pandas(pandas: Any) -> None:
    def buffer_for(original: Callable[..., Any], path: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(_as_abfss(path), *args, **kwargs)

    def parquet_source(original: Callable[..., Any], path: Any, fs: Any, /, *args: Any, **kwargs: Any) -> Any:
        options = kwargs.get("storage_options")
        if url := lake.storage_url(_as_abfss(path), options):
            # Or pandas would try Arrow's own Azure client first.
            return _filesystem()._strip_protocol(url), None, _filesystem()
        write = "w" in kwargs.get("mode", "")
        return original(lake.current().for_native_code(path, write=write) or path, fs, *args, **kwargs)

    _around(pandas.io.common, "_get_filepath_or_buffer", buffer_for)
    _around(importlib.import_module("pandas.io.parquet"), "_get_path_or_handle", parquet_source)


def _pyarrow(module: Any) -> None:
    for name in _PYARROW_READERS[module.__name__]:
        _localize(module, name)
    for name, position in _PYARROW_WRITERS.items():
        _localize(module, name, position, write=True)
    if module.__name__ == "pyarrow.parquet":
        for name in ("ParquetFile", "ParquetDataset", "ParquetWriter"):
            _localize(getattr(module, name), "__init__", 1, write=name == "ParquetWriter")


def _pyarrow_fs(fs: Any) -> None:
    def resolve(original: Callable[..., Any], path: Any, filesystem: Any = None, *args: Any, **kwargs: Any) -> Any:
        local = None if filesystem else lake.current().for_native_code(path)
        return original(local or path, filesystem, *args, **kwargs)

    _around(fs, "_resolve_filesystem_and_path", resolve)


def _deltalake(deltalake: Any) -> None:
    _localize(deltalake.DeltaTable, "__init__", 1)
    _localize(deltalake.DeltaTable, "is_deltatable")
    _localize(deltalake.DeltaTable, "create", 1, write=True)
    for name in ("write_deltalake", "convert_to_deltalake"):
        _localize(deltalake, name, write=True)
        setattr(deltalake.writer, name, getattr(deltalake, name))


def _polars(polars: Any) -> None:
    for name in dir(polars):
        if name.startswith(("read_", "scan_")) and not name.startswith(("read_database", "read_clipboard")):
            _localize(polars, name)
    for frame in (polars.DataFrame, polars.LazyFrame):
        for name in dir(frame):
            if name.startswith(("write_", "sink_")) and name not in ("write_database", "write_clipboard"):
                _localize(frame, name, 1, write=True)


def _duckdb(duckdb: Any) -> None:
    connection, relation = duckdb.DuckDBPyConnection, duckdb.DuckDBPyRelation
    for owner, position in ((duckdb, 0), (connection, 1)):
        for name in ("sql", "execute", "executemany", "query", "from_query"):
            _around(owner, name, functools.partial(_duckdb_sql, duckdb, position), always=True)
        for name in ("read_csv", "read_json", "read_parquet", "from_csv_auto", "from_parquet"):
            _localize(owner, name, position)
    for name in ("to_csv", "to_parquet", "write_csv", "write_parquet"):
        _localize(relation, name, 1, write=True)
    _localize(duckdb, "connect")


def _duckdb_sql(duckdb: Any, position: int, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def localized(sql: Any) -> Any:
        if not (lake.active and isinstance(sql, str)):
            return sql
        write = bool(re.search(r"(?i)\b(copy|export)\b.*\b(to|database)\s*'", sql, re.DOTALL))
        local = functools.partial(lake.current().for_native_code, write=write)
        return _native.replace_duckdb_paths(sql, local)

    # For paths that the text does not show: parameters, variables and expressions.
    connection = args[0] if position else kwargs.get("connection") or duckdb
    if lake.active and not connection.filesystem_is_registered("abfss"):
        connection.register_filesystem(_filesystem())
    if len(args) > position:
        args = (*args[:position], localized(args[position]), *args[position + 1 :])
    kwargs = {key: localized(value) if key == "query" else value for key, value in kwargs.items()}
    return _from_callers_frame(functools.partial(original, *args, **kwargs))


def _from_callers_frame(call: Callable[[], Any]) -> Any:
    """DuckDB takes the variables of the frame that calls it for tables, so ours must not come between."""
    frame = sys._getframe()
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return eval(_CALL, frame.f_globals, {**frame.f_locals, "__call__": call})

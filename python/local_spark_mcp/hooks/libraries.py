"""Keeps data libraries inside the sandbox.

Those that take an fsspec file system get ours. Those with native storage clients get the file's path on the mount in
place of its URL, and lose their credentials.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from . import azure_sdk, duck, lake
from .imports import when_imported
from .wrapping import around, lake_filesystem, localize

_SCHEMES = ("abfss", "abfs", "az", "azure")
_PYARROW_READERS = {
    "pyarrow.parquet": ("read_table", "read_metadata", "read_schema"),
    "pyarrow.dataset": ("dataset",),
    "pyarrow.csv": ("read_csv", "open_csv"),
    "pyarrow.json": ("read_json",),
    "pyarrow.orc": ("read_table",),
    "pyarrow.feather": ("read_table", "read_feather"),
}
# The position of the path in each.
_PYARROW_WRITERS = {"write_table": 1, "write_to_dataset": 1, "write_dataset": 1, "write_csv": 1, "write_feather": 1}


def install() -> None:
    changes = {"fsspec": _fsspec, "pandas": _pandas, "deltalake": _deltalake, "polars": _polars, "duckdb": duck.hook}
    changes |= dict.fromkeys(_PYARROW_READERS, _pyarrow) | {"pyarrow.fs": _pyarrow_fs, "adlfs": _adlfs}
    changes["azure.core.pipeline"] = azure_sdk.hook
    changes["deltalake.fs"] = lambda fs: localize(fs.DeltaStorageHandler, "__init__", 1)
    for name, change in changes.items():
        when_imported(name, change)


def _as_abfss(path: Any) -> Any:
    """fsspec and pandas would fetch an `https` URL themselves."""
    url = lake.storage_url(path)
    return lake.current().daemon.call("resolve", path=url)["url"] if url and url.startswith("http") else path


def _fsspec(fsspec: Any) -> None:
    def class_for(original: Callable[[str], Any], protocol: str) -> Any:
        return type(lake_filesystem()) if protocol in _SCHEMES else original(protocol)

    # Not registered, since adlfs may register itself later, and the hook must end with its `with` block.
    around(fsspec, "get_filesystem_class", class_for)
    around(fsspec.core, "_un_chain", lambda original, path, *rest: original(_as_abfss(path), *rest))


def _adlfs(adlfs: Any) -> None:
    def new(cls: type, account_name: str | None = None, *_: Any, **options: Any) -> Any:
        is_onelake = account_name == "onelake" or "fabric.microsoft.com" in str(options.get("account_host"))
        return lake_filesystem() if lake.active and is_onelake else object.__new__(cls)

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
            return lake_filesystem()._strip_protocol(url), None, lake_filesystem()
        write = "w" in kwargs.get("mode", "")
        return original(lake.current().for_native_code(path, write=write) or path, fs, *args, **kwargs)

    around(pandas.io.common, "_get_filepath_or_buffer", buffer_for)
    around(importlib.import_module("pandas.io.parquet"), "_get_path_or_handle", parquet_source)
    localize(pandas, "read_orc")


def _pyarrow(module: Any) -> None:
    for name in _PYARROW_READERS[module.__name__]:
        localize(module, name)
    for name, position in _PYARROW_WRITERS.items():
        localize(module, name, position, write=True)
    if module.__name__ == "pyarrow.parquet":
        for name in ("ParquetFile", "ParquetDataset", "ParquetWriter"):
            localize(getattr(module, name), "__init__", 1, write=name == "ParquetWriter")


def _pyarrow_fs(fs: Any) -> None:
    def resolve(original: Callable[..., Any], path: Any, filesystem: Any = None, *args: Any, **kwargs: Any) -> Any:
        local = None if filesystem else lake.current().for_native_code(path)
        return original(local or path, filesystem, *args, **kwargs)

    def azure(_: Any, account_name: str | None, *__: Any, **___: Any) -> Any:
        return fs.PyFileSystem(fs.FSSpecHandler(lake_filesystem(account_name)))

    def from_uri(original: Callable[..., Any], uri: Any) -> Any:
        url = lake.storage_url(_as_abfss(uri))
        return (azure(None, None), lake_filesystem()._strip_protocol(url)) if url else original(uri)

    around(fs, "_resolve_filesystem_and_path", resolve)
    around(fs.FileSystem, "from_uri", from_uri)
    # Asking a build without it for the name raises an ImportError.
    if "AzureFileSystem" in vars(fs):
        around(fs, "AzureFileSystem", azure)


def _deltalake(deltalake: Any) -> None:
    localize(deltalake.DeltaTable, "__init__", 1)
    localize(deltalake.DeltaTable, "is_deltatable")
    localize(deltalake.DeltaTable, "create", 1, write=True)
    for name in ("write_deltalake", "convert_to_deltalake"):
        localize(deltalake, name, write=True)


def _polars(polars: Any) -> None:
    for name in dir(polars):
        if name.startswith(("read_", "scan_")) and not name.startswith(("read_database", "read_clipboard")):
            localize(polars, name)
    for name in ("PartitionBy", "PartitionByKey", "PartitionMaxSize", "PartitionParted"):
        if hasattr(polars, name):
            localize(getattr(polars, name), "__init__", 1, write=True)
    for frame in (polars.DataFrame, polars.LazyFrame):
        for name in dir(frame):
            if name.startswith(("write_", "sink_")) and name not in ("write_database", "write_clipboard"):
                localize(frame, name, 1, write=True)

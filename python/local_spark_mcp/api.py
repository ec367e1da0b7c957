"""The sandbox and Spark for a script or a test suite, in its own process."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from local_spark_mcp import _native, hooks, notebookutils
from local_spark_mcp.daemon import Daemon, own_daemon
from local_spark_mcp.hooks.lake import Lake
from local_spark_mcp.kernel import notebooks
from local_spark_mcp.kernel.core import Kernel
from local_spark_mcp.kernel.output import Output
from local_spark_mcp.kernel.scope import Json

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# The settings that no flag can hold.
_SPARK_TABLES = ("extra_configs", "env")


class NotebookError(Exception):
    """A notebook failed. `report` is what `run_notebook` would have returned."""

    def __init__(self, report: Json) -> None:
        super().__init__(f"{report['name']} failed:\n{report['first_traceback']}")
        self.report = report


class Mount:
    """A running sandbox. Python's file calls find `/lakehouse`, and other programs find `path`."""

    def __init__(self, lake: Lake) -> None:
        self._daemon = lake.daemon
        self.path = Path(lake.root)

    def shadows(self) -> list[Json]:
        """The tables that were touched, each with its `lakehouse`, `table` and `state`."""
        return list(self._daemon.call("shadows"))

    def edits(self) -> list[Json]:
        """The files that differ from OneLake's, each with its `path` and `change`."""
        return list(self._daemon.call("edits"))

    def reset(self) -> None:
        """Drops every local change."""
        self._daemon.call("end_shadows", clean=True, as_of=self._daemon.call("info")["as_of"])


class Session(Mount):
    """A sandbox with Spark, which starts on first use."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.lake)
        self._kernel = kernel
        self.notebookutils = notebookutils

    @property
    def spark(self) -> SparkSession:
        session: SparkSession = self._kernel.spark.session(self._kernel.default)
        return session

    def run_notebook(
        self,
        path: str | os.PathLike[str],
        parameters: Mapping[str, Any] | None = None,
        *,
        cells: str | None = None,
        default_lakehouse: str | None = None,
        isolated: bool = True,
    ) -> Json:
        """Returns the report, with `exit_value` and each cell's output. A failure raises `NotebookError`."""
        given = os.fspath(path)
        reference = os.path.abspath(given) if os.path.exists(given) else given
        with self._kernel.output.captured():
            report = notebooks.run(
                self._kernel, reference, cells, True, default_lakehouse, dict(parameters or {}), isolated
            )
        if report["interrupted"]:
            raise KeyboardInterrupt
        if report["status"] != "ok":
            raise NotebookError(report)
        return report

    @property
    def variables(self) -> dict[str, Any]:
        """What notebooks run with `isolated=False` have defined."""
        return vars(self._kernel.default.module)

    def reset(self) -> None:
        super().reset()
        if self._kernel.spark.engine:
            self._kernel.spark.engine.before_cell()


def _settings(settings: Mapping[str, Any] | None, flags: dict[str, Any]) -> Json:
    arguments = []
    for name, value in flags.items():
        if name == "config" and value is False:
            arguments.append("--no-config")
        elif value is not None and value is not False:
            arguments.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    others = dict(settings or {})
    tables = {name: others.pop(f"spark.{name}", {}) for name in _SPARK_TABLES}
    for key, value in others.items():
        arguments.append(f"--set={key}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}")
    loaded, problems = _native.load_settings(arguments)
    for problem in problems:
        warnings.warn(problem, stacklevel=4)
    for name, table in tables.items():
        if not isinstance(table, Mapping):
            raise ValueError(f"spark.{name} must be a dict")
        loaded["spark"][name] |= {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in table.items()}
    return loaded


def _restore_environment(earlier: dict[str, str]) -> None:
    for name in os.environ.keys() - earlier.keys():
        del os.environ[name]
    os.environ.update(earlier)


def _start(stack: ExitStack, settings: Json) -> Daemon:
    if hooks.lake.active:
        raise RuntimeError("this process is in a sandbox already; leave its `with` block first")
    # Spark and the kernel set variables of their own.
    stack.callback(_restore_environment, dict(os.environ))
    return stack.enter_context(own_daemon(settings))


@contextmanager
def mount(settings: Mapping[str, Any] | None = None, **flags: Any) -> Iterator[Mount]:
    """Starts a sandbox for the length of a `with` block.

    It reads the config file and the environment as the commands do. Keywords are their flags, such as
    `workspace_path="fixtures"` or `config=False`, and `settings` holds any other key, such as `"cache.max_size"`.
    """
    with ExitStack() as stack:
        daemon = _start(stack, _settings(settings, flags))
        stack.callback(hooks.uninstall)
        yield Mount(hooks.install(daemon, daemon.call("info")))
        daemon.call("flush")


@contextmanager
def session(settings: Mapping[str, Any] | None = None, **flags: Any) -> Iterator[Session]:
    """As `mount`, with Spark, notebooks and `notebookutils`."""
    loaded = _settings(settings, flags)
    with ExitStack() as stack:
        kernel = Kernel(loaded, _start(stack, loaded), Output())
        stack.callback(kernel.close)
        yield Session(kernel)
        kernel.daemon.call("flush")

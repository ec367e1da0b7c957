"""IPython's syntax and magics, on whichever namespace the calling thread runs in."""

from __future__ import annotations
import __future__

import ast
import asyncio
import builtins
import inspect
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from traitlets.config import Config

from local_spark_mcp import _native
from local_spark_mcp.hooks import programs
from local_spark_mcp.hooks.wrapping import around

from . import display, errors, magics, notebooks, requirements, scope
from .isolation import figures, streams
from .scope import Json


class _Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: Json, *_: Any, **__: Any) -> None:
        display.show_bundle(data)

    def clear_output(self, wait: bool = False) -> None:
        """What was printed stays."""


class Shell(InteractiveShell):  # type: ignore[misc]
    """Cells run through `execute`, since IPython's own loop keeps state that notebooks on threads cannot share."""

    # Takes what IPython binds as it starts.
    _while_starting: ModuleType | None = ModuleType("__main__")
    # `%%capture` replaces it.
    display_pub = streams.of_caller("display_pub")

    @classmethod
    def shared(cls, folder: Path) -> Shell:
        config = Config({"HistoryManager": {"enabled": False}})
        options = {"config": config, "ipython_dir": str(folder), "display_pub_class": _Publisher}
        folder.mkdir(exist_ok=True)
        # A script that runs in IPython keeps its own shell.
        is_taken = InteractiveShell.initialized() and not cls.initialized()
        shell: Shell = cls(**options) if is_taken else cls.instance(**options)
        shell._while_starting = None
        magics.register(shell)
        _load_magics_in_turn(shell.magics_manager)
        if not is_taken:
            vars(builtins).update(display=display.display, get_ipython=lambda: shell)
        return shell

    @property
    def user_module(self) -> ModuleType:
        running = scope.find()
        return self._while_starting or (running.module if running else ModuleType("__main__"))

    @property
    def user_ns(self) -> dict[str, Any]:
        return vars(self.user_module)

    def init_create_namespaces(self, user_module: Any = None, user_ns: Any = None) -> None:
        self.user_ns_hidden: Json = {}
        self._main_mod_cache: Json = {}
        self.ns_table = {"user_global": self.user_ns, "user_local": self.user_ns, "builtin": vars(builtins)}

    def init_sys_modules(self) -> None:
        """The kernel sets `__main__` for each request."""

    def init_virtualenv(self) -> None:
        """Cells import from this interpreter alone, as UDFs do."""

    def atexit_operations(self) -> None:
        """There is no history to save."""

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, and figures need none."""

    def showtraceback(self, *_: Any, **__: Any) -> None:
        """Magics such as `%%time` report a failure here and go on, which would let the cell pass."""
        if error := sys.exception():
            raise error

    def reset(self, *_: Any, **__: Any) -> None:
        """`%reset` keeps what Fabric binds."""
        notebooks.clear_variables(scope.current())

    def bundle(self, value: Any) -> Json:
        return dict(self.display_formatter.format(value)[0])

    def execute(self, source: str, file: str, show: Callable[[Any], None] = display.show_value) -> None:
        """Runs a cell whose source is registered as `file`, and shows its last expression."""
        running = scope.current()
        if running.parent is None:
            self.events.trigger("pre_run_cell", SimpleNamespace(raw_cell=source, transformed_cell=""))
        if source.lstrip().startswith(("%%sh", "%%bash", "%%script")):
            # The shell gets its script on stdin, and not as an argument.
            programs.lay_out_for([source])
        source = _native.join_run_lines(source) or source
        # IPython drops leading blank lines, which would shift every line number.
        blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
        python = "\n" * blank_lines + self.transform_cell(source)
        body = ast.parse(python, file).body
        last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
        parts = [(ast.Module(body, []), "exec")]
        if isinstance(last, ast.Expr):
            parts.append((ast.Expression(last.value), "eval"))  # type: ignore[arg-type]
        # All of it first, so that a cell with a syntax error does nothing.
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        if running.namespace.get("annotations") is __future__.annotations:
            flags |= __future__.annotations.compiler_flag
        compiled = [compile(tree, file, mode, flags, dont_inherit=True) for tree, mode in parts]

        outer_file, running.cell_file = running.cell_file, file
        try:
            value = [self._evaluate(code, running.namespace) for code in compiled][-1]
            if value is not None and not python.rstrip().endswith(";"):
                running.namespace["_"] = value
                show(value)
        finally:
            running.cell_file = outer_file
            if running.parent:
                figures.show()
            else:
                self.events.trigger("post_execute")

    def _evaluate(self, code: CodeType, namespace: dict[str, Any]) -> Any:
        value = eval(code, namespace)
        if not code.co_flags & inspect.CO_COROUTINE:
            return value
        if "__loop__" not in namespace:
            namespace["__loop__"] = asyncio.new_event_loop()
        task = namespace["__loop__"].create_task(value)
        try:
            return namespace["__loop__"].run_until_complete(task)
        finally:
            task.cancel()

    def run_cell(self, raw_cell: str, *_: Any, **__: Any) -> Any:
        """For `%%capture`, and for code that calls it."""
        self.execute(raw_cell, errors.register("nested cell", raw_cell))
        return ExecutionResult(None)

    def system(self, cmd: str) -> None:
        """`!command`. As in IPython, a failure only sets `_exit_code`."""
        command = self.var_expand(cmd, depth=1)
        if not requirements.stand_in_for(command):
            self.user_ns["_exit_code"] = _run_in_shell(command)

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        if requirements.stand_in_for(self.var_expand(cmd, depth=depth + 1)):
            return [] if split else ""
        return super().getoutput(cmd, split, depth + 1)

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        if self.find_line_magic(magic_name) is None and not self.find_cell_magic(magic_name):
            raise errors.Unsupported(f"there is no line magic %{magic_name}")
        return super().run_line_magic(magic_name, line, _stack_depth + 1)


def _load_magics_in_turn(manager: Any) -> None:
    """IPython loads a magic on first use, and fails a second thread that asks for it meanwhile."""
    lock = threading.RLock()

    def find(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with lock:
            return original(*args, **kwargs)

    around(manager, "find", find, always=True)


def _run_in_shell(command: str) -> int:
    sys.stdout.flush()
    # A group of its own, so that an interrupt ends a whole pipeline and nothing else.
    with subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, process_group=0) as process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    # In steps, since a child notebook's thread can be stopped only between them.
                    return process.wait(timeout=0.5)
        except BaseException:
            if sys.platform == "win32":
                subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
            else:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            raise

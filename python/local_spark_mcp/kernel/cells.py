"""The worker protocol's `run_code`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import display, errors, frames, interrupts, notebooks
from .scope import Json

if TYPE_CHECKING:
    from .core import Kernel


def run(kernel: Kernel, code: str, context: str | None, description: str | None, capture_result: bool) -> Json:
    home = kernel.context(context)
    home.cells += 1
    code = code.removeprefix("\ufeff").replace("\r\n", "\n")
    result: Json = {"ok": True, "error": None, "traceback": None, "interrupted": False, "execution_count": home.cells}

    def show(value: Any) -> None:
        is_table = frames.is_spark(value) or frames.is_a(value, "pandas", "DataFrame")
        if not (capture_result and is_table and display.show_table(value, source="result")):
            display.show_value(value)

    with kernel.enter(home, description or code) as running:
        try:
            try:
                kernel.shell.execute(code, errors.register(f"cell {home.cells}", code), show)
            except errors.NotebookExit as exit:
                print(f"exit value: {exit.value}" if exit.value else "exited")
            notebooks.restart_if_asked(running)
            kernel.finish_writes()
        except BaseException as error:
            with interrupts.shielded():
                running.stopped = interrupts.caused(error)
                failure = errors.explain(error, kernel)
                result |= {"ok": False, "error": failure.error, "traceback": failure.traceback}
                if running.stopped:
                    result |= {"error": interrupts.MESSAGE, "interrupted": True}
    return result | kernel.output.take()

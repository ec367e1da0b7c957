"""Fabric's magics."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from local_spark_mcp import _native

from . import items, notebooks, requirements, scope, sql

if TYPE_CHECKING:
    from .shell import Shell

# The magic that starts a cell of each language that cannot run here.
_FOREIGN = {"spark": "scala", "scala": "scala", "sparkr": "r", "r": "r", "tsql": "tsql", "csharp": "csharp"}


def register(shell: Shell) -> None:
    def add(kind: str, name: str, function: Callable[..., Any], expand: bool = False) -> None:
        def magic(*text: str) -> Any:
            return function(*text)

        # Braces are JSON there, not variables to fill in.
        vars(magic)["_ipython_magic_no_var_expand"] = not expand
        shell.register_magic_function(magic, kind, name)

    add("line", "run", notebooks.include)
    for name in ("sql", "sparksql"):
        add("cell", name, _sql)
    add("line", "sql", lambda line: sql.run_cell(scope.current(), line))
    for name in ("pyspark", "python"):
        add("cell", name, _python)
    add("line_cell", "configure", _configure)
    for name, language in _FOREIGN.items():
        add("line_cell", name, _refusal(language))
    for name in ("pip", "conda", "mamba", "micromamba", "uv"):
        add("line", name, partial(requirements.answer, name), expand=True)


def _sql(line: str, cell: str) -> None:
    sql.run_cell(scope.current(), f"{line}\n{cell}")


def _python(_line: str, cell: str) -> None:
    running = scope.current()
    # The blank line stands for the magic's own.
    running.kernel.shell.execute("\n" + cell, running.cell_file)


def _refusal(language: str) -> Callable[..., NoReturn]:
    return lambda *_: notebooks.refuse_language(language)


def _configure(line: str, cell: str = "") -> None:
    running = scope.current()
    kernel, context = running.kernel, running.context
    if running.parent:
        # As on Fabric: a child notebook has its parent's session.
        return
    body = f"{line[line.index('{') :] if '{' in line else ''}\n{cell}"
    given = _native.parse_configure(body, running.parameters, lambda reference: items.variable(kernel, reference))
    if given["lakehouse"]:
        kernel.use_lakehouse(context, kernel.find_lakehouse(**given["lakehouse"]))
    for mount in given["mounts"]:
        context.mounts["/" + mount["mount_point"].strip("/")] = mount["source"]
    for key in given["ignored"]:
        hint = "; list them in spark.jars" if key == "jars" else ""
        kernel.output.notify(f"%%configure: {key} has no effect here{hint}")
    context.pending_confs |= given["conf"]
    if kernel.spark.engine:
        kernel.spark.session(context)

"""The notebook's session."""

from typing import NoReturn

from local_spark_mcp.kernel import scope
from local_spark_mcp.kernel.errors import NotebookExit

__all__ = ["restartPython", "stop"]


def stop(detach: bool = True) -> NoReturn:
    """Ends the notebook. Spark keeps running for the next one."""
    raise NotebookExit(None)


def restartPython() -> None:
    """Drops all variables and the user's own modules once this cell ends. Spark's state, and libraries, stay."""
    scope.current().restart_python = True

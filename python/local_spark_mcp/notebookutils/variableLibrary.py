"""Variable libraries."""

from typing import Any

from local_spark_mcp.kernel import items, scope

__all__ = ["get", "getLibrary"]


class VariableLibrary:
    """Not a dict, whose methods would hide a variable named `items` or `values`."""

    def __init__(self, values: dict[str, Any]) -> None:
        vars(self).update(values)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __repr__(self) -> str:
        return f"VariableLibrary({vars(self)})"

    getVariable = __getitem__


def getLibrary(variableLibraryName: str) -> VariableLibrary:
    return VariableLibrary(items.library(scope.current().kernel, variableLibraryName))


def get(variableReference: str) -> Any:
    return items.variable(scope.current().kernel, variableReference)

"""What the modules of `notebookutils` share."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn


class NotSupported(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` can tell what there is."""


# The name that a traceback shows is the one to catch.
NotSupported.__name__ = NotImplementedError.__name__


def refusal(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`."""

    def refuse(member: str) -> NoReturn:
        raise NotSupported(f"{module}.{member} is not available outside Fabric")

    return refuse


def helper(module: ModuleType, title: str) -> Callable[..., None]:
    """A module's `help`."""

    def help(method_name: str | None = None) -> None:
        for name in [method_name] if method_name else module.__all__:
            member = getattr(module, name)
            print(f"{title}.{name}{inspect.signature(member) if inspect.isfunction(member) else ''}")

    return help


class Record(dict[str, Any]):
    """Notebooks read these as `x.id`, `x["id"]` and `x.get("id")` alike."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name}, only {', '.join(self)}") from None

"""Each child notebook's own environment variables."""

from __future__ import annotations

import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from local_spark_mcp.hooks.wrapping import around

from .. import scope
from ..scope import Scope

# Where `env` stands among the arguments of `Popen.__init__`.
_ENV_POSITION = 11


class Variables(MutableMapping[Any, Any]):
    """Takes the place of the dict inside `os.environ`. Native code still sees whichever value was set last."""

    def __init__(self, shared: dict[Any, Any]) -> None:
        self._shared = shared
        self.copies: dict[Scope | None, dict[Any, Any]] = {}

    def _own(self) -> dict[Any, Any]:
        return self.copies.get(scope.child(), self._shared)

    def _to_change(self, name: Any) -> list[dict[Any, Any]]:
        if not self.copies:
            return [self._shared]
        # A module is imported once for all notebooks, so what its import sets must reach them all.
        is_import = any(frame.f_code.co_name == "exec_module" for frame, _ in traceback.walk_stack(None))
        return [self._shared, *self.copies.values()] if is_import else [self._own()]

    def __getitem__(self, name: Any) -> Any:
        return self._own()[name]

    def __setitem__(self, name: Any, value: Any) -> None:
        for variables in self._to_change(name):
            variables[name] = value

    def __delitem__(self, name: Any) -> None:
        if name not in self._own():
            raise KeyError(name)
        for variables in self._to_change(name):
            variables.pop(name, None)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._own()))

    def __len__(self) -> int:
        return len(self._own())

    def __reduce__(self) -> Any:
        """For `deepcopy`, and for a UDF that takes `os.environ` along."""
        return dict, (self._own(),)

    def copy_for(self, child: Scope) -> None:
        self.copies[child] = dict(self.copies.get(child.parent, self._shared))

    def end(self, child: Scope) -> None:
        """Leaves native code the value of a child that still runs, else the shared one."""
        own = self.copies.pop(child)
        for name in {name for name in [*own, *self._shared] if own.get(name) != self._shared.get(name)}:
            values = [copy.get(name) for copy in self.copies.values() if copy.get(name) != self._shared.get(name)]
            if (value := [self._shared.get(name), *values][-1]) is None:
                os.unsetenv(name)
            else:
                os.putenv(name, value)


def install() -> Variables:
    variables = Variables(vars(os.environ)["_data"])
    for environ in (os.environ, getattr(os, "environb", os.environ)):
        vars(environ)["_data"] = variables

    def popen(original: Callable[..., None], /, *args: Any, **options: Any) -> None:
        if variables.copies and len(args) <= _ENV_POSITION and options.get("env") is None:
            options["env"] = dict(os.environ)
        original(*args, **options)

    def system(original: Callable[..., int], /, command: Any) -> int:
        if not variables.copies:
            return original(command)
        code = subprocess.call(command, shell=True)
        # On POSIX it gives what `wait` does.
        return code if sys.platform == "win32" else -code if code < 0 else code << 8

    around(os, "system", system)
    around(subprocess.Popen, "__init__", popen)
    return variables

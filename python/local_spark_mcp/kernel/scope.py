"""Where code runs: its namespace, its Spark session and its notebook."""

from __future__ import annotations

import threading
import time
import uuid
from collections import OrderedDict
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core import Kernel
    from .items import Notebook

Json = dict[str, Any]


@dataclass(eq=False)
class Context:
    """A namespace with a Spark session of its own. All contexts share the catalog."""

    id: str
    lakehouse: Json | None
    schema: str | None = None
    name: str | None = None
    module: ModuleType = field(default_factory=lambda: ModuleType("__main__"))
    session: Any = None
    # For the session's next use, since it may not have started yet. None unsets one.
    pending_confs: dict[str, str | None] = field(default_factory=dict)
    # What those were before they were first set.
    replaced_confs: dict[str, str | None] = field(default_factory=dict)
    # The source of each mount point of `notebookutils.fs`.
    mounts: dict[str, str] = field(default_factory=dict)
    cells: int = 0
    created_at: float = field(default_factory=time.time)
    last_activity: float = field(default_factory=time.time)
    dropping: bool = False


@dataclass(eq=False)
class Scope:
    """One request, or one notebook that another started with `run` or `runMultiple`."""

    kernel: Kernel
    context: Context
    module: ModuleType
    description: str = ""
    notebook: Notebook | None = None
    parameters: Json = field(default_factory=dict)
    parent: Scope | None = None
    # A child's own pyplot figures, by number.
    figures: OrderedDict[int, Any] = field(default_factory=OrderedDict)
    # What a child has put in place of `sys.stdout` and the like.
    streams: dict[str, Any] = field(default_factory=dict)
    ended: bool = False
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    # The notebooks that `%run` is inside, outermost first.
    included: list[Notebook] = field(default_factory=list)
    cell_index: int = 0
    cell_file: str = "<cell>"
    cell_began: float = field(default_factory=time.monotonic)
    stopped: bool = False
    restart_python: bool = False
    thread: threading.Thread = field(default_factory=threading.current_thread)
    # The JVM's thread that serves `thread`, once the scope has used Spark.
    jvm_thread: Any = None

    @property
    def namespace(self) -> dict[str, Any]:
        return vars(self.module)

    @property
    def lineage(self) -> list[Scope]:
        """This scope and those that started it, the root first."""
        return [*self.parent.lineage, self] if self.parent else [self]


_root: Scope | None = None
# Unlike a thread's, it goes along to a shared event loop, such as the one that runs `%%sh`.
_of_task: ContextVar[Scope | None] = ContextVar("notebook", default=None)


def child() -> Scope | None:
    """The child notebook that the calling thread works for, if any."""
    scope: Scope | None = _of_task.get() or getattr(threading.current_thread(), "_notebook_scope", None)
    # A thread may outlive its notebook, as those of a library's pool do.
    while scope and scope.ended:
        scope = scope.parent
    return scope if scope and scope.parent else None


def find() -> Scope | None:
    """The calling thread's scope. Outside child notebooks, that is the request that is running."""
    return child() or _root


def current() -> Scope:
    scope = find()
    if scope is None:
        raise RuntimeError("this works only on the driver, in a cell or inside `with local_spark_mcp.session()`")
    return scope


def set_root(scope: Scope | None) -> None:
    global _root
    _root = scope


def begin_child(scope: Scope) -> None:
    """On the child's own thread."""
    _of_task.set(scope)


def assign(thread: threading.Thread, scope: Scope | None) -> None:
    """The first assignment holds."""
    vars(thread).setdefault("_notebook_scope", scope)

"""Cuts a failure down to its cause and the user's own lines."""

from __future__ import annotations

import itertools
import linecache
import re
import site
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from local_spark_mcp import _native

from .scope import Json

if TYPE_CHECKING:
    from .core import Kernel

# A file, a line and a function.
Frame = tuple[str, int, str]

_OWN_CODE = str(Path(__file__).parents[1])
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), "<frozen ", "<decorator-gen", "<magic-")
# A runaway recursion has a thousand frames, and a message can hold a whole dataset.
MOST_FRAMES = 30
MOST_CAUSES = 4
MOST_MESSAGE_CHARS = 32_000
_WORKER_FRAME = re.compile(r'^ *File "[^"]*\bpyspark\b[^"]*".*\n(?: {4}.*\n)*', re.MULTILINE)
_CELL_FRAME = re.compile(r'File "(<[^"]*>)", line (\d+)')
# For failures whose own message does not say that the cause is this machine. The first match counts.
_HINTS = {
    r"^No module named 'com'": "com.microsoft.spark.fabric is not available outside Fabric.",
    r"^No module named 'synapse": "SynapseML is not available outside Fabric.",
    r"^No module named": "Add a library with `uvx --with NAME`, or Fabric's with the profile's `-packages` extra.",
    r"Read-only file system: '/lakehouse/[^/]+/": "runtime.write_mode (LOCAL_SPARK_WRITE_MODE) is readonly.",
    r"has no attribute 'synapsesql'": "synapsesql is not available outside Fabric: name the lakehouse's table instead.",
    r"fs\.azure\.NativeAzureFileSystem|scheme \"wasbs?\"": "wasbs:// is not available here, only abfss://.",
    r"(?i)\bmaterialized\s+lake\s+views?\b": "Materialized lake views are not available outside Fabric.",
}


class Unsupported(Exception):
    """A cell needs something that cannot run here."""


class NotebookExit(Exception):
    """Ends a notebook with success. As on Fabric, a surrounding `except Exception` defeats it."""

    def __init__(self, value: str | None) -> None:
        super().__init__(value)
        self.value = value


@dataclass(frozen=True)
class Origin:
    """Where in a notebook a cell's code came from."""

    notebook: str
    path: str | None
    cell: int | None
    first_line: int
    keeps_lines: bool = True

    def place(self, line_in_cell: int) -> Json:
        line = self.first_line + (line_in_cell - 1 if self.keeps_lines else 0)
        return {"notebook": self.notebook, "path": self.path, "cell": self.cell, "line": line}


_origins: dict[str, Origin | None] = {}


def register(label: str, source: str, origin: Origin | None = None) -> str:
    """A file name under which tracebacks and `inspect` find this source."""
    lines = source.splitlines(keepends=True)
    file, copies = f"<{label}>", 1
    while file in _origins and (_origins[file], linecache.getlines(file)) != (origin, lines):
        copies += 1
        file = f"<{label} #{copies}>"
    _origins[file] = origin
    # With no modification time, `linecache` never drops the entry.
    linecache.cache[file] = (len(source), None, lines, file)
    return file


@dataclass
class Failure:
    error: str
    traceback: str
    # The innermost line of a notebook that it passed through.
    place: Json | None


def explain(error: BaseException, kernel: Kernel | None) -> Failure:
    def hide(text: str) -> str:
        text = kernel.output.secrets.redact(text) if kernel else text
        half, omitted = MOST_MESSAGE_CHARS // 2, len(text) - MOST_MESSAGE_CHARS
        return f"{text[:half]}[… {omitted} characters omitted …]{text[-half:]}" if omitted > 0 else text

    if kernel and kernel.spark.engine and _lost_the_jvm(error):
        kernel.spark.engine.await_exit()
    summary = hide(_summary(error, kernel))
    parts = [hide(_trace(error)) + summary]
    for cause, link in _causes(error):
        parts[:0] = [hide(_trace(cause)) + hide(_summary(cause, None)), link]
    places = [origin.place(line) for file, line, _ in _frames(error) if (origin := _origins.get(file))]
    return Failure(summary, "\n\n".join(parts), places[-1] if places else None)


def _lost_the_jvm(error: BaseException) -> bool:
    if type(error).__name__ in ("Py4JError", "Py4JNetworkError"):
        return True
    return isinstance(error, ConnectionError) and any("py4j" in Path(file).parts for file, _, _ in _frames(error))


def _causes(error: BaseException) -> Iterator[tuple[BaseException, str]]:
    for _ in range(MOST_CAUSES):
        cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        if cause is None or _is_sparks(error) or isinstance(error, KeyboardInterrupt):
            return
        # What a library caught and replaced on its own is no news to the user.
        if error.__cause__ or any(is_users(file) for file, _, _ in _frames(cause)):
            yield cause, "That caused:" if error.__cause__ else "While handling that:"
        error = cause


def _is_sparks(error: BaseException) -> bool:
    return type(error).__module__.startswith(("py4j", "pyspark.errors.exceptions.captured", "delta.exceptions"))


def is_users(file: str) -> bool:
    return file in _origins or not (file.startswith((_OWN_CODE, *_LIBRARIES)) or "site-packages" in file)


def _frames(error: BaseException) -> list[Frame]:
    walked = traceback.walk_tb(error.__traceback__)
    frames = [(frame.f_code.co_filename, line or 1, frame.f_code.co_name) for frame, line in walked]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append((error.filename, error.lineno, "<module>"))
    return frames


def _trace(error: BaseException) -> str:
    """The user's frames, and the line in a library that raised."""
    frames = _frames(error)
    shown = [frame for frame in frames if is_users(frame[0])]
    if not shown:
        return ""
    last_file = frames[-1][0]
    if not (is_users(last_file) or last_file.startswith(_OWN_CODE) or _is_sparks(error) or "py4j" in last_file):
        shown.append(frames[-1])
    # A cell magic's own line says nothing where the next frame is a line of its body.
    shown = [frame for frame, below in itertools.pairwise([*shown, None]) if frame and not _is_magic_of(frame, below)]
    entries = []
    for frame, same in itertools.groupby(shown):
        repeats = len(list(same)) - 1
        entries.append(_entry(*frame) + (f"  [and {repeats} more times]\n" if repeats else ""))
    if len(entries) > MOST_FRAMES:
        entries[MOST_FRAMES // 2 : -MOST_FRAMES // 2] = [f"  [{len(entries) - MOST_FRAMES} frames omitted]\n"]
    return "Traceback (most recent call last):\n" + "".join(entries)


def _is_magic_of(frame: Frame, below: Frame | None) -> bool:
    return below is not None and below[0] == frame[0] and linecache.getline(*frame[:2]).startswith("%%")


def _entry(file: str, line: int, function: str) -> str:
    inside = "" if function == "<module>" else f", in {function}"
    code = linecache.getline(file, line).strip()
    return f"  {_location(file, line)}{inside}\n" + (f"    {code}\n" if code else "")


def _location(file: str, line: int) -> str:
    if origin := _origins.get(file):
        cell = "" if origin.cell is None else f", cell {origin.cell}"
        return f"{origin.notebook}{cell}, line {origin.place(line)['line']}"
    return f"{file[1:-1]}, line {line}" if file in _origins else f'File "{file}", line {line}'


def _summary(error: BaseException, kernel: Kernel | None) -> str:
    name = type(error).__name__
    if kernel and kernel.spark.engine and kernel.spark.dead:
        return f"{name}: Spark's JVM exited with status {kernel.spark.engine.exit_code}"
    try:
        message = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:
        message = "(its message cannot be shown)"
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, message[:MOST_MESSAGE_CHARS])][:1]
    if isinstance(error, BaseExceptionGroup):
        hints = [f"  {_summary(inner, None)}" for inner in error.exceptions[:MOST_CAUSES]]
    if _is_sparks(error):
        return "\n".join([_spark_summary(name, message, kernel), *hints])
    return "\n".join([f"{name}: {message}" if message else name, *getattr(error, "__notes__", []), *hints])


def _spark_summary(name: str, message: str, kernel: Kernel | None) -> str:
    cause = _WORKER_FRAME.sub("", _native.spark_cause(message)).strip()
    cause = _CELL_FRAME.sub(lambda frame: _location(frame[1], int(frame[2])), cause)
    if kernel and (missing := _native.missing_table(cause)):
        # The rest is Spark's general advice.
        cause = cause.partition(" Verify the spelling")[0]
        with suppress(OSError):
            cause += kernel.catalog().suggest(missing)
    # py4j's wrapper has no name worth showing, and the Java exception's is in the text.
    return cause if name == "Py4JJavaError" else f"{name}: {cause}"

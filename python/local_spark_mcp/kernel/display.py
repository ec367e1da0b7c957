"""`display` and `displayHTML`, for a reader of text."""

from __future__ import annotations

import base64
import re
from html.parser import HTMLParser
from typing import Any

from local_spark_mcp import _native

from . import frames, scope
from .scope import Json

_IMAGES = ("image/png", "image/jpeg")
# What Python says of an object that has only a rich form.
_DEFAULT_REPR = re.compile(r"<[\w.]+ (object( at 0x\w+)?|at 0x\w+)>")


def display(*values: Any, limit: int | None = None, summary: bool = False, **options: Any) -> None:
    """Shows a table's first rows, or anything else as IPython would."""
    # `display(df, 20)` gives the limit, and Fabric's `display(df, True)` asks for the summary.
    if len(values) == 2 and isinstance(values[1], int) and frames.as_frame(values[0], 0) is not None:
        limit, summary = (limit, values[1]) if isinstance(values[1], bool) else (values[1], summary)
        values = values[:1]
    for value in values:
        if options.get("raw"):
            show_bundle(value)
        elif not show_table(_summarize(value) if summary else value, limit):
            show_value(value)


def display_html(html: str) -> None:
    print(html_to_text(html))


def _summarize(value: Any) -> Any:
    return value.summary() if frames.is_spark(value) else value.describe()


def show_table(value: Any, limit: int | None = None, source: str = "display") -> bool:
    """Returns whether `value` was a table."""
    kernel = scope.current().kernel
    limit = kernel.settings["runtime"]["default_sql_limit"] if limit is None else limit
    if limit < 0:
        raise ValueError("the limit must not be negative")
    frame = frames.as_frame(value, limit)
    if frame is None:
        return False
    if kernel.output.tables is None:
        # Before cells are cut to width, which could leave half a secret.
        print(_native.render_table(kernel.output.secrets.redact(frames.to_rows(frame, limit, exact=True))))
    else:
        description, blob = frames.to_arrow(frame, limit, kernel.output.secrets)
        kernel.output.tables.append(({"kind": "arrow", "source": source, **description}, blob))
    return True


def show_value(value: Any) -> None:
    show_bundle(scope.current().kernel.shell.bundle(value))


def show_bundle(bundle: Json) -> None:
    """Shows the most useful of a value's forms, which are keyed by MIME type."""
    text = bundle.get("text/plain", "")
    if mime := next((mime for mime in _IMAGES if mime in bundle), None):
        data = bundle[mime]
        encoded = base64.b64encode(data).decode() if isinstance(data, bytes) else data.strip()
        scope.current().kernel.output.add_image(mime, encoded)
        return
    if not text or _DEFAULT_REPR.fullmatch(text):
        text = bundle.get("text/markdown") or html_to_text(bundle.get("text/html", "")) or text
    if text:
        print(text)


class _Text(HTMLParser):
    BLOCKS = re.compile(r"p|div|br|hr|li|tr|h\d|pre|table|ul|ol|section|blockquote|title")

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[list[str]] = [[]]
        self._hidden = self._in_row = False

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self._hidden = tag in ("script", "style")
        if tag in ("td", "th"):
            self.lines[-1].append(" | " if self._in_row else "")
            self._in_row = True
        elif self.BLOCKS.fullmatch(tag):
            self.lines.append(["- "] if tag == "li" else [])
            self._in_row = False

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False
        if self.BLOCKS.fullmatch(tag):
            self.lines.append([])

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.lines[-1].append(data)


def html_to_text(html: str) -> str:
    parser = _Text()
    parser.feed(html)
    parser.close()
    return "\n".join(filter(None, (" ".join("".join(parts).split()) for parts in parser.lines)))

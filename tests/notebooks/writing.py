"""Writes notebooks as Fabric's Git integration does."""

import json
import textwrap
from dataclasses import dataclass

STARS = "*" * 20


@dataclass
class Cell:
    source: str
    marker: str = "CELL"
    frozen: bool = False


def parameters(source):
    return Cell(source, "PARAMETERS CELL")


def _metadata(value):
    return [f"# METADATA {STARS}", "\n".join(f"# META {line}" for line in json.dumps(value, indent=2).splitlines())]


def write_notebook(folder, name, *cells, lakehouse=None, environment=None, kernel="synapse_pyspark"):
    """Returns the source file. `lakehouse` is a name, or the whole entry of the metadata."""
    home = {"default_lakehouse_name": lakehouse} if isinstance(lakehouse, str) else lakehouse
    parts = [
        "# Fabric notebook source",
        *_metadata({"kernel_info": {"name": kernel}, "dependencies": {"lakehouse": home, "environment": environment}}),
    ]
    for cell in (each if isinstance(each, Cell) else Cell(each) for each in cells):
        source = textwrap.dedent(cell.source).strip()
        prefix = "# " if cell.marker == "MARKDOWN" else "# MAGIC " if source.startswith("%%") else ""
        parts += [f"# {cell.marker} {STARS}", textwrap.indent(source, prefix, lambda _: True)]
        parts += [] if cell.marker == "MARKDOWN" else _metadata({"frozen": cell.frozen})
    item = folder / f"{name}.Notebook"
    item.mkdir(parents=True, exist_ok=True)
    (item / ".platform").write_text(json.dumps({"metadata": {"type": "Notebook", "displayName": name}}))
    file = item / "notebook-content.py"
    file.write_text("\n\n".join(parts) + "\n")
    return file


def line_of(file, text):
    [number] = [number for number, line in enumerate(file.read_text().splitlines(), start=1) if text in line]
    return number


def printed(result):
    """All that a run's cells printed, as lines."""
    return "".join(cell["stdout"] for cell in result.data["cells"]).splitlines()

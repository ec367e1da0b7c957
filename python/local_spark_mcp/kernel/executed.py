"""A notebook that has run, as an `.ipynb` with its outputs."""

from .items import Notebook
from .scope import Json


def as_ipynb(notebook: Notebook, results: list[Json], parameters: Json) -> Json:
    cells: list[Json] = []
    count = 0
    for cell, result in zip(notebook.cells, results, strict=True):
        if cell["kind"] == "markdown":
            cells.append({"cell_type": "markdown", "metadata": {}, "source": cell["source"]})
            continue
        metadata: Json = {"microsoft": {"language": cell["language"]}}
        if cell["frozen"]:
            metadata["run_control"] = {"frozen": True}
        if cell["kind"] == "parameters":
            metadata["tags"] = ["parameters"]
        ran = result["status"] != "skipped"
        count += ran
        outputs = {"execution_count": count if ran else None, "outputs": _outputs(result)}
        cells.append({"cell_type": "code", "metadata": metadata, "source": cell["source"], **outputs})

    kernel = "jupyter" if notebook.python_only else "synapse_pyspark"
    metadata = {"kernelspec": {"name": kernel, "display_name": kernel}, "language_info": {"name": "python"}}
    if home := notebook.lakehouse:
        keys = {"id": "", "name": "_name", "workspace_id": "_workspace_id"}
        metadata["dependencies"] = {"lakehouse": {f"default_lakehouse{end}": home[key] for key, end in keys.items()}}
    numbered = [{"id": f"cell-{index}", **cell} for index, cell in enumerate(cells)]
    # Only the names: a value may be a password.
    return {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata | {"parameters": [*parameters]}, "cells": numbered}


def _outputs(result: Json) -> list[Json]:
    streams = (name for name in ("stdout", "stderr") if result.get(name))
    outputs: list[Json] = [{"output_type": "stream", "name": name, "text": result[name]} for name in streams]
    for image in result.get("images", []):
        outputs.append({"output_type": "display_data", "metadata": {}, "data": {image["mime"]: image["data"]}})
    if "error" in result:
        name, _, message = result["error"].partition(": ")
        lines = result["traceback"].splitlines()
        outputs.append({"output_type": "error", "ename": name, "evalue": message, "traceback": lines})
    return outputs

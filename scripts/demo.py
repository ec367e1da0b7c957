"""Does what an agent would, through the MCP server, on a sample workspace that it makes in the given folder."""

import asyncio
import base64
import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/medallion"
COMMANDS = Path(sys.executable).parent
TABLE = "Gold.sales.revenue_by_region"


def make_project(folder: Path) -> None:
    shutil.rmtree(folder / "workspace", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, EXAMPLE / "make_workspace.py", folder / "workspace"], check=True)
    (folder / "local-spark.toml").write_text(
        '[workspace]\npath = "workspace"\n\n[lakehouses]\ndefault = "Bronze"\n\n'
        f"[notebooks]\nroot = {json.dumps(str(EXAMPLE / 'fabric'), ensure_ascii=False)}\n",
        encoding="utf-8",
    )


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def tour(client: Client, folder: Path) -> None:
    async def step(title: str, tool: str, **arguments: Any) -> None:
        print(f"\n## {title}\n> {tool}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})", flush=True)
        began = time.monotonic()
        result = await client.call_tool(tool, arguments)
        for block in result.content:
            if block.type == "text":
                print(textwrap.indent(block.text, "  "))
            elif block.type == "image":
                (folder / "chart.png").write_bytes(base64.b64decode(block.data))
                print(f"  [a figure, saved as {folder / 'chart.png'}]")
        print(f"  ({time.monotonic() - began:.1f} s)", flush=True)
        if result.is_error:
            raise SystemExit(f"The demo stopped. `{COMMANDS / 'lsm'} doctor` checks this machine.")

    await client.call_tool("reset_runtime", {"clean": True})
    await step("A folder stands in for OneLake", "list_lakehouses")
    await step("Any program can read /lakehouse", "run_code", code="!find /lakehouse/default/Files -type f")
    await step("Fabric notebooks run unmodified (the first run fetches Delta's jars)", "run_notebook", path="Pipeline")
    await step("Tables are described without Spark", "describe_table", table=TABLE)
    await step("And queried by their Fabric names", "run_sql", sql=f"SELECT * FROM {TABLE}")
    await step("A mistake", "run_sql", sql=f"DELETE FROM {TABLE}")
    await step("All that would change in OneLake", "shadow_diff")
    await step("All of it is undone", "reset_runtime", clean=True)


async def main(folder: Path) -> None:
    make_project(folder)
    before = contents(folder / "workspace")
    # The user's own settings could name a real workspace, or writethrough.
    env = {k: v for k, v in os.environ.items() if not k.startswith("LOCAL_SPARK_") or k == "LOCAL_SPARK_STATE_ROOT"}
    server = StdioServerParameters(command=str(COMMANDS / "local-spark-mcp"), env=env, cwd=folder)
    async with Client(stdio_client(server)) as client:
        await tour(client, folder)
    if contents(folder / "workspace") != before:
        raise SystemExit("The workspace's files changed, which the sandbox should have prevented.")
    lsm = shlex.quote(str(COMMANDS / "lsm"))
    print(f"\nThe workspace's {len(before)} files are byte for byte as they were. To go on by hand:\n")
    print(f"    cd {shlex.quote(str(folder))}\n    {lsm} run Pipeline\n    {lsm} diff")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve()))

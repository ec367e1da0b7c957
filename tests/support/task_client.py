"""A client in plain JSON-RPC over HTTP, for MCP tasks, which the official client lacks."""

import json

import httpx2

from tests.support.over_http import TOKEN
from tests.support.processes import wait_until

VERSION = "2026-07-28"


class TaskClient:
    def __init__(self, address, **capabilities):
        self.url = f"http://{address}/mcp"
        extensions = {"io.modelcontextprotocol/tasks": {}}
        self.meta = {
            "io.modelcontextprotocol/protocolVersion": VERSION,
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": capabilities | {"extensions": extensions},
        }

    def request(self, method, **params):
        headers = {
            "Authorization": f"Bearer {TOKEN}",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": VERSION,
            "Mcp-Method": method,
            "Mcp-Name": params.get("name") or params["taskId"],
        }
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": self.meta}}
        body = httpx2.post(self.url, json=message, headers=headers, timeout=None, trust_env=False).text
        reply = json.loads(body.strip().splitlines()[-1].removeprefix("data:"))
        assert "result" in reply, reply
        return reply["result"]

    def begin(self, tool, **arguments):
        """The tool's result, or a task."""
        return self.request("tools/call", name=tool, arguments=arguments)

    def task(self, task):
        return self.request("tasks/get", taskId=task["taskId"])

    def settled(self, task):
        """The task once it has ended, or has a question."""
        wait_until(lambda: self.task(task)["status"] != "working", "the task settles", 300)
        return self.task(task)

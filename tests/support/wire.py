"""A server spoken to in plain JSON-RPC, for the parts of MCP that the official client lacks."""

import json
import subprocess

from tests.support.processes import wait_until
from tests.support.profiles import command

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


class Wire:
    def __init__(self, site, capabilities, **settings):
        self.meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        }
        self.last_id = 0
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": site.log}
        program = [command("local-spark-mcp")]
        self.process = subprocess.Popen(program, env=site.env(**settings), cwd=site.project, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def request(self, method, **params):
        self.last_id += 1
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params | {"_meta": self.meta}}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        assert "result" in reply, reply
        return reply["result"]

    def begin(self, tool, **arguments):
        """The tool's result, or a task."""
        return self.request("tools/call", name=tool, arguments=arguments)

    def call(self, tool, **arguments):
        begun = self.begin(tool, **arguments)
        return self.settled(begun)["result"] if begun["resultType"] == "task" else begun

    def task(self, task):
        return self.request("tasks/get", taskId=task["taskId"])

    def settled(self, task):
        """The task once it has ended, or has a question."""
        wait_until(lambda: self.task(task)["status"] != "working", "the task settles", 300)
        return self.task(task)

"""A real `local-spark-mcp`, driven through the official MCP client, behind a blocking interface."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

from tests.support.profiles import command


class ToolError(AssertionError):
    """A tool reported a failure. The message is the text that a model would read."""


@dataclass
class Result:
    text: str
    data: dict
    images: list
    failed: bool


class Connection:
    """`server` and `client_options` are those of `mcp.Client`."""

    def __init__(self, server, **client_options):
        self.client = Client(server, **client_options)
        self._stack = ExitStack()

    def __enter__(self):
        with self._stack as stack:
            self.portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(self.portal.wrap_async_context_manager(self.client))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def ask(self, method, *args, **kwargs):
        """Calls any method of the client, such as `list_tools`."""
        return self.begin(method, *args, **kwargs).result()

    def begin(self, method, *args, **kwargs):
        """Like `ask`, but returns a future, whose `cancel` sends an MCP cancellation."""
        return self.portal.start_task_soon(partial(getattr(self.client, method), *args, **kwargs))

    def attempt(self, tool, /, **arguments):
        """Calls a tool, and returns its result even if it failed."""
        reply = self.ask("call_tool", tool, arguments)
        text = "\n".join(block.text for block in reply.content if block.type == "text")
        images = [block for block in reply.content if block.type == "image"]
        return Result(text, reply.structured_content, images, bool(reply.is_error))

    def call(self, tool, /, **arguments):
        """Calls a tool, and raises `ToolError` if it failed."""
        result = self.attempt(tool, **arguments)
        if result.failed:
            raise ToolError(result.text)
        return result

    def error(self, tool, /, **arguments):
        """Calls a tool that must fail, and returns its message."""
        result = self.attempt(tool, **arguments)
        assert result.failed, f"{tool} should have failed, but answered:\n{result.text}"
        return result.text

    def code(self, source):
        """Runs a cell, and returns what it printed, stripped."""
        return self.call("run_code", code=source).data["stdout"].strip()

    def sql(self, query):
        """Runs a statement, and returns its rows as lists."""
        return self.call("run_sql", sql=query).data["rows"]


class Server(Connection):
    """One server process on stdio. Leaving the `with` block closes its stdin."""

    def __init__(self, site, profile, env, **client_options):
        self.site, self.profile, self.env = site, profile, env
        self.emulator, self.root, self.project = site.emulator, site.root, site.project
        program = StdioServerParameters(command=command("local-spark-mcp", profile), env=env, cwd=site.project)
        super().__init__(stdio_client(program, errlog=site.log), **client_options)

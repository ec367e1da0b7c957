"""A server on Streamable HTTP, and clients of it."""

import re
import subprocess
from contextlib import contextmanager

import httpx2

from tests.support.profiles import command
from tests.support.server import Connection

TOKEN = "0123456789abcdef0123"


@contextmanager
def serve_http(site, **settings):
    """Gives `host:port`."""
    program, env = [command("local-spark-mcp"), "--http", "0"], site.env(http_token=TOKEN, **settings)
    with subprocess.Popen(program, env=env, cwd=site.project, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(filter(None, (re.search(r"127.0.0.1:\d+", line) for line in server.stderr)))[0]
        finally:
            server.terminate()
            site.log.write(server.stderr.read())
    assert server.returncode == 0


def connect(address, **client_options):
    def with_token(request):
        request.headers["Authorization"] = f"Bearer {TOKEN}"
        return request

    return Connection(f"http://{address}/mcp", auth=httpx2.FunctionAuth(with_token), **client_options)

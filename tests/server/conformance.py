"""Runs the MCP conformance suite: `.venv/bin/python -m tests.server.conformance`. Needs `npx` of Node 22 or later.

The suite cannot send a bearer token, so a relay on loopback adds it and changes nothing else.
"""

import re
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from tests.support.over_http import TOKEN, serve_http
from tests.support.site import open_site

SUITE = "@modelcontextprotocol/conformance@0.1.16"
# The others call tools, prompts and resources that only the suite's own sample server has, or need logging,
# subscriptions or sampling, which this server does not declare.
SCENARIOS = [
    "server-initialize",
    "ping",
    "completion-complete",
    "tools-list",
    "resources-list",
    "prompts-list",
    "server-sse-polling",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]
REQUEST_LINE = re.compile(rb"\A(?:GET|POST|DELETE) /\S* HTTP/1\.1\r\n")


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream, suppress(OSError):
            threading.Thread(target=self.answer, args=[upstream], daemon=True).start()
            while sent := self.request.recv(1 << 16):
                upstream.sendall(REQUEST_LINE.sub(rb"\g<0>Authorization: Bearer " + TOKEN.encode() + b"\r\n", sent))

    def answer(self, upstream):
        with suppress(OSError):
            while received := upstream.recv(1 << 16):
                self.request.sendall(received)
            self.request.shutdown(socket.SHUT_WR)


def main(choices):
    with (
        tempfile.TemporaryDirectory() as folder,
        open_site(Path(folder)) as site,
        serve_http(site) as address,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay,
    ):
        host, port = address.split(":")
        relay.upstream, relay.daemon_threads = (host, int(port)), True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        suite = ["npx", "--yes", SUITE, "server", "--url", f"http://127.0.0.1:{relay.server_address[1]}/mcp"]
        failed = [choice for choice in choices if subprocess.run(suite + choice, cwd=folder).returncode]
        relay.shutdown()
    return f"failed: {failed}" if failed else 0


if __name__ == "__main__":
    sys.exit(main([sys.argv[1:]] if sys.argv[1:] else [["--scenario", name] for name in SCENARIOS]))

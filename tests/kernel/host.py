"""A host program, written from `docs/protocol.md` with nothing but sockets."""

import itertools
import json
import socket
import struct
import subprocess
import threading
import zipfile
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.profiles import command

SECRET = "the-hosts-secret"


class Channel:
    def __init__(self, connection):
        self.connection, self._reader, self._ids = connection, connection.makefile("rb"), itertools.count(1)

    def send(self, method, **params):
        self._id = next(self._ids)
        body = json.dumps({"id": self._id, "method": method, "params": params}).encode()
        self.connection.sendall(struct.pack(">I", len(body)) + body)

    def frame(self):
        [length] = struct.unpack(">I", self._reader.read(4))
        frame = json.loads(self._reader.read(length))
        assert frame["id"] == self._id
        return frame | {"blobs": [self._reader.read(size) for size in frame.get("binary", [])]}

    def reply(self):
        """The reply, with the `events` that came before it."""
        events = []
        while "ok" not in (frame := self.frame()):
            events.append(frame)
        return frame | {"events": events}

    def ask(self, method, **params):
        self.send(method, **params)
        return self.reply()

    def call(self, method, **params):
        reply = self.ask(method, **params)
        assert reply["ok"], reply["traceback"]
        return reply["result"]


class Worker:
    def __init__(self, process, data, control):
        self.process, self.data, self.control = process, data, control
        self.ask, self.call = data.ask, data.call

    def code(self, code, **params):
        result = self.call("run_code", code=code, **params)
        assert result["ok"], result["traceback"]
        return result["stdout"].strip()


@contextmanager
def start_worker(site, profile, **variables):
    env = {name: value for name, value in site.env().items() if "LOCAL_SPARK_" not in name or "ENDPOINT" in name}
    # The endpoints are the emulator's, which need a token in the environment. The host's own must be the one used.
    env |= {"LOCAL_SPARK_TOKEN": "not-accepted", **variables}
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        data, control = (str(listener.getsockname()[1]) for listener in listeners)
        program = [
            command("python", profile),
            "-m",
            "local_spark_mcp.worker",
            "--port",
            data,
            "--control-port",
            control,
        ]
        process = stack.enter_context(subprocess.Popen(program, env=env, cwd=site.project, stdin=subprocess.DEVNULL))
        connections = [stack.enter_context(listener.accept()[0]) for listener in listeners]
        stack.callback(connections[0].shutdown, socket.SHUT_WR)
        yield Worker(process, *map(Channel, connections))


@contextmanager
def token_endpoint(token):
    """Yields `init`'s `onelake` parameter."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.headers["X-Token-Secret"] == SECRET
            self.send_response(200 if allowed else 403)
            self.end_headers()
            self.wfile.write(token.encode() if allowed else b"")

        def log_message(self, *_):
            pass

    with _serving(Handler) as url:
        yield {"endpoint": f"{url}/token", "secret": SECRET, "jar_path": None}


def write_jar(file):
    """It holds one resource, named after the jar."""
    with zipfile.ZipFile(file, "w") as jar:
        jar.writestr(f"{file.stem}.txt", "")
    return str(file)


@contextmanager
def maven_repository(folder):
    """Yields the URL of one that holds `test:package:1`."""
    home = folder / "test/package/1"
    home.mkdir(parents=True)
    write_jar(home / "package-1.jar")
    names = "<groupId>test</groupId><artifactId>package</artifactId><version>1</version>"
    (home / "package-1.pom").write_text(f"<project><modelVersion>4.0.0</modelVersion>{names}</project>")
    with _serving(partial(SimpleHTTPRequestHandler, directory=folder)) as url:
        yield url


@contextmanager
def _serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()

import http.client
import json
from urllib.parse import urlsplit

import pytest

from tests.support.emulator import Emulator


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "Analytics/Sales.Lakehouse/Files"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def emulator(tmp_path, files):
    with Emulator(tmp_path) as running:
        yield running


@pytest.fixture
def send(emulator):
    """Sends one request on a new connection, with no retry. A header set to None is left out."""

    def send(method, url, body=None, **headers):
        headers = {"authorization": f"Bearer {emulator.token}", "x_ms_version": "2021-06-08"} | headers
        headers = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
        _, host, path, query, _ = urlsplit(url)
        connection = http.client.HTTPConnection(host)
        try:
            connection.request(method, f"{path}?{query}", body, headers)
            reply = connection.getresponse()
            reply.body = reply.read()
        finally:
            connection.close()
        reply.json = json.loads(reply.body) if reply.body.startswith(b"{") else None
        reply.outcome = (reply.status, reply.getheader("x-ms-error-code"))
        return reply

    return send

"""The local API as a cluster's executor reaches it."""

import base64
import socket
import ssl

from tests.support.mount import Api

# The daemon only checks that the master is not local, so no cluster is needed.
ON_LOOPBACK = {"master": "spark://127.0.0.1:7077", "driver_address": "127.0.0.1"}


def address_of(contact):
    host, port = contact["address"].rsplit(":", 1)
    return host, int(port)


class Executor(Api):
    """`contact` is the result of `serve_cluster`."""

    def __init__(self, contact):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=base64.b64decode(contact["certificate"]))
        with tls.wrap_socket(socket.create_connection(address_of(contact)), server_hostname="lsm-mount") as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.stream = connection.makefile("rwb")
        self.hello(secret=contact["secret"])

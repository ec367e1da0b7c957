"""An HTTPS proxy on loopback that answers for Microsoft's hosts from the emulator, and for no other host.

The product sends a real sign-in only to those hosts, so this is how its default endpoints can be tested.
"""

import asyncio
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from tests.support.mount import MIB, run, tool

HOSTS = {
    "login.microsoftonline.com": "authority",
    "api.fabric.microsoft.com": "fabric",
    "onelake.dfs.fabric.microsoft.com": "onelake",
}

APPLICATION = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client"}
SERVICE_PRINCIPAL = APPLICATION | {"AZURE_CLIENT_SECRET": "emulator-secret"}


def make_certificates(folder):
    request = [tool("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    run(*request, "-subj", "/CN=Test CA", "-keyout", "ca.key", "-out", "ca.pem", cwd=folder)
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-keyout", "host.key", "-out", "host.pem"]
    run(*request, "-subj", "/CN=Emulator", *extensions, *signed, cwd=folder)


async def pump(reader, writer):
    with suppress(OSError):
        while data := await reader.read(MIB):
            writer.write(data)
            await writer.drain()
    writer.close()


@contextmanager
def behind_proxy(lake):
    """Yields the variables of a user behind the proxy, who has the default endpoints and no sign-in yet."""
    make_certificates(lake.folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(lake.folder / "host.pem", lake.folder / "host.key")

    async def tunnel(reader, writer):
        host = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().removesuffix(":443")
        upstream = urlsplit(getattr(lake.emulator, HOSTS[host]))
        upstream_reader, upstream_writer = await asyncio.open_connection(upstream.hostname, upstream.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(tls)
        await asyncio.gather(pump(reader, upstream_writer), pump(upstream_reader, writer))

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        server = runner.run(asyncio.start_server(tunnel, "127.0.0.1"))
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        proxy = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        env = dict.fromkeys([*lake.emulator.env, "NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy", "SSL_CERT_DIR"]) | {
            "HTTPS_PROXY": proxy,
            "https_proxy": proxy,
            "SSL_CERT_FILE": lake.folder / "ca.pem",
        }
        try:
            yield env
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()

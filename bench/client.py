"""Single connections to a proxy, for rows that hold them open or time them."""

import ssl
from contextlib import closing
from functools import cache
from http.client import HTTPConnection, HTTPSConnection

from . import origins
from .process import expect
from .proxy import Proxy
from .sandbox import LOOPBACK

TIMEOUT_SECONDS = 20


def connect(proxy: Proxy) -> closing[HTTPConnection]:
    """A connection for requests with absolute targets."""
    return closing(HTTPConnection(LOOPBACK, proxy.port, timeout=TIMEOUT_SECONDS))


@cache
def _tls(proxy: Proxy) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=proxy.trusted_ca())


def tunnel(proxy: Proxy) -> closing[HTTPConnection]:
    """TLS to nginx inside a tunnel."""
    connection = HTTPSConnection(LOOPBACK, proxy.port, timeout=TIMEOUT_SECONDS,
                                 context=_tls(proxy))
    connection.set_tunnel(origins.NAME, origins.TLS_PORT)
    return closing(connection)


def expect_answer(connection: HTTPConnection, body: bytes, status: int = 200) -> None:
    response = connection.getresponse()
    received = response.read()
    expect(response.status == status, f"status {response.status}: {received[:100]!r}")
    expect(received == body, f"a body of {len(body)} bytes came as {len(received)} other ones")

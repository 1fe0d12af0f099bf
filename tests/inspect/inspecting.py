"""What the tests of inspection share."""

import ctypes
import ssl
from pathlib import Path

from cryptography import x509

EVERY_HOST = [{"match": "*", "inspect": True}]


def certificates_in(text):
    mark = "-----BEGIN CERTIFICATE-----"
    return [x509.load_pem_x509_certificate((mark + part).encode()) for part in text.split(mark)[1:]]


def are_the_systems_roots(certificates):
    """A build with an OpenSSL of its own finds that one's roots, most of which are Debian's."""
    debians = set(certificates_in(Path("/etc/ssl/certs/ca-certificates.crt").read_text()))
    return len(certificates & debians) > len(debians) / 2


def presented(wire):
    """The certificate that the other end of a TLS connection showed."""
    return x509.load_der_x509_certificate(wire.socket.getpeercert(binary_form=True))


def ask_for_key_update(wire):
    """Python has no call for this, so OpenSSL's session is taken from CPython's socket object."""
    after_header_and_socket = object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
    session = ctypes.c_void_p.from_address(id(wire.socket._sslobj) + after_header_and_socket)
    both_ways = 1
    assert ctypes.CDLL("libssl.so.3").SSL_key_update(session, both_ways) == 1
    wire.socket.do_handshake()


def client_hello(*protocols):
    """OpenSSL's first flight, offering these application protocols."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if protocols:
        context.set_alpn_protocols(protocols)
    flight = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), flight, server_hostname="localhost").do_handshake()
    except ssl.SSLWantReadError:
        pass
    return flight.read()

"""A certificate authority that lives for one run of the tests."""

import datetime
import ipaddress
import itertools
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
PEM = serialization.Encoding.PEM


def alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def draft(common_name, key, days_left):
    now = datetime.datetime.utcnow()
    return (x509.CertificateBuilder()
            .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)]))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=7))
            .not_valid_after(now + datetime.timedelta(days=days_left)))


def sign(certificate, issuer_name, issuer_key):
    issuer = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, issuer_name)])
    return certificate.issuer_name(issuer).sign(issuer_key, hashes.SHA256()).public_bytes(PEM)


class Authority:
    """`file` is the certificate for clients and for upstream.ca_file to trust."""

    def __init__(self, directory):
        self._directory = directory
        self.name = f"headgate test CA {directory.name}"
        self._serials = itertools.count()
        self._key = ec.generate_private_key(ec.SECP256R1())
        root = draft(self.name, self._key, 7).add_extension(x509.BasicConstraints(True, 0), True)
        self.file = directory / "ca.pem"
        self.file.write_bytes(sign(root, self.name, self._key))

    def issue(self, *names, expired=False, self_signed=False):
        """Returns a PEM file with a key and its certificate, by default for loopback."""
        names = names or LOOPBACK_NAMES
        key = ec.generate_private_key(ec.SECP256R1())
        leaf = draft(names[0], key, -1 if expired else 7).add_extension(
            x509.SubjectAlternativeName(map(alternative_name, names)), False)
        issuer = (names[0], key) if self_signed else (self.name, self._key)
        path = self._directory / f"leaf-{next(self._serials)}.pem"
        path.write_bytes(sign(leaf, *issuer) + key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return path

    def server_context(self, *names, **flaws):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(*names, **flaws))
        return context

    def ticketless_context(self, *names):
        """On a busy machine, session tickets can come so late that a tunnel takes them for the
        answer."""
        context = self.server_context(*names)
        context.num_tickets = 0
        return context

    def client_context(self):
        return ssl.create_default_context(cafile=self.file)

"""
The ways in which a request can travel from a client to an origin and be understood by the proxy.
A test that takes the `route` fixture runs on each of them.
"""

import os
import ssl

from .message import field_lines, request
from .origin import HttpOrigin, RawOrigin
from .wire import Wire


class Client(Wire):
    """A connection on which requests for one origin can be sent."""

    def __init__(self, wire, origin, prefix):
        super().__init__(wire.socket)
        self.origin = origin
        self.prefix = prefix  # what precedes the path in a request's target

    def format(self, method="GET", path="/", fields=(), body=None, version="HTTP/1.1"):
        """The request's bytes, with a Host field."""
        lines = field_lines(fields).decode("latin-1").split("\r\n")[:-1]
        fields = [("Host", self.origin.authority), *lines]
        return request(method, self.prefix + path, fields, body, version)

    def request(self, *args, **options):
        return self.send(self.format(*args, **options))

    def fetch(self, method="GET", *args, **options):
        return self.request(method, *args, **options).read_response(method)


class PlainRoute:
    """GET http://origin/path"""

    adds_via = True

    def __init__(self, start_proxy, closing, ca):
        self._start_proxy = start_proxy
        self._closing = closing
        self.ca = ca
        self.proxy = None

    def start(self, **settings):
        """Starts the proxy. Without this, the first connect() does, with the defaults."""
        # A second worker, which load can start at any time, would have other upstream connections.
        # Reading the system's roots would take longer than most tests do.
        defaults = {"workers": 1, "env": {"SSL_CERT_FILE": os.devnull}}
        self.proxy = self._start_proxy(**self.settings(defaults | settings))
        return self.proxy

    def raw_origin(self, script=None, **options):
        return self._closing(RawOrigin(script, **self.origin_options(options)))

    def http_origin(self, respond=None, **options):
        return self._closing(HttpOrigin(respond, **self.origin_options(options)))

    def connect(self, origin, listener=0):
        if not self.proxy:
            self.start()
        return self.open(origin, listener)

    # What a route overrides:

    def settings(self, settings):
        return settings

    def origin_options(self, options):
        return options

    def open(self, origin, listener):
        return Client(self.proxy.connect(listener), origin, origin.url(""))


class HttpsRoute(PlainRoute):
    """GET https://origin/path, in the clear as far as the proxy"""

    def settings(self, settings):
        return settings | {"upstream": {"ca_file": self.ca.file} | settings.get("upstream", {})}

    def origin_options(self, options):
        name = options.get("name") or options.get("address", "127.0.0.1")
        return {"tls": self.ca.server_context(name)} | options


class InspectedRoute(HttpsRoute):
    """GET /path, inside a tunnel whose TLS the proxy ends"""

    adds_via = False

    def start(self, **settings):
        proxy = super().start(**settings)
        self.trust = ssl.create_default_context(cadata=proxy.command("ca").stdout)
        self.trust.verify_flags |= ssl.VERIFY_X509_STRICT
        return proxy

    def settings(self, settings):
        rules = [{"match": "*", "inspect": True}, *settings.get("hosts", [])]
        return super().settings(settings) | {"hosts": rules}

    def open(self, origin, listener):
        wire = self.proxy.connect(listener)
        wire.send(request("CONNECT", origin.authority, {"Host": origin.authority}))
        assert wire.read_head().status == 200
        wire.start_tls(self.trust, origin.authority.rpartition(":")[0].strip("[]"))
        return Client(wire, origin, "")


ROUTES = {"plain": PlainRoute, "https": HttpsRoute, "inspected": InspectedRoute}

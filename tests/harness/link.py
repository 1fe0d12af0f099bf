"""One exchange at a time, seen from both ends."""

import functools

from .message import response
from .waiting import in_background


class Link:
    """A client and an origin, both played by the test, with the proxy between them."""

    def __init__(self, route, **origin_options):
        self.route = route
        self.origin = route.raw_origin(**origin_options)

    @functools.cached_property
    def client(self):
        return self.route.connect(self.origin)

    @functools.cached_property
    def upstream(self):
        return self.origin.accept()

    def forward(self, *args, **options):
        """Sends a request, and returns it as the origin reads it."""
        sending = in_background(self.client.send, self.client.format(*args, **options))
        seen = self.upstream.read_request()
        sending.result()
        return seen

    def answer(self, data, method="GET"):
        """Sends a response, and returns it as the client reads it."""
        sending = in_background(self.upstream.send, data)
        seen = self.client.read_response(method)
        sending.exception()  # the proxy may hang up on a response that it refuses
        return seen

    def relay(self, data, method="GET", **options):
        """Like answer(), after an ordinary request."""
        self.forward(method, **options)
        return self.answer(data, method)

    def assert_in_step(self):
        """That both connections are open, with nothing left over from earlier messages."""
        assert self.forward("GET", "/next").line == "GET /next HTTP/1.1"
        assert self.answer(response(body="next")).body == b"next"

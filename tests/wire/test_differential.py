"""Generated exchanges, split at random, mean the same through the proxy as they do directly."""

import random
import time

import pytest

from harness import Wire, chunked, request, response

EXCHANGES = 60
TOKEN = "abcXYZ019-_.!~"
TARGET = "ab/./../%2F%zz?&=+;:@,\xe9"
VALUE = "ab, ;:=\"\\()\t\xe9\xff"
COMMON_NAMES = ["Accept", "Cookie", "Set-Cookie", "Content-Type", "ETag", "User-Agent", "Range"]
# What a proxy may change: the fields that describe one connection, and those that it must add.
PER_HOP = ("via", "date", "connection", "transfer-encoding")


class Generator(random.Random):
    def text(self, alphabet, longest):
        return "".join(self.choices(alphabet, k=self.randint(0, longest)))

    def fields(self, most, names=COMMON_NAMES):
        return [(self.choice([*names, "X" + self.text(TOKEN, 12)]),
                 self.text(VALUE, self.choice([0, 8, 40, 600])))
                for _ in range(self.randint(0, most))]

    def pieces(self, data):
        cuts = [self.randint(0, min(len(data), self.choice([200, len(data)])))
                for _ in range(self.randint(0, 5))]
        cuts = sorted({0, len(data), *cuts})
        return [data[start:end] for start, end in zip(cuts, cuts[1:])]

    def framed(self, build, framing):
        """build(fields, body) makes the head."""
        fields = self.fields(12)
        body = self.randbytes(self.choice([0, 1, 100, 16383, 16384, 16385, 70_000, 300_000]))
        if framing == "chunks":
            trailers = self.fields(2, names=[])
            head = build([*fields, ("Transfer-Encoding", "chunked")], None)
            return head + chunked(*self.pieces(body), trailers=trailers)
        if framing == "sized":
            return build(fields, body)
        return build(fields, None) + (body if framing == "until close" else b"")

    def exchange(self):
        """The method, the request from its path onwards, the response, and whether it closes."""
        method = self.choice(["GET", "GET", "HEAD", "POST", "PUT", "DELETE", "PATCH", "REPORT"])
        path = "/" + self.text(TARGET, 60)
        asked = self.framed(
            lambda fields, body: request(method, path, [("Host", "{host}"), *fields], body),
            self.choice(["none"] if method == "HEAD" else ["none", "sized", "chunks"]))
        status = self.choice([200, 200, 201, 204, 206, 301, 304, 401, 404, 500, 799])
        bodiless = method == "HEAD" or status in (204, 304)
        framing = "none" if bodiless else self.choice(["sized", "chunks", "until close"])
        answer = self.framed(lambda fields, body: response(status, fields, body), framing)
        return method, asked[len(method) + 1:], answer, framing == "until close"

    def send(self, wire, data):
        for piece in self.pieces(data):
            wire.send(piece)
            time.sleep(0.0005)  # or the pieces would merge again


def meaning(message):
    start = message.status if message.line.startswith("HTTP/") else message.line
    fields = message.without(*PER_HOP, "content-length")
    return start, fields, message.get("Content-Length"), message.body, message.trailers


def with_length(asked, answered):
    """A body that has all arrived before it is sent on may be given a length."""
    status, fields, length, body, trailers = answered
    return [asked, (status, fields, length or str(len(body)), body, trailers)]


@pytest.mark.parametrize("seed", range(3))
def test_exchanges_mean_the_same_as_without_a_proxy(route, closing, seed):
    generator = Generator(seed)
    seen, trust = [], route.ca.client_context()

    def play_the_origin(wire):
        while True:
            seen.append(wire.read_request())
            last = closes
            generator_of_splits.send(wire, answer)
            if last:
                return wire.end()

    def connect_directly():
        wire = closing(Wire.to(origin.address))
        return wire.start_tls(trust, origin.name) if origin.tls else wire

    def exchange_on(wire, prefix):
        data = f"{method} {prefix}".encode() + asked.replace(b"{host}", host, 1)
        generator_of_splits.send(wire, data)
        answered = wire.read_response(method)
        return meaning(seen.pop()), meaning(answered), answered.get("Connection") == "close"

    generator_of_splits = Generator(seed)
    origin = route.raw_origin(play_the_origin)
    host = origin.authority.encode()
    client = route.connect(origin)
    for number in range(EXCHANGES):
        method, asked, answer, closes = generator.exchange()
        with connect_directly() as direct:
            *expected, _ = exchange_on(direct, "")
        *proxied, closed = exchange_on(client, client.prefix)
        assert proxied in (expected, with_length(*expected)), f"exchange {number}"
        if closed:
            client = route.connect(origin)
        if closes:
            route.proxy.wait_idle()

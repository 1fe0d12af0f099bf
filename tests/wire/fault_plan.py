"""One call of the fault run. Its client and its origin each work the plan out from its number."""

import random
import time

from harness import chunked, request, response

KINDS = ["plain"] * 5 + ["https", "inspected", "http2", "tunnel", "tunnel", "websocket"]
STAGES = ["before", "head", "between", "body", "end"]
ACTIONS = ["reset", "close", "stall", "stall and reset"]
SIZES = [0, 1, 100, 100, 2000, 2000, 17_000, 17_000, 70_000]
LARGE = 600_000  # more than the proxy buffers, so that back-pressure comes into it
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


class Sabotaged(ConnectionError):
    """This side has broken the connection, as planned."""


class Plan:
    def __init__(self, seed, number):
        self.name = f"{seed}-{number}"
        choices = random.Random(self.name)
        self.kind = choices.choice(KINDS)
        self.origin = choices.randrange(3)
        self.method = choices.choice(["GET", "POST"])
        self.sizes = {side: LARGE if choices.random() < 0.01 else choices.choice(SIZES)
                      for side in ("client", "origin")}
        self.in_chunks = choices.random() < 0.4
        # Which side misbehaves, while sending or receiving which message, where, and how.
        self.culprit = choices.choice([None, None, "client", "client", "origin"])
        opening = ["opening"] if self.is_stream and self.culprit == "client" else []
        self.message = choices.choice(["request", "response", *opening])
        self.stage = choices.choice(STAGES)
        self.action = choices.choice(ACTIONS)
        self.fraction = choices.random()
        self.pause = choices.random() * 0.02

    def __repr__(self):
        return f"Plan({vars(self)})"

    @property
    def is_stream(self):
        return self.kind in ("tunnel", "inspected", "http2", "websocket")

    @property
    def is_opaque(self):
        return self.kind in ("tunnel", "websocket")

    @property
    def breaker(self):
        """The side that will end the call early, if either will."""
        return None if self.action == "stall" else self.culprit

    def body(self, side):
        """No two bodies share a run of bytes, so any stray piece shows."""
        if side == "client" and self.method == "GET":
            return b""
        return random.Random(self.name + side).randbytes(self.sizes[side])

    def _framed(self, build, side):
        body = self.body(side)
        if not self.in_chunks:
            return build({}, body)
        pieces = [body[start:start + 9000] for start in range(0, len(body), 9000)]
        return build({"Transfer-Encoding": "chunked"}, None) + chunked(*pieces)

    def opening(self, origin):
        if self.kind != "websocket":
            return request("CONNECT", origin.authority, {"Host": origin.authority})
        return request("GET", origin.url(), {"Host": origin.authority} | UPGRADE)

    def request(self, origin):
        target = f"/{self.name}" if self.is_stream else origin.url(f"/{self.name}")
        return self._framed(lambda fields, body: request(
            self.method, target, {"Host": origin.authority} | fields, body), "client")

    def response(self):
        return self._framed(lambda fields, body: response(
            200, {"X-Call": self.name} | fields, body), "origin")

    def send(self, side, message, wire, data, before_the_end=lambda: None):
        """Sends the data, with this plan's fault if it falls here."""
        if (side, message) == (self.culprit, self.message):
            cut = self._cut(data)
            wire.send(data[:cut])
            data = data[cut:]
            self._misbehave(wire, before_the_end)
        if len(data) > 20_000:
            wire.send(data[:-1])
            data = data[-1:]
        before_the_end()
        wire.send(data)

    def before_reading(self, side, message, stages, wire, before_the_end=lambda: None):
        if (side, message) == (self.culprit, self.message) and self.stage in stages:
            self._misbehave(wire, before_the_end)

    def _cut(self, data):
        head = data.index(b"\r\n\r\n") + 4
        at = {"before": 0, "head": head * self.fraction, "between": head,
              "body": head + (len(data) - head) * self.fraction, "end": len(data)}
        return min(int(at[self.stage]), len(data) - len(b"\r\n"))

    def _misbehave(self, wire, before_the_end):
        if "stall" in self.action:
            time.sleep(self.pause)
        if self.breaker:
            before_the_end()
            wire.reset() if "reset" in self.action else wire.close()
            raise Sabotaged

"""Servers for the proxy to call."""

import collections
import contextlib
import select
import socket
import threading

from .message import response
from .waiting import PATIENCE, wait_until
from .wire import Wire


class RawOrigin:
    """
    A listener. Either the test plays the origin's part through accept(), or script(wire) does, on
    a thread for each connection. `name` is what clients call it; `tls` is a server's SSLContext.
    """

    def __init__(self, script=None, *, address="127.0.0.1", port=0, name=None, tls=None):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.listener = socket.create_server((address, port), family=family, backlog=4096)
        self.address = self.listener.getsockname()[:2]
        self.port = self.address[1]
        self.name = name or address
        self.authority = f"[{self.name}]:{self.port}" if ":" in self.name else \
            f"{self.name}:{self.port}"
        self.tls = tls
        self.wires = []
        self._acceptor = script and threading.Thread(target=self._serve, args=[script], daemon=True)
        if script:
            self._acceptor.start()

    def url(self, path="/"):
        return f"{'https' if self.tls else 'http'}://{self.authority}{path}"

    @property
    def connections(self):
        """How many connections have reached it; one that awaits accept() counts too."""
        waiting = select.poll()
        waiting.register(self.listener, select.POLLIN)
        return len(self.wires) + len(waiting.poll(0))

    def accept(self):
        return self._secure(self.accept_without_tls())

    def accept_without_tls(self):
        self.listener.settimeout(PATIENCE)
        return self._accept()

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        if self._acceptor:
            self._acceptor.join()
        self.listener.close()
        for wire in self.wires:
            wire.interrupt()
            if not self._acceptor:
                wire.close()

    def _accept(self):
        self.wires.append(Wire(self.listener.accept()[0]))
        return self.wires[-1]

    def _secure(self, wire):
        return wire.start_tls(self.tls) if self.tls else wire

    def _serve(self, script):
        with contextlib.suppress(OSError):
            while True:
                wire = self._accept()
                threading.Thread(target=self._play, args=[script, wire], daemon=True).start()

    def _play(self, script, wire):
        # The proxy may hang up at any point; any other exception fails the test.
        with wire, contextlib.suppress(OSError):
            script(self._secure(wire))


class Meter:
    """Counts the requests in progress. Origins that share one are measured together."""

    def __init__(self):
        self._lock = threading.Lock()
        self.active = self.peak = 0

    def __enter__(self):
        with self._lock:
            self.active += 1
            self.peak = max(self.peak, self.active)

    def __exit__(self, *_):
        with self._lock:
            self.active -= 1


class HttpOrigin(RawOrigin):
    """
    A keep-alive HTTP server. respond(request) returns the response's bytes, or yields them in
    pieces; by default the body is the request's target. With `held`, each request waits for
    release(). A request counts from its head until just before the last byte of its response,
    so the peak is never overstated. `requests` lists them in order of arrival.
    """

    def __init__(self, respond=None, *, held=False, meter=None, **options):
        self.respond = respond or (lambda request: response(body=request.target))
        self.meter = meter or Meter()
        self.requests = []
        self._holding = held
        self._held = collections.deque()
        self._lock = threading.Lock()
        super().__init__(self._converse, **options)

    @property
    def peak(self):
        return self.meter.peak

    @property
    def held(self):
        return len(self._held)

    @property
    def targets(self):
        return [request.target for request in self.requests]

    def wait_held(self, count):
        wait_until(lambda: self.held == count, lambda: f"{count} held requests, not {self.held}")

    def hold(self):
        self._holding = True

    def release(self, count=1):
        """Answers the oldest held requests, waiting for them if need be."""
        for _ in range(count):
            wait_until(lambda: self._held, "a request to release")
            self._held.popleft().set()

    def release_all(self):
        """Answers every held request, and holds no more."""
        with self._lock:
            self._holding = False
            self.release(self.held)

    def close(self):
        self.release_all()
        super().close()

    def _converse(self, wire):
        wire.socket.settimeout(None)
        while True:
            request = wire.read_head()
            with self.meter:
                last_piece = self._answer(wire, wire.read_body(request))
            wire.send(last_piece)
            if "close" in (request.get("Connection") or "").lower():
                return

    def _answer(self, wire, request):
        """Sends all of the response but its end, which it returns."""
        self._arrive(request)
        answer = self.respond(request)
        if isinstance(answer, bytes) and len(answer) <= 1 << 14:
            return answer
        end = b""
        for piece in [answer] if isinstance(answer, bytes) else answer:
            wire.send(end + piece[:-1])
            end = piece[-1:]
        return end

    def _arrive(self, request):
        released = threading.Event()
        with self._lock:
            self.requests.append(request)
            if not self._holding:
                return
            self._held.append(released)
        released.wait()

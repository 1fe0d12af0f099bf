"""Requests that wait behind a limit."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection

from .. import client, load, origins
from ..lab import Lab
from ..load import Work
from ..origins import KIB, SlowOrigin
from ..process import expect, wait_until
from ..proxy import Proxy, Settings
from ..results import CPU, Figure
from ..row import Comparison
from ..sandbox import LOOPBACK, new_port

LIMIT = 5
BURST = 200
ANSWER_SECONDS = 0.05
WAITERS = 3000

SLOW_PORT = new_port()
TO_NGINX = Settings(limit=LIMIT)
TO_SLOW_ORIGIN = Settings(limit=LIMIT, origin_port=SLOW_PORT)


def queue(lab: Lab, proxy: Proxy) -> Sequence[float]:
    return [load.wrk(lab, proxy, Work(connections=WAITERS)).cpu_us]


def deep_queue(lab: Lab, proxy: Proxy) -> Sequence[float]:
    shallow = load.wrk(lab, proxy, Work(connections=64)).cpu_us
    deep = load.wrk(lab, proxy, Work(connections=9000)).cpu_us
    return [shallow, deep, deep / shallow]


@contextmanager
def calls(proxy: Proxy, count: int) -> Iterator[None]:
    """Sends each request on a new connection on entering, and checks every answer on leaving."""
    with ExitStack() as stack:
        connections: list[HTTPConnection] = []
        for _ in range(count):
            connections.append(stack.enter_context(client.connect(proxy)))
            connections[-1].request("GET", f"http://{LOOPBACK}:{SLOW_PORT}/")
        yield
        for connection in connections:
            client.expect_answer(connection, origins.body(KIB))


def expect_limit_reached(origin: SlowOrigin) -> None:
    expect(origin.peak == LIMIT, f"the origin's peak was {origin.peak}, not {LIMIT}")


def burst(lab: Lab, proxy: Proxy) -> Sequence[float]:
    with SlowOrigin(SLOW_PORT, ANSWER_SECONDS) as origin, lab.attached(proxy):
        began = time.monotonic()
        with calls(proxy, BURST):
            pass
        elapsed = time.monotonic() - began
    expect_limit_reached(origin)
    return [elapsed / (BURST * ANSWER_SECONDS / LIMIT)]


def waiting_memory(lab: Lab, proxy: Proxy) -> Sequence[float]:
    with SlowOrigin(SLOW_PORT, 0) as origin:
        origin.open.clear()
        with calls(proxy, LIMIT):
            wait_until(lambda: origin.peak >= LIMIT, "the slots to fill")
            before = proxy.settled_kib()
            with calls(proxy, WAITERS):
                wait_until(lambda: proxy.descriptors() > WAITERS, "every client to be accepted")
                grown = proxy.settled_kib() - before
                origin.open.set()
    expect_limit_reached(origin)
    return [grown / WAITERS]


PEERS = ("haproxy",)

ROWS = (
    Comparison("queue", [Figure("3,000 clients behind a limit of 5", CPU, {"haproxy": 1})],
               queue, PEERS, TO_NGINX),
    Comparison("deep-queue", [Figure("64 clients behind a limit of 5", CPU),
                              Figure("9,000 clients behind a limit of 5", CPU),
                              Figure("Cost at 9,000 clients", "times that at 64", at_most=1.3,
                                     charted=False)],
               deep_queue, PEERS, TO_NGINX),
    Comparison("burst", [Figure(f"Burst of {BURST} answers of 50 ms", "times the ideal",
                                at_most=1.03)], burst, PEERS, TO_SLOW_ORIGIN),
    Comparison("waiting-memory", [Figure("Memory per waiting call", "KiB", at_most=10)],
               waiting_memory, PEERS, TO_SLOW_ORIGIN, once=True),
)

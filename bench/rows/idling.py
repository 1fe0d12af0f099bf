"""What a proxy holds and does while nothing moves."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from .. import client, origins
from ..lab import Lab
from ..origins import KIB
from ..peers import ALL, FORWARD
from ..proxy import Proxy
from ..results import Figure
from ..row import Comparison

Connect = Callable[[Proxy], closing[HTTPConnection]]

AT_ONCE = 16
WARM_UP = 100
CLIENTS = 1000
REST_SECONDS = 2


def fetch(connection: HTTPConnection, origin: str) -> None:
    connection.request("GET", origin + origins.file(KIB))
    client.expect_answer(connection, origins.body(KIB))


def held_per_client(proxy: Proxy, connect: Connect, origin: str) -> tuple[float, float]:
    """KiB and descriptors for each client that has had one answer and stays connected."""
    def first_fetch(connection: HTTPConnection) -> None:
        connection.connect()
        connection.auto_open = 0  # from here on, a dropped connection is a failure
        fetch(connection, origin)

    def held_with(connections: Sequence[HTTPConnection]) -> tuple[int, int]:
        list(threads.map(first_fetch, connections))
        return proxy.settled_kib(), proxy.descriptors()

    with ExitStack() as stack, ThreadPoolExecutor(AT_ONCE) as threads:
        connections = [stack.enter_context(connect(proxy)) for _ in range(WARM_UP + CLIENTS)]
        kib, descriptors = held_with(connections[:WARM_UP])
        more_kib, more_descriptors = held_with(connections[WARM_UP:])
        list(threads.map(lambda connection: fetch(connection, origin), connections))
    return (more_kib - kib) / CLIENTS, round((more_descriptors - descriptors) / CLIENTS, 1)


def idle_tunnel(lab: Lab, proxy: Proxy) -> Sequence[float]:
    return held_per_client(proxy, client.tunnel, "")


def idle_client(lab: Lab, proxy: Proxy) -> Sequence[float]:
    return held_per_client(proxy, client.connect, origins.HTTP)[:1]


def rest(lab: Lab, proxy: Proxy) -> Sequence[float]:
    with client.connect(proxy) as connection:
        fetch(connection, origins.HTTP)
    resident = proxy.settled_kib()
    with lab.attached(proxy):
        switches = proxy.context_switches()
        time.sleep(REST_SECONDS)
        switches = proxy.context_switches() - switches
    return [switches / REST_SECONDS, resident / KIB]


ROWS = (
    Comparison("idle-tunnel", [Figure("Memory per idle tunnel", "KiB", {"tinyproxy": 10}),
                               Figure("An idle tunnel", "descriptors", at_most=2, charted=False)],
               idle_tunnel, FORWARD, once=True),
    Comparison("idle-client", [Figure("Memory per kept-alive client", "KiB")], idle_client,
               [name for name in ALL if name != "tinyproxy"], once=True),
    Comparison("rest", [Figure("At rest", "wake-ups a second", at_most=0),
                        Figure("Memory at rest", "MiB", at_most=15)], rest, ALL, once=True),
)

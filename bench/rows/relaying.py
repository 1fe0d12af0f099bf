"""CONNECT tunnels, opaque and inspected."""

from collections.abc import Callable, Sequence

from .. import load, origins
from ..lab import Lab
from ..load import Work
from ..origins import GIB, MIB
from ..peers import FORWARD
from ..proxy import Proxy, Settings
from ..results import CPU, Figure
from ..row import Comparison

Measure = Callable[[Lab, Proxy], Sequence[float]]

PER_GIB = "s CPU per GiB"
INSPECTORS = ("squid", "mitmproxy")
HALF_OF_EACH = dict.fromkeys(INSPECTORS, 2.0)


def cpu_per_gib(origin: str) -> Measure:
    work, count = Work(16 * MIB, connections=4, origin=origin), 48
    return lambda lab, proxy: [
        load.tunnelled_cpu_seconds(lab, proxy, work, count) * GIB / (count * work.size)]


def cpu_per_request(origin: str, keep_alive: bool) -> Measure:
    work = Work(connections=16, origin=origin, keep_alive=keep_alive)
    return lambda lab, proxy: [load.tunnelled(lab, proxy, work).cpu_us]


ROWS = (
    Comparison("connect", [Figure("CONNECT, bulk", PER_GIB, {"privoxy": 2, "trafficserver": 1.4})],
               cpu_per_gib(origins.HTTP), FORWARD),
    Comparison("connect-tls",
               [Figure("CONNECT, bulk TLS", PER_GIB, {"privoxy": 1.5, "trafficserver": 1})],
               cpu_per_gib(origins.HTTPS), FORWARD),
    Comparison("connect-setup", [Figure("New tunnel, TLS handshake and 1 KiB", CPU)],
               cpu_per_request(origins.HTTPS, keep_alive=False), FORWARD),
    Comparison("inspect", [Figure("Inspected 1 KiB, kept alive", CPU, HALF_OF_EACH)],
               cpu_per_request(origins.HTTPS, keep_alive=True), INSPECTORS, Settings(inspect=True)),
    Comparison("inspect-setup", [Figure("Inspected 1 KiB, new connection", CPU, HALF_OF_EACH)],
               cpu_per_request(origins.HTTPS, keep_alive=False), INSPECTORS,
               Settings(inspect=True)),
)

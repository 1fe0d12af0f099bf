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
from . import forwarding

Measure = Callable[[Lab, Proxy], Sequence[float]]

PER_GIB = "s CPU per GiB"
INSPECTORS = ("squid", "mitmproxy")


def cpu_per_gib(origin: str) -> Measure:
    work, count = Work(16 * MIB, connections=4, origin=origin), 48
    return lambda lab, proxy: [
        load.tunnelled_cpu_seconds(lab, proxy, work, count) * GIB / (count * work.size)]


def cpu_per_request(origin: str, keep_alive: bool) -> Measure:
    work = Work(connections=16, origin=origin, keep_alive=keep_alive)
    return lambda lab, proxy: [load.tunnelled(lab, proxy, work).cpu_us]


def inspected(name: str, work: str, unit: str, measure: Measure) -> Comparison:
    return Comparison(name, [Figure(work, unit, dict.fromkeys(INSPECTORS, 2.0))], measure,
                      INSPECTORS, Settings(inspect=True))


ROWS = (
    Comparison("connect", [Figure("CONNECT, bulk", PER_GIB, {"privoxy": 2, "trafficserver": 1.4})],
               cpu_per_gib(origins.HTTP), FORWARD),
    Comparison("connect-tls",
               [Figure("CONNECT, bulk TLS", PER_GIB, {"privoxy": 1.5, "trafficserver": 1})],
               cpu_per_gib(origins.HTTPS), FORWARD),
    Comparison("connect-setup",
               [Figure("New tunnel, TLS handshake and 1 KiB", CPU, {"trafficserver": 1.2})],
               cpu_per_request(origins.HTTPS, keep_alive=False), FORWARD),
    inspected("inspect", "Inspected 1 KiB, 64 connections", CPU,
              forwarding.cpu_per_request(Work(origin=origins.HTTPS))),
    inspected("inspect-curl", "Inspected 1 KiB, 16 connections from curl", CPU,
              cpu_per_request(origins.HTTPS, keep_alive=True)),
    inspected("inspect-setup", "Inspected 1 KiB, new connection", CPU,
              cpu_per_request(origins.HTTPS, keep_alive=False)),
    inspected("inspect-bulk", "Inspected, bulk", PER_GIB, cpu_per_gib(origins.HTTPS)),
)

"""Requests with absolute targets, none of which has to wait."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

from .. import load, origins
from ..lab import Lab
from ..load import Work
from ..markdown import number
from ..origins import KIB, MIB
from ..peers import ALL, FORWARD
from ..proxy import Proxy, Settings
from ..results import CPU, Figure, Table
from ..row import Comparison, Study
from ..sandbox import LOAD_CPU, PROXY_CPU

BY_NAME = f"http://{origins.NAME}:{origins.HTTP_PORT}"
MANY_NAMES = f"http://host%d.{origins.DOMAIN}:{origins.HTTP_PORT}"


def cpu_per_request(work: Work) -> Callable[[Lab, Proxy], Sequence[float]]:
    return lambda lab, proxy: [load.wrk(lab, proxy, work).cpu_us]


def large(lab: Lab, proxy: Proxy) -> Sequence[float]:
    work = Work(16 * MIB, connections=4)
    return [load.wrk(lab, proxy, work).cpu_per_byte * work.size * 1e3]


def latency(lab: Lab, proxy: Proxy) -> Sequence[float]:
    run = load.wrk(lab, proxy, Work(connections=1))
    return [run.median_us, run.p99_us]


def workers(lab: Lab) -> Table:
    both = (LOAD_CPU, PROXY_CPU)
    with lab.headgate() as one, lab.headgate(Settings(cpus=both)) as two:
        one.pin(both)
        runs = lab.interleave({proxy: partial(load.wrk, lab, proxy, Work(connections=512))
                               for proxy in (one, two)})
        rows = [[str(len(proxy.settings.cpus)), str(proxy.status()["workers"]),
                 number(median(run.cpu_us for run in rounds)),
                 number(median(run.per_second for run in rounds))]
                for proxy, rounds in runs.items()]
    return Table(
        "Two workers against one",
        "1 KiB on 512 connections, which are enough to start a second worker. The proxy may use "
        "two cores, but shares one of them with wrk and nginx, and that bounds the rate.",
        ["`workers`", "Started", "CPU per request, µs", "Requests per second"], rows)


ROWS = (
    Comparison("1k", [Figure("1 KiB, 64 connections", CPU, {"privoxy": 2, "trafficserver": 1.2})],
               cpu_per_request(Work()), ALL),
    Comparison("64k", [Figure("64 KiB, 64 connections", CPU, {"privoxy": 1.5, "trafficserver": 1})],
               cpu_per_request(Work(64 * KIB)), ALL),
    Comparison("16m",
               [Figure("16 MiB, 4 connections", "ms CPU", {"privoxy": 1, "trafficserver": 1})],
               large, ALL),
    Comparison("upload", [Figure("1 MiB upload, 4 connections", CPU)],
               cpu_per_request(Work(MIB, connections=4, upload=True)), ALL),
    Comparison("chunked", [Figure("64 KiB in chunks of 8 KiB", CPU)],
               cpu_per_request(Work(64 * KIB, chunked=True)), ALL),
    Comparison("new-connection", [Figure("1 KiB, a new connection each", CPU)],
               cpu_per_request(Work(keep_alive=False)), ALL),
    Comparison("https", [Figure("1 KiB from an `https://` target", CPU)],
               cpu_per_request(Work(origin=origins.HTTPS)), ("trafficserver", "squid", "haproxy"),
               Settings(origin_port=origins.TLS_PORT)),
    Comparison("hosts", [Figure("1 KiB, 10,000 hosts in turn", CPU)],
               cpu_per_request(Work(origin=MANY_NAMES, hosts=10_000)), FORWARD, once=True),
    Comparison("rules", [Figure("1 KiB, 1,000 host rules", CPU)],
               cpu_per_request(Work(origin=BY_NAME)), ALL, Settings(rules=1000)),
    Comparison("latency", [Figure("Median latency on one connection", "µs"),
                           Figure("99th percentile latency", "µs")], latency, ALL),
    Study("workers", workers),
)

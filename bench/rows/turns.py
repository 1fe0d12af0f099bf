"""How closely turn counting holds real HTTPS clients to a limit, and at what cost in time."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache

from tests.harness.traffic import (CLIENTS, HTTP2_CLIENTS, ORIGINS, TLS_VERSIONS, Traffic,
                                   most_in_a_second)

from .. import origins
from ..lab import Lab
from ..markdown import verdict
from ..proxy import Settings
from ..results import Table
from ..row import Study
from ..sandbox import SCRATCH, new_directory

LIMIT = 5
DELAY = 0.2
COUNT = 150
STAGGER = 1.3


@cache
def traffic() -> Traffic:
    programs = Traffic(new_directory("traffic"))
    (SCRATCH / "credentials.pem").write_bytes(
        origins.KEY.read_bytes() + origins.CERTIFICATE.read_bytes())
    return programs


@dataclass(frozen=True)
class Run:
    lost: int
    peak: int
    ahead: int
    slowdown: float  # the time taken, over the ideal
    starts: list[float]
    longest_wait: float


@dataclass(frozen=True)
class Trial:
    """One client against a new origin, of which a new proxy knows nothing."""

    client: str
    origin: str = "OpenSSL"
    tls_version: str = "1.3"
    count: int = COUNT
    width: int | None = None
    delay: float = DELAY
    pause: float = 0
    events: int = 0
    http2: bool = False
    rate: int = 0  # a second
    keep_alive: float = 300
    first_pause: float = 0  # that of answers fetched beforehand, and not measured
    first_count: int = 0

    def run(self, lab: Lab) -> Run:
        origin = traffic().origin(self.origin, SCRATCH / "credentials.pem",
                                  tls_version=self.tls_version, keep_alive=self.keep_alive)
        rule = f'hosts = ( {{ match = "*"; rate = "{self.rate}/s"; }} );' if self.rate else ""
        with closing(origin), lab.headgate(Settings(limit=LIMIT, extra=rule)) as proxy:
            def fetch(pause: float, count: int) -> int:
                url = origin.url(delay=self.delay, pause=pause, events=self.events)
                return traffic().fetch(self.client, proxy.url, origins.CA_CERTIFICATE, url, count,
                                       self.width, self.http2)[0]

            lost = fetch(self.first_pause, self.first_count) if self.first_count else 0
            origin.take_counts()
            lost += fetch(self.pause, self.count)
            seen = origin.take_counts()
            longest_wait = proxy.status()["hosts"][0]["longest_wait"]
        answer_time = self.delay + self.pause * (1 + self.events)
        ideal = self.count * answer_time / LIMIT
        if self.rate:
            ideal = (self.count - 1) / self.rate + answer_time
        return Run(lost, seen["peak"], seen["ahead"], seen["seconds"] / ideal, seen["starts"],
                   longest_wait)


def run_staggered(lab: Lab, trials: Sequence[Trial]) -> list[Run]:
    """A trial is busy only as it starts, so trials that start apart can share the processors."""
    traffic()
    with ThreadPoolExecutor(len(trials)) as threads:
        runs = []
        for trial in trials:
            runs.append(threads.submit(trial.run, lab))
            time.sleep(STAGGER)
        return [run.result() for run in runs]


def judge(run: Run, most_slowdown: float) -> str:
    text = f"{run.peak}, {run.slowdown:.2f}×" + (f", {run.lost} lost" if run.lost else "")
    return verdict(text, run.peak == LIMIT and run.slowdown <= most_slowdown and not run.lost)


def clients(lab: Lab) -> Table:
    servers = [(origin, version) for origin in ORIGINS for version in TLS_VERSIONS]
    trials = [Trial(client, *server) for server in servers for client in CLIENTS]
    runs = dict(zip(trials, run_staggered(lab, trials)))
    rows = [[f"{client}, {width} at a time",
             *(judge(runs[Trial(client, *server)], 1.1) for server in servers)]
            for client, width in CLIENTS.items()]
    return Table(
        "HTTPS clients behind a limit",
        f"Each client fetches {COUNT} answers of {DELAY * 1000:g} ms over HTTP/1.1 in tunnels, "
        f"behind a limit of {LIMIT}. A cell holds the origin's peak, and the time from its first "
        "connection to its last answer over the ideal. The goal is no error, a peak of "
        f"{LIMIT} and at most 1.1×. One run each, with a new proxy; the runs overlap.",
        ["Client", *(f"{origin}, TLS {version}" for origin, version in servers)], rows)


def fair(in_order: float) -> Callable[[Run], str]:
    """`in_order` is the wait that first come, first served would give."""
    return lambda run: verdict(f"{run.lost} lost, {run.longest_wait / in_order:.2f}×",
                               not run.lost and run.longest_wait <= 1.5 * in_order)


def paced(run: Run) -> str:
    most = most_in_a_second(run.starts)
    return verdict(f"{most}, {run.slowdown:.2f}×",
                   most <= 12 and run.slowdown <= 1.15 and not run.lost)


def held(run: Run) -> str:
    return judge(run, float("inf"))


def flowing(run: Run) -> str:
    blocked = run.starts[LIMIT] - run.starts[0]
    return verdict(f"{blocked:.1f} s", blocked <= 20 and not run.lost)


FAIR = "none lost, waits at most 1.5× those in order of arrival"

HARD_CASES: Sequence[tuple[str, Trial, str, Callable[[Run], str]]] = (
    *((f"{client}: 130 answers of 2 s; the origin closes connections idle for {keep_alive} s",
       Trial(client, count=130, delay=2, keep_alive=keep_alive), FAIR, fair(12))
      for client, keep_alive in (("requests", 5), ("undici", 5), ("requests", 75))),
    ("aiohttp: 750 answers of 200 ms, 250 at a time",
     Trial("aiohttp", count=750, width=250), FAIR, fair(9.8)),
    ("aiohttp: 250 new tunnels at once, left open after their one answer",
     Trial("aiohttp", count=250, width=250), "at most 80 dialled ahead",
     lambda run: verdict(f"{run.ahead} ahead, {run.slowdown:.2f}×",
                         run.ahead <= 80 and run.peak == LIMIT and not run.lost)),
    ("requests: 60 answers that pause 1.5 s after the head",
     Trial("requests", count=60, delay=0.05, pause=1.5), f"peak {LIMIT}", held),
    ("The same, after 30 that did not",
     Trial("requests", count=60, delay=0.05, pause=1.5, first_count=30), f"peak {LIMIT}", held),
    ("curl: 30 answers streamed as 20 events, 100 ms apart",
     Trial("curl", count=30, pause=0.1, events=20), f"peak {LIMIT}", held),
    ("curl: a sixth request behind five streams with an event every 2 s",
     Trial("curl", count=6, pause=2, events=11), "starts within 20 s", flowing),
    (f"aiohttp: {COUNT} answers of 200 ms after one that paused for 10 s",
     Trial("aiohttp", first_pause=9.9, first_count=1), f"peak {LIMIT}, at most 1.5×",
     lambda run: judge(run, 1.5)),
    *((f"HTTP/2, {client}: 100 requests, 32 at a time, at 10/s",
       Trial(client, "Go", count=100, width=32, http2=True, rate=10),
       "at most 12 in a second, 1.15×", paced) for client in HTTP2_CLIENTS),
    ("HTTP/2, xargs-curl: 20 connections at once, at 1/s",
     Trial("xargs-curl", "Go", count=20, http2=True, rate=1), "none lost",
     lambda run: verdict(f"{run.lost} lost, {run.slowdown:.2f}×", not run.lost)),
    (f"HTTP/2, xargs-curl: {COUNT} answers of 200 ms, one to a connection",
     Trial("xargs-curl", "Go", http2=True), f"peak {LIMIT}", held),
    (f"HTTP/2, curl: {COUNT} answers of 200 ms, 32 at a time on one connection",
     Trial("curl", "Go", http2=True), "none: the limit cannot be held", lambda run: f"{run.peak}"),
)


def hard_cases(lab: Lab) -> Table:
    runs = run_staggered(lab, [trial for _, trial, _, _ in HARD_CASES])
    return Table(
        "Tunnels under strain",
        "As above, with TLS 1.3, against the OpenSSL origin or, for HTTP/2, the Go one. The "
        "clients wait as long as it takes.",
        ["Work", "Goal", "Result"],
        [[work, goal, show(run)] for (work, _, goal, show), run in zip(HARD_CASES, runs)])


ROWS = (Study("turns", clients), Study("turns-strain", hard_cases))

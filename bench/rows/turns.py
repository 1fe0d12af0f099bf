"""How closely turn counting holds real HTTPS clients to a limit, and at what cost in time."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache

from tests.harness.traffic import CLIENTS, ORIGINS, TLS_VERSIONS, Traffic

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
    keep_alive: float = 300
    first_pause: float = 0  # that of answers fetched beforehand, and not measured
    first_count: int = 0

    def run(self, lab: Lab) -> Run:
        origin = traffic().origin(self.origin, SCRATCH / "credentials.pem",
                                  tls_version=self.tls_version, keep_alive=self.keep_alive)
        with closing(origin), lab.headgate(Settings(limit=LIMIT)) as proxy:
            def fetch(pause: float, count: int) -> int:
                return traffic().fetch(self.client, proxy.url, origins.CA_CERTIFICATE,
                                       origin.url(delay=self.delay, pause=pause), count,
                                       self.width)[0]

            lost = fetch(self.first_pause, self.first_count) if self.first_count else 0
            origin.take_counts()
            lost += fetch(self.pause, self.count)
            seen = origin.take_counts()
        ideal = self.count * (self.delay + self.pause) / LIMIT
        return Run(lost, seen["peak"], seen["ahead"], seen["seconds"] / ideal)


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
             *(judge(runs[Trial(client, *server)], 1.2) for server in servers)]
            for client, width in CLIENTS.items()]
    return Table(
        "HTTPS clients behind a limit",
        f"Each client fetches {COUNT} answers of {DELAY * 1000:g} ms over HTTP/1.1 in tunnels, "
        f"behind a limit of {LIMIT}. A cell holds the origin's peak, and the time from its first "
        "connection to its last answer over the ideal. The goal is no error, a peak of "
        f"{LIMIT} and at most 1.2×. One run each, with a new proxy; the runs overlap.",
        ["Client", *(f"{origin}, TLS {version}" for origin, version in servers)], rows)


def lost(run: Run) -> str:
    return verdict(f"{run.lost} lost", run.lost == 0 and run.peak == LIMIT)


HARD_CASES: Sequence[tuple[str, Trial, str, Callable[[Run], str]]] = (
    *((f"{client}: 130 answers of 2 s from an origin that closes connections idle for 5 s",
       Trial(client, count=130, delay=2, keep_alive=5), "none lost", lost)
      for client in ("requests", "undici")),
    ("aiohttp: 250 new tunnels at once, left open after their one answer",
     Trial("aiohttp", count=250, width=250), "at most 80 dialled ahead",
     lambda run: verdict(f"{run.ahead} ahead, {run.slowdown:.2f}×",
                         run.ahead <= 80 and run.peak == LIMIT and not run.lost)),
    ("requests: 60 answers that pause 1.5 s after the head, once 5 such have been seen",
     Trial("requests", count=60, delay=0.05, pause=1.5, first_pause=1.5, first_count=5),
     f"peak {LIMIT}", lambda run: judge(run, float("inf"))),
    (f"aiohttp: {COUNT} answers of 200 ms after one that paused for 10 s",
     Trial("aiohttp", first_pause=9.9, first_count=1), f"peak {LIMIT}, at most 1.5×",
     lambda run: judge(run, 1.5)),
)


def hard_cases(lab: Lab) -> Table:
    runs = run_staggered(lab, [trial for _, trial, _, _ in HARD_CASES])
    return Table(
        "Tunnels under strain",
        "As above, against the OpenSSL origin with TLS 1.3. The clients wait as long as it takes.",
        ["Work", "Goal", "Result"],
        [[work, goal, show(run)] for (work, _, goal, show), run in zip(HARD_CASES, runs)])


ROWS = (Study("turns", clients), Study("turns-strain", hard_cases))

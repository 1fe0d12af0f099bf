"""What sharing a limit through Redis costs."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from .. import client, load, origins
from ..lab import Lab
from ..load import Work
from ..markdown import number, verdict
from ..origins import KIB, SlowOrigin
from ..process import Process, expect, wait_until
from ..proxy import Headgate, Settings, output_of
from ..results import Table
from ..row import Study
from ..sandbox import LOOPBACK, new_directory, new_port

LIMIT = 6
ANSWER_SECONDS = 0.05
RATE = 2000
SECONDS = 2


class Redis(Process):
    def __init__(self) -> None:
        self.port = new_port()
        super().__init__(["redis-server", "--bind", LOOPBACK, "--port", str(self.port),
                          "--save", "", "--dir", new_directory("redis")])

    def commands(self) -> tuple[int, int]:
        """Those sent by daemons so far, and those with the ones that their script ran."""
        stats = output_of(["redis-cli", "-p", str(self.port), "INFO", "commandstats"])
        calls = dict(re.findall(r"cmdstat_(\S+):calls=(\d+)", stats))
        return int(calls["evalsha"]), sum(map(int, calls.values()))


@contextmanager
def _fleet(lab: Lab, size: int, limit: int | None,
           rule: str = "") -> Iterator[tuple[Redis, list[Headgate]]]:
    with ExitStack() as stack:
        redis = stack.enter_context(Redis())
        redis.wait_for_port(redis.port)
        settings = Settings(limit=limit,
                            extra=f'hosts = ({{ match = "*"; shared = true; {rule} }});'
                            f'fleet = {{ url = "redis://{LOOPBACK}:{redis.port}"; }};')
        daemons = [stack.enter_context(lab.headgate(settings)) for _ in range(size)]
        wait_until(lambda: daemons[0].status()["fleet"]["members"]
                   == size, "the fleet to gather")
        with client.connect(daemons[0]) as connection:
            connection.request("GET", Work().url)
            client.expect_answer(connection, origins.body(KIB))
        yield redis, daemons


@contextmanager
def _loaded(daemons: Sequence[Headgate], url: str, connections: int) -> Iterator[None]:
    with ExitStack() as stack:
        generators = [stack.enter_context(Process([
            "wrk", "--threads", "1", "--connections", str(connections), "--duration", "1h",
            "--script", Path(__file__).parent.with_name("wrk.lua"), daemon.url, "--", url, "1"]))
            for daemon in daemons]
        time.sleep(0.5)
        yield
        for generator in generators:
            summary = json.loads(generator.interrupt().splitlines()[-1])
            expect(summary["requests"] and not any(summary["errors"].values()),
                   f"a daemon served badly: {summary}")


def _added_wait(lab: Lab) -> list[str]:
    def latency(proxy: Headgate) -> float:
        return load.wrk(lab, proxy, Work(connections=1)).median_us / 1000

    with _fleet(lab, 1, None) as (_, [shared]), lab.headgate() as alone:
        medians = lab.medians({proxy: partial(latency, proxy) for proxy in (shared, alone)})
    added = medians[shared] - medians[alone]
    return ["Added wait per admission, median on one connection",
            verdict(f"{number(added)} ms (under 0.5)", added < 0.5)]


def _finished(daemons: Sequence[Headgate]) -> int:
    return sum(daemon.status()["finished"] for daemon in daemons)


def _slot_use(lab: Lab) -> list[str]:
    port = new_port()
    with (SlowOrigin(port, ANSWER_SECONDS) as origin, _fleet(lab, 3, LIMIT) as (_, daemons),
          _loaded(daemons, f"http://{LOOPBACK}:{port}/", 8)):
        began, before = time.monotonic(), _finished(daemons)
        time.sleep(SECONDS)
        elapsed, after = time.monotonic() - began, _finished(daemons)
        expect(origin.peak == LIMIT, f"the origin's peak was {origin.peak}, not {LIMIT}")
    used = (after - before) * ANSWER_SECONDS / LIMIT / elapsed
    return [f"Slots in use: 3 daemons, a limit of {LIMIT}, answers of 50 ms",
            verdict(f"{used:.1%} (at least 90%)", used >= 0.9)]


def _shared_rate(lab: Lab) -> list[str]:
    with (_fleet(lab, 3, 32, f'rate = "{RATE}/s";') as (_, daemons),
          _loaded(daemons, Work().url, 32)):
        began, before = time.monotonic(), origins.requests_served()
        time.sleep(SECONDS)
        used = (origins.requests_served() - before) / (time.monotonic() - began) / RATE
    return [f"Rate used: 3 daemons, {RATE:,} a second", f"{used:.1%}"]


def _capacity(lab: Lab, limit: int) -> list[list[str]]:
    with _fleet(lab, 20, limit) as (redis, daemons), _loaded(daemons, Work().url, 4):
        def reading() -> tuple[float, ...]:
            return (time.monotonic(), origins.requests_served(), redis.cpu_seconds(),
                    *redis.commands())

        before = reading()
        time.sleep(SECONDS)
        seconds, calls, cpu, sent, run = (new - old for new, old in zip(reading(), before))
    case = f"20 daemons, a limit of {limit}"
    return [[f"{case}: admissions a second", number(calls / seconds)],
            [f"{case}: Redis commands per call",
             f"{number(sent / calls)} sent, {number(run / calls)} with those in the script"],
            [f"{case}: Redis's CPU per call", f"{number(cpu / calls * 1e6)} µs"]]


def fleet(lab: Lab) -> Table:
    return Table(
        "A fleet",
        "Redis is on loopback, and shares a core with the load and the origin; the daemons share "
        "the other. The 20 daemons each have 4 connections that ask one shared host for 1 KiB "
        "without a pause, so under a limit of 6 nearly every slot passes to another daemon.",
        ["Measure", "Result"],
        [_added_wait(lab), _slot_use(lab), _shared_rate(lab),
         *_capacity(lab, LIMIT), *_capacity(lab, 256)])


ROWS = (Study("fleet", fleet),)

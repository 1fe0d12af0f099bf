"""Load from wrk and curl. No function here returns a figure for work that was done wrongly."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import client, origins
from .lab import Lab
from .process import Command, Process, expect, wait_until
from .proxy import Proxy, output_of
from .sandbox import LOOPBACK

WARM_UP_SECONDS = 0.1
LARGEST_HEAD = 1024  # with the framing of chunks


@dataclass(frozen=True)
class Work:
    """Requests to nginx, as many as the connections can carry."""

    size: int = origins.KIB
    connections: int = 64
    origin: str = origins.HTTP
    hosts: int = 1  # with more, `origin` holds %d
    keep_alive: bool = True
    chunked: bool = False
    upload: bool = False
    multiplexed: bool = False  # curl may use HTTP/2, if the proxy offers it

    @property
    def url(self) -> str:
        if self.upload:
            return f"{self.origin}/{origins.UPLOADED.name}"
        return self.origin + ("/chunked" if self.chunked else "") + origins.file(self.size)

    @property
    def fields(self) -> list[str]:
        return [] if self.keep_alive else ["-H", "Connection: close"]


@dataclass(frozen=True)
class Steady:
    """The stretch of a run after its connections are open and warm."""

    cpu_us: float  # per request
    per_second: float


@dataclass(frozen=True)
class WrkRun(Steady):
    cpu_per_byte: float  # seconds, over the whole run: finer when requests are few and large
    median_us: int
    p99_us: int


def _steady(lab: Lab, proxy: Proxy, work: Work, generator: Process, first: int) -> Steady:
    def warm() -> bool:
        generator.expect_running()
        return origins.requests_served() - first > work.connections + work.hosts

    time.sleep(WARM_UP_SECONDS)
    wait_until(warm, "the first requests to reach the origin", seconds=60)
    if proxy.settings.limit:
        wait_until(lambda: proxy.descriptors() > work.connections, "every client to be accepted")

    with lab.attached(proxy):
        served, cpu, began = origins.requests_served(), proxy.cpu_seconds(), time.monotonic()
        time.sleep(lab.seconds)
        requests = origins.requests_served() - served - 1
        cpu, elapsed = proxy.cpu_seconds() - cpu, time.monotonic() - began
    expect(requests > 0, "the requests stalled")
    return Steady(cpu / requests * 1e6, requests / elapsed)


def _expect_forwarded(answered: int, first: int) -> None:
    expect(answered > 0, "no request was answered")
    forwarded = origins.requests_served() - first
    expect(forwarded >= answered, f"{answered} answers for {forwarded} requests at the origin")


def _target(proxy: Proxy, work: Work) -> str:
    return work.url.removeprefix(work.origin) if proxy.settings.inspect else work.url


def in_tunnels(proxy: Proxy, *command: str) -> Command:
    """proxychains opens tunnels for a program that cannot. That dials only the proxy."""
    chain = proxy.write("proxychains.conf", "strict_chain", "proxy_dns", "[ProxyList]",
                        f"http {LOOPBACK} {proxy.port}")
    return ["proxychains4", "-q", "-f", chain, *command]


def _wrk_through(proxy: Proxy, work: Work) -> Command:
    return in_tunnels(proxy, "wrk", work.origin) if proxy.settings.inspect else ["wrk", proxy.url]


def _probe(proxy: Proxy, work: Work) -> None:
    """wrk counts bytes but does not look at them, so one exchange is compared in full."""
    with (client.tunnel if proxy.settings.inspect else client.connect)(proxy) as connection:
        if work.upload:
            # With the file there, the status is the same if a stray upload lands meanwhile.
            origins.UPLOADED.touch()
            connection.request("PUT", work.url, origins.body(work.size))
            client.expect_answer(connection, b"", status=204)
        else:
            connection.request("GET", _target(proxy, work).replace("%d", "0"))
            client.expect_answer(connection, origins.body(work.size))


def wrk(lab: Lab, proxy: Proxy, work: Work = Work()) -> WrkRun:
    """Requests with absolute targets or, if the proxy inspects them, in tunnels."""
    _probe(proxy, work)
    upload = [f"{origins.FILES}{origins.file(work.size)}"] if work.upload else []
    first, cpu = origins.requests_served(), proxy.cpu_seconds()
    with Process([*_wrk_through(proxy, work), "--threads", "1", "--connections",
                  str(work.connections), "--duration", "1h", "--timeout", "10s", "--script",
                  Path(__file__).with_name("wrk.lua"), *work.fields, "--", _target(proxy, work),
                  str(work.hosts), *upload]) as generator:
        steady = _steady(lab, proxy, work, generator, first)
        summary = json.loads(generator.interrupt().splitlines()[-1])
    cpu = proxy.cpu_seconds() - cpu

    answered, received = summary["requests"], summary["bytes"]
    if proxy.CLOSES_UNANNOUNCED:
        # wrk finds that out by failing to read or write, once for each response.
        broken = summary["errors"].pop("read") + summary["errors"].pop("write")
        expect(broken <= answered, f"{broken} broken connections for {answered} responses")
    errors = {kind: count for kind, count in summary["errors"].items() if count}
    expect(not errors, f"errors in {answered} requests: {errors}")
    _expect_forwarded(answered, first)
    size = 0 if work.upload else work.size
    expect(answered * size <= received <= (answered + work.connections) * (size + LARGEST_HEAD),
           f"{received} bytes in {answered} responses of {size}")
    if work.upload:
        expect(origins.UPLOADED.read_bytes() == origins.body(work.size), "an upload was altered")
    return WrkRun(steady.cpu_us, steady.per_second, cpu / received,
                  summary["median"], summary["p99"])


def _curl(proxy: Proxy, work: Work, count: int) -> Command:
    version = [] if work.multiplexed else ["--http1.1", "--parallel-immediate"]
    return ["stdbuf", "-oL", "curl", "--disable", "--no-progress-meter", *version,
            "--proxy", proxy.url, "--proxytunnel", "--cacert", proxy.trusted_ca(),
            "--no-sessionid", "--parallel", "--parallel-max", str(work.connections),
            "--output", "/dev/null", *work.fields,
            "--write-out", r"%{exitcode} %{response_code} %{size_download} %{remote_port}\n",
            f"{work.url}?[1-{count}]"]


def _expect_transfers(lines: Sequence[str], proxy: Proxy, work: Work, first: int) -> None:
    wrong = [line for line in lines if line != f"0 200 {work.size} {proxy.port}"]
    expect(not wrong, f"{len(wrong)} of {len(lines)} transfers failed: {wrong[:1]}")
    _expect_forwarded(len(lines), first)


def tunnelled(lab: Lab, proxy: Proxy, work: Work) -> Steady:
    """Requests inside CONNECT tunnels, from curl."""
    command = _curl(proxy, work, 10**9)
    first = origins.requests_served()
    with Process(command) as generator:
        steady = _steady(lab, proxy, work, generator, first)
        _expect_transfers(generator.interrupt().splitlines(), proxy, work, first)
    return steady


def tunnelled_cpu_seconds(lab: Lab, proxy: Proxy, work: Work, count: int) -> float:
    """The whole cost of a fixed number of requests inside tunnels."""
    command = _curl(proxy, work, count)
    with lab.attached(proxy):
        first, cpu = origins.requests_served(), proxy.cpu_seconds()
        lines = output_of(command).splitlines()
        cpu = proxy.cpu_seconds() - cpu
    expect(len(lines) == count, f"{len(lines)} transfers of {count}")
    _expect_transfers(lines, proxy, work, first)
    return cpu

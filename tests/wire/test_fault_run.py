"""
Calls, HTTP/2 streams, tunnels and websockets on several workers, with either side resetting,
closing or stalling at every stage. --fault-calls and --fault-seed choose the run.
"""

import collections
import contextlib
import os
import ssl
from pathlib import Path

import h2.exceptions
import pytest

from fault_plan import KINDS, STAGES, UPGRADE, Plan, Sabotaged
from harness import SANITIZER, Meter, Wire, in_background, response, wait_until
from harness.http2 import Http2Client

CLIENTS = 32
WORKERS = 3
PER_HOST = 3
IN_ALL = 8
ROWS = {"https": 1, "inspected": 2, "http2": 2}  # of the origins; all other kinds share row 0


class Origin:
    """Plays the origin's part of each plan, and measures the calls that it can be sure of."""

    def __init__(self, in_all):
        self.meters = Meter(), in_all

    def __call__(self, wire):
        wire.socket.settimeout(None)
        while True:
            head = wire.read_head()
            if head.get("Upgrade"):
                wire.send(response(101, UPGRADE, None))
                continue
            plan = Plan(*head.target[1:].split("-"))
            with contextlib.ExitStack() as counted:
                # An origin learns too late that a client has left, and turns are only estimated.
                for meter in () if plan.is_opaque or plan.breaker == "client" else self.meters:
                    counted.enter_context(meter)
                plan.before_reading("origin", "request", STAGES[:3], wire, counted.close)
                assert wire.read_body(head).body == plan.body("client"), plan
                plan.before_reading("origin", "request", STAGES[3:], wire, counted.close)
                plan.send("origin", "response", wire, plan.response(), counted.close)


class Client:
    """Makes one call after another, on one connection for as long as that lasts."""

    def __init__(self, proxy, origins, trust):
        self.proxy, self.origins, self.trust = proxy, origins, trust
        self.wire = None
        self.endings = collections.Counter()

    def run(self, plans):
        for plan in plans:
            self.wire = self.wire or Wire.to(self.proxy.address)
            try:
                ending = self.call(plan, self.origins[ROWS.get(plan.kind, 0)][plan.origin])
            except Sabotaged:
                ending = "left"
            except ConnectionError:
                ending = "failed"
            except TimeoutError:
                raise AssertionError(f"no progress in {plan}")
            assert ending == {None: "completed", "client": "left", "origin": "failed"}[
                plan.breaker], plan
            self.endings[plan.kind, ending] += 1
            if plan.breaker or plan.is_stream:
                self.hang_up()
        self.hang_up()
        return self.endings

    def hang_up(self):
        if self.wire:
            self.wire.close()
        self.wire = None

    def call(self, plan, origin):
        wire = self.wire
        if plan.is_stream:
            wire.send(plan.opening(origin))
            plan.before_reading("client", "opening", STAGES[:3], wire)
            assert wire.read_head().status == (101 if plan.kind == "websocket" else 200), plan
            plan.before_reading("client", "opening", STAGES[3:], wire)
        if plan.kind in self.trust:
            wire.start_tls(self.trust[plan.kind], origin.name)
        if plan.kind == "http2":
            return call_over_http2(plan, Http2Client(wire, origin.authority, plan.fraction < 0.5))
        plan.send("client", "request", wire, plan.request(origin))

        plan.before_reading("client", "response", STAGES[:2], wire)
        head = wire.read_head()
        if head.status == 502:
            return "failed"
        assert head.get("X-Call") == plan.name, (plan, head)
        plan.before_reading("client", "response", STAGES[2:4], wire)
        try:
            assert wire.read_body(head).body == plan.body("origin"), plan
        except ConnectionError:
            assert plan.in_chunks or plan.body("origin").startswith(wire.unread), plan
            raise
        plan.before_reading("client", "response", STAGES[4:], wire)
        return "completed"


class StreamEnd:
    """To a plan, a close is the reset of one stream, after which the connection must still work."""

    def __init__(self, stream):
        self.stream, self.reset = stream, stream.client.wire.reset

    def close(self):
        with contextlib.suppress(h2.exceptions.StreamClosedError):
            self.stream.cancel()
        self.stream.client.sync()


def call_over_http2(plan, client):
    body = plan.body("client")
    cut = int(len(body) * plan.fraction)
    stream = client.open(plan.method, f"/{plan.name}",
                         {} if plan.in_chunks else {"content-length": len(body)})
    end = StreamEnd(stream)
    plan.before_reading("client", "request", STAGES[:3], end)
    stream.send(body[:cut])
    plan.before_reading("client", "request", STAGES[3:], end)
    stream.send(body[cut:], end=True)

    plan.before_reading("client", "response", STAGES[:2], end)
    if stream.read_head().status == 502:
        return "failed"
    assert stream.head.get("X-Call") == plan.name, plan
    plan.before_reading("client", "response", STAGES[2:4], end)
    assert stream.read_response().body == plan.body("origin"), plan
    plan.before_reading("client", "response", STAGES[4:], end)
    return "completed"


def start_workers(proxy):
    crowd = [Wire.to(proxy.address) for _ in range(256 * WORKERS)]
    proxy.wait_status(workers=WORKERS)
    for wire in crowd:
        wire.close()
    proxy.wait_status(clients=1)


def open_files(proxy, origins):
    """Counts them by kind: "pooled" for connections to these origins, else "socket", "pipe"..."""
    ports = {f"{origin.port:04X}" for row in origins for origin in row}
    table = [line.split() for line in Path(f"/proc/{proxy.pid}/net/tcp").read_text().splitlines()]
    pooled = {f"socket:[{row[9]}]" for row in table if row[2][-4:] in ports}
    kinds = collections.Counter()
    for descriptor in Path(f"/proc/{proxy.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            name = os.readlink(descriptor)
            kinds["pooled" if name in pooled else name.split(":")[0]] += 1
    return kinds


@pytest.mark.timeout(1800)
def test_faults_on_either_side_harm_only_their_own_call(headgate, raw_origin, ca, pytestconfig):
    calls, seed = pytestconfig.getoption("fault_calls"), pytestconfig.getoption("fault_seed")
    in_all, secure = Meter(), ca.server_context()
    scripts = [[Origin(in_all) for _ in range(3)] for _ in range(3)]
    origins = [[raw_origin(script, tls=tls) for script in row]
               for row, tls in zip(scripts, [None, secure, secure])]
    inspected = [origin.authority for origin in origins[ROWS["inspected"]]]
    proxy = headgate(workers=WORKERS, max_requests=IN_ALL, max_requests_per_host=PER_HOST,
                     upstream={"ca_file": ca.file}, hosts=[{"match": inspected, "inspect": True}])
    trust = {kind: ssl.create_default_context(cadata=proxy.command("ca").stdout)
             for kind in ("inspected", "http2")}
    trust["http2"].set_alpn_protocols(["h2"])
    start_workers(proxy)
    # Until it ends, a worker keeps its pool and a second daemon of libmicrohttpd.
    kept = open_files(proxy, origins) + collections.Counter(
        pooled=WORKERS * PER_HOST * sum(map(len, origins)), anon_inode=WORKERS * 2)

    def run(numbers):
        clients = [in_background(Client(proxy, origins, trust).run,
                                 (Plan(seed, number) for number in numbers[first::CLIENTS]))
                   for first in range(CLIENTS)]
        endings = sum((client.result() for client in clients), collections.Counter())
        proxy.wait_status(running=0, queued=0, tunnels=0, clients=1)
        return endings

    endings = run(range(calls // 3))
    warm = proxy.memory()
    endings += run(range(calls // 3, calls))
    print(sorted(endings.items()), f"resident: {warm} then {proxy.memory()}")
    assert (len(endings), endings.total()) == (3 * len(set(KINDS)), calls)
    assert max(script.meters[0].peak for row in scripts for script in row) == PER_HOST
    assert in_all.peak <= IN_ALL
    assert SANITIZER or proxy.memory() - warm < 8 << 20  # under one, a leak is reported at exit
    wait_until(lambda: open_files(proxy, origins) <= kept,
               lambda: f"{open_files(proxy, origins) - kept} to be closed")

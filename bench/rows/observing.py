"""What it costs to count, log and look at the calls, and to start `headgate run`."""

import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection
from statistics import median
from tempfile import TemporaryFile

from .. import client, load, origins
from ..lab import Lab
from ..markdown import number, verdict
from ..process import Command, expect, wait_until
from ..proxy import Headgate, Settings, output_of
from ..results import Table
from ..row import Study
from ..sandbox import new_directory

HOSTS = 10_000
REPEATS = 9
COLUMNS = ["Work", "Measured", "Goal"]


def _row(work: str, value: float, most: float, unit: str) -> list[str]:
    return [work, f"{number(value)} {unit}", verdict(f"{most:g} {unit}", value <= most)]


def _milliseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def recording(lab: Lab) -> Table:
    log = new_directory("log") / "access.log"
    with lab.headgate() as plain, lab.headgate(Settings(extra=f'access_log = "{log}";')) as logging:
        cost = lab.medians({
            "request": lambda: load.wrk(lab, plain).cpu_us,
            "logged": lambda: load.wrk(lab, logging).cpu_us,
            "counters": lambda: float(output_of([lab.binary.parent / "bench/count_calls"]))})
        expect(logging.status()["access_log_dropped"] == 0, "the access log dropped lines")
        expect(log.stat().st_size > 0, "the access log is empty")
    log.unlink()
    return Table(
        "Counters and the access log",
        f"As a share of the {number(cost['request'])} µs of CPU that a 1 KiB request takes. The "
        "counters cannot be turned off, so they are timed in a loop of their own, with warm "
        "caches; the log is the difference between two daemons, its writing to a file included.",
        COLUMNS,
        [_row("Counters", 100 * cost["counters"] / cost["request"], 2, "%"),
         _row("Access log", 100 * (cost["logged"] / cost["request"] - 1), 10, "%")])


def _fetch(connection: HTTPConnection) -> None:
    connection.request("GET", origins.HTTP + origins.file(origins.KIB))
    client.expect_answer(connection, origins.body(origins.KIB))


def _slowest_request_during(proxy: Headgate, command: Command) -> float:
    with client.connect(proxy) as connection, TemporaryFile() as output:
        _fetch(connection)
        # The command shares a core with this client, and must not be what delays it.
        with subprocess.Popen(["chrt", "--idle", "0", *command], stdout=output) as running:
            delays = [0.0]
            while running.poll() is None:
                delays.append(_milliseconds(partial(_fetch, connection)))
                time.sleep(0.0005)
    expect(running.returncode == 0, f"{command} failed")
    return max(delays)


def long_line(lab: Lab) -> Table:
    rule = f'hosts = ({{ match = "*.{origins.DOMAIN}"; group = "held"; }});'
    rows = []
    with lab.headgate(Settings(extra=rule)) as proxy, ExitStack() as waiters:
        proxy.command("pause", origins.NAME)
        for host in range(HOSTS):
            waiters.enter_context(client.connect(proxy)).request(
                "GET", f"http://host{host}.{origins.DOMAIN}/")
        wait_until(lambda: proxy.status()["queued"] == HOSTS, "every call to wait")

        for arguments in (["status"], ["status", "--json"], ["status", "--calls"]):
            expect(proxy.command(*arguments).count(origins.DOMAIN) >= HOSTS, "hosts are missing")
            answer = median(_milliseconds(partial(proxy.command, *arguments))
                            for _ in range(REPEATS))
            command = [proxy.binary, *arguments, "-c", proxy.configuration]
            stall = median(_slowest_request_during(proxy, command) for _ in range(REPEATS))
            name = f"`{' '.join(arguments)}`"
            rows += [_row(f"{name} answers in", answer, 100, "ms"),
                     _row(f"Slowest request during {name}", stall, 5, "ms")]
        noise = median(_slowest_request_during(proxy, ["sleep", "0.05"]) for _ in range(REPEATS))
        rows.append(["Slowest request in 50 ms without `status`", f"{number(noise)} ms", ""])
    return Table(
        "Status of a long line",
        f"{HOSTS:,} hosts have one waiting call each. The time is the whole command's. Meanwhile "
        "one client asks another host again and again; the daemon's threads share one core. "
        f"Medians of {REPEATS}.", COLUMNS, rows)


def run_start(lab: Lab) -> Table:
    empty = new_directory("run") / "headgate.conf"
    empty.touch()
    command = [lab.binary, "run", "-c", empty, "--", "true"]
    whole = median(_milliseconds(partial(output_of, command)) for _ in range(REPEATS))
    return Table("Starting `run`", f"From start to exit; the median of {REPEATS}.", COLUMNS,
                 [_row("`headgate run -- true`", whole, 50, "ms")])


ROWS = (
    Study("recording", recording),
    Study("long-line", long_line),
    Study("run-start", run_start),
)

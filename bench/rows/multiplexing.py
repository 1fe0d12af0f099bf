"""HTTP/2 inside inspected tunnels, and what automatic inspection adds to a first request."""

import os
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .. import load, origins
from ..lab import Lab
from ..load import Work
from ..markdown import number
from ..origins import GIB, MIB
from ..process import expect
from ..proxy import Proxy, Settings, output_of
from ..results import CPU, Figure, Table
from ..row import Comparison, Study
from ..sandbox import LOAD_CPU, PROXY_CPU, new_directory

INSPECTING = Settings(inspect=True)
GOAL = {"squid": 2.0}
SYSTEM_ROOTS = Path("/etc/ssl/certs/ca-certificates.crt")


def small(lab: Lab, proxy: Proxy) -> Sequence[float]:
    return [load.tunnelled(lab, proxy, Work(origin=origins.HTTPS, multiplexed=True)).cpu_us]


def bulk(lab: Lab, proxy: Proxy) -> Sequence[float]:
    work, count = Work(16 * MIB, connections=4, origin=origins.HTTPS, multiplexed=True), 48
    return [load.tunnelled_cpu_seconds(lab, proxy, work, count) * GIB / (count * work.size)]


def streams(lab: Lab) -> Table:
    count = 10_000

    def cpu_us(proxy: Proxy, width: int) -> float:
        cpu = proxy.cpu_seconds()
        output = output_of(load.in_tunnels(proxy, "h2load", f"-n{count}", f"-m{width}",
                                           Work(origin=origins.HTTPS).url))
        expect(f"{count} succeeded" in output and "protocol: h2" in output, output)
        return (proxy.cpu_seconds() - cpu) / count * 1e6

    with lab.headgate(Settings(inspect=True, limit=5)) as proxy:
        costs = lab.medians({width: partial(cpu_us, proxy, width) for width in (1, 100, 1000)})
    return Table("Streams on one HTTP/2 connection",
                 f"{count:,} requests of 1 KiB from h2load, behind a limit of 5.",
                 ["Streams at once", "CPU per request, µs"],
                 [[f"{width:,}", number(cost)] for width, cost in costs.items()])


def first_request(lab: Lab) -> Table:
    home = new_directory("client")
    (home / "roots.pem").write_text(SYSTEM_ROOTS.read_text() + origins.CA_CERTIFICATE.read_text())
    variables = {"PATH": os.environ["PATH"], "HOME": str(home),
                 "SSL_CERT_FILE": str(home / "roots.pem")}

    def milliseconds(version: str, *flags: str) -> float:
        done = subprocess.run(
            ["taskset", "-c", f"{LOAD_CPU},{PROXY_CPU}", lab.binary, "run", "-c", "/dev/null",
             *flags, "--", "curl", "-qsSf", "-o", "/dev/null", "-w",
             "%{http_version} %{time_total}", Work(origin=origins.HTTPS).url],
            env=variables, capture_output=True, text=True)
        expect(done.stdout.startswith(f"{version} "), f"curl got {done.stdout}: {done.stderr}")
        return float(done.stdout.split()[1]) * 1e3

    times = lab.medians({"Opaque": partial(milliseconds, "1.1", "--no-inspect"),
                         "Inspected automatically": partial(milliseconds, "2")})
    return Table("The first request under `run`",
                 "curl's own time for 1 KiB, most of which goes into reading the system's roots.",
                 ["The tunnel", "ms"], [[name, number(time)] for name, time in times.items()])


ROWS = (
    Comparison("http2", [Figure("Inspected 1 KiB, `curl --parallel`", CPU, GOAL)], small,
               list(GOAL), INSPECTING),
    Comparison("http2-bulk", [Figure("Inspected, bulk, `curl --parallel`", "s CPU per GiB", GOAL)],
               bulk, list(GOAL), INSPECTING),
    Study("streams", streams),
    Study("first-request", first_request),
)

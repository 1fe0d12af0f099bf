"""The dispatcher's own cost, and how closely rates and adaptive limits fit a server's."""

import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import client
from ..lab import Lab
from ..markdown import number, verdict
from ..process import Process, expect
from ..proxy import Proxy, Settings, output_of
from ..results import Table
from ..row import Study
from ..sandbox import LOOPBACK, new_directory, new_port

HIDDEN_LIMIT = 6
ANSWER_SECONDS = 0.05

NGINX = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    log_format brief '$msec $status';
    access_log access.log brief;
    client_body_temp_path .; fastcgi_temp_path .; proxy_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    keepalive_requests 1000000;
    limit_req_zone $server_port zone=slow:32k rate=50r/s;
    limit_req_zone $server_port zone=fast:32k rate=2000r/s;
    limit_conn_zone $server_port zone=slots:32k;
    limit_req_status 429;
    limit_conn_status 429;
    server {{
        listen {address};
        location = /50 {{ limit_req zone=slow burst=1 nodelay; echo ok; }}
        location = /2000 {{ limit_req zone=fast burst=40 nodelay; echo ok; }}
        location = /slots {{ limit_conn slots {limit}; echo_sleep {delay}; echo ok; }}
    }}
}}
"""


def dispatcher(lab: Lab) -> Table:
    def cost(queued: int, hosts: int) -> float:
        return float(output_of([lab.binary.parent / "bench/dispatcher", str(queued), str(hosts)]))

    costs = lab.medians({case: partial(cost, *case)
                         for case in [(100, 1), (10**6, 1), (10**6, 100), (10**6, 10000)]})
    return Table(
        "The dispatcher alone",
        "One call's submission, promotion, answer and finish, with the default limits and without "
        "the lock. Each call goes to a host chosen at random.",
        ["Queued", "Hosts", "ns per call (under 1,000)"],
        [[f"{queued:,}", f"{hosts:,}", verdict(number(nanos), nanos < 1000)]
         for (queued, hosts), nanos in costs.items()])


@dataclass(frozen=True)
class Served:
    """What nginx logged."""

    accepted: list[int]  # times in milliseconds, in order
    refused: int

    @property
    def per_second(self) -> float:
        return 1000 * (len(self.accepted) - 1) / (self.accepted[-1] - self.accepted[0])

    @property
    def busiest_second(self) -> int:
        return max(bisect_left(self.accepted, start + 1000) - index
                   for index, start in enumerate(self.accepted))


def _ask_until(proxy: Proxy, url: str, deadline: float) -> None:
    with client.connect(proxy) as connection:
        while time.monotonic() < deadline:
            connection.request("GET", url)
            connection.getresponse().read()


def _three_clients(proxy: Proxy, url: str, seconds: float) -> None:
    with ExitStack() as stack:
        programs = [
            stack.enter_context(Process([
                "wrk", "--threads", "1", "--connections", "24", "--duration", "1h", "--script",
                Path(__file__).parent.with_name("wrk.lua"), proxy.url, "--", url, "1"])),
            stack.enter_context(Process([
                "curl", "--disable", "--silent", "--proxy", proxy.url, "--parallel",
                "--parallel-immediate", "--parallel-max", "12", "--output", "/dev/null",
                f"{url}?[1-1000000]"]))]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(partial(_ask_until, proxy, url), [time.monotonic() + seconds] * 4))
        for program in programs:
            program.expect_running()


def _serve(lab: Lab, path: str, rule: str, seconds: float) -> Served:
    home, port = new_directory("limits"), new_port()
    (home / "nginx.conf").write_text(
        NGINX.format(address=f"{LOOPBACK}:{port}", limit=HIDDEN_LIMIT, delay=ANSWER_SECONDS))
    with (Process(["nginx", "-p", home, "-c", "nginx.conf", "-e", "/dev/null"]) as nginx,
          lab.headgate(Settings(limit=32, extra=f'hosts = ({{ match = "*"; {rule} }});')) as proxy):
        nginx.wait_for_port(port)
        _three_clients(proxy, f"http://{LOOPBACK}:{port}{path}", seconds)
    lines = [line.split() for line in (home / "access.log").read_text().splitlines()]
    accepted = sorted(int(at.replace(".", "")) for at, status in lines if status == "200")
    expect(len(accepted) > 1, "nginx served nothing")
    return Served(accepted, sum(status == "429" for _, status in lines))


def _at_least(share: float, goal: float) -> str:
    return verdict(f"{share:.1%} (at least {goal:.0%})", share >= goal)


def _rate_row(lab: Lab, rate: int, most: int) -> list[str]:
    served = _serve(lab, f"/{rate}", f'rate = "{rate}/s";', 3)
    return [f"{rate:,} a second", f'`rate = "{rate}/s"`', _at_least(served.per_second / rate, 0.97),
            verdict(f"{served.refused} (none)", not served.refused),
            verdict(f"{served.busiest_second:,} (at most {most:,})", served.busiest_second <= most)]


def _adaptive_row(lab: Lab) -> list[str]:
    served = _serve(lab, "/slots", "adaptive = true;", 6)
    refused = served.refused / (served.refused + len(served.accepted))
    return [f"{HIDDEN_LIMIT} at once, 50 ms each", "`adaptive`, under a limit of 32",
            _at_least(served.per_second * ANSWER_SECONDS / HIDDEN_LIMIT, 0.85),
            verdict(f"{refused:.1%} (at most 3%)", refused <= 0.03), ""]


def limits(lab: Lab) -> Table:
    return Table(
        "Fitting a server's limits",
        "wrk, curl and Python ask at once, over 40 connections, and the figures come from nginx's "
        "log. Its `limit_req` has a burst of 1 at 50 a second, and of 40 at 2,000. The adaptive "
        "run lasts 6 s, its search included, and the others 3 s.",
        ["nginx allows", "headgate has", "Used", "Refusals", "Most in one second"],
        [_rate_row(lab, 50, 51), _rate_row(lab, 2000, 2060), _adaptive_row(lab)])


ROWS = (Study("dispatcher", dispatcher), Study("limits", limits))

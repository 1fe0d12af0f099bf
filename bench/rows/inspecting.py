"""How exactly `run --inspect` holds unmodified clients to a limit, and at what cost in time."""

import re
import ssl
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from os import environ

from tests.harness import HttpOrigin, ordinary
from tests.harness.message import Message

from .. import origins
from ..lab import Lab
from ..markdown import verdict
from ..process import expect
from ..results import Table
from ..row import Study
from ..sandbox import new_directory

LIMIT = 5
COUNT = 60
DURATION = 0.4
MOST_SLOWDOWN = 1.05
STAGGER = 3


def trial(lab: Lab, client: str) -> list[str]:
    moments = []

    def respond(request: Message) -> Iterator[bytes]:
        moments.append(time.monotonic())
        head, body = ordinary.answer(request)
        time.sleep(DURATION / 2)
        yield head + body[:2]
        time.sleep(DURATION / 2)
        yield body[2:]
        moments.append(time.monotonic())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(origins.CERTIFICATE, origins.KEY)
    home = new_directory("client")
    variables = {"PATH": environ["PATH"], "HOME": str(home), **ordinary.VARIABLES,
                 "SSL_CERT_FILE": str(origins.CA_CERTIFICATE),
                 "REQUESTS_CA_BUNDLE": str(origins.CA_CERTIFICATE)}
    names = [f"name{number:02}" for number in range(COUNT)]
    with closing(HttpOrigin(respond, name=origins.NAME, tls=tls)) as origin:
        done = subprocess.run(
            [lab.binary, "run", "-c", "/dev/null", "--inspect", "--",
             *ordinary.command(client, origin.url(""), names, home)], capture_output=True,
            text=True, env=variables)
    expect(done.returncode == 0 and set(re.findall(r"name\d+", done.stdout)) == set(names),
           f"{client} failed: {done.stderr}")
    slowdown = (max(moments) - min(moments)) / (COUNT * DURATION / LIMIT)
    return [client, verdict(str(origin.peak), origin.peak == LIMIT),
            verdict(f"{slowdown:.3f}×", slowdown <= MOST_SLOWDOWN)]


def clients(lab: Lab) -> Table:
    with ThreadPoolExecutor(len(ordinary.CLIENTS)) as threads:
        trials = []
        for client in ordinary.CLIENTS:
            trials.append(threads.submit(trial, lab, client))
            time.sleep(STAGGER)
    return Table(
        "Clients under `run --inspect`",
        f"Each client fetches {COUNT} answers, {ordinary.WIDTH} or more at a time, knowing of the "
        f"proxy and the CA only from its environment. An answer takes {DURATION * 1000:g} ms, half "
        "of it as a pause in the body. The time is from the origin's first request to its last "
        "answer. The origin's CA stands in for the system's roots, which curl and requests would "
        "spend their first second parsing, once for each connection. One run each; the runs "
        "overlap.",
        ["Client", f"The origin's peak (goal: {LIMIT})",
         f"Time over the ideal (goal: {MOST_SLOWDOWN}×)"], [each.result() for each in trials])


ROWS = (Study("inspect-clients", clients),)

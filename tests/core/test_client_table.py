"""
The table of clients in the manual is what these tests find. A row that differs is shown as it
should be.
"""

import collections
import json
import time

import pytest

from harness import ROOT, ordinary, wait_until
from harness.ordinary.http2 import Http2Front
from harness.ordinary.users import User
from harness.proxy import private_environment

MANUAL = ROOT / "docs/clients.md"
Facts = collections.namedtuple("Facts", "condition patience remedy", defaults=("", None, ""))
OLD_NODE = "; before 22.21 only under `run`"
FACTS = {
    "curl": Facts(),
    "Go": Facts(", but never for loopback"),
    "Deno": Facts(),
    "cargo": Facts("", 30, "`CARGO_HTTP_TIMEOUT=600`"),
    "uv": Facts("", 30, "`UV_HTTP_TIMEOUT=600`"),
    "httpx": Facts("", 5, "`Client(timeout=600)`"),
    "pip": Facts("", 15, "`PIP_TIMEOUT=600`"),
    "apt": Facts("", 30, "`-o Acquire::http::Timeout=600`"),
    "micromamba": Facts("", 60, "`MAMBA_NO_LOW_SPEED_LIMIT=1`"),
    "aiohttp": Facts(", with `trust_env=True`", 300, "`ClientTimeout(total=600)`"),
    "npm": Facts("", 300, "`--fetch-timeout`"),
    "Node's fetch": Facts(OLD_NODE, 300, "undici's `headersTimeout`"),
    "Node": Facts(OLD_NODE),
    "wget": Facts("", 900, "`--read-timeout`"),
    "requests": Facts(),
    "git": Facts(),
    "Java": Facts(),
}


def test_every_client_has_its_facts():
    assert sorted(FACTS) == sorted(ordinary.EVERY_CLIENT)


@pytest.mark.parametrize("client", FACTS)
def test_the_clients_row(headgate, environment, new_home, network, http_origin, closing, ca,
                         client):
    base = closing(Http2Front(http_origin(ordinary.respond), "a.test", ca, new_home())).base
    roots = ordinary.variables_to_trust(ca.file, new_home())

    def calls(inspect):
        home = new_home()
        user = User("run", headgate, environment, home, inspect, roots, access_log=home / "log")
        user.run(*ordinary.command(client, base, ["name00"], home),
                 status=None if client == "Java" and not inspect else 0)
        return [json.loads(line) for line in (home / "log").read_text().splitlines()]

    facts = FACTS[client]
    seen = calls(inspect=False)
    follows = "Yes" + facts.condition if seen else "Only if inspection is asked for"
    seen = seen or calls(inspect=True)
    assert seen
    limit = "Exact" if all(call["path"] for call in seen) else "Estimated"
    patience = f"{facts.patience} s" if facts.patience else "No limit"
    row = f"| {client} | {follows} | {limit} | {patience} | {facts.remedy} |".replace("|  |", "| |")
    assert row in MANUAL.read_text().splitlines()


@pytest.mark.slow
def test_the_time_outs_of_up_to_a_minute(headgate, new_home, network, raw_origin, ca, closing):
    """All at once, and again with each remedy that is a variable."""
    began, waited = {}, {}

    def start(client, remedy=""):
        def stay_silent(wire):
            wire.socket.settimeout(None)
            wire.read_head()
            since = began.setdefault((client, remedy), time.monotonic())
            try:
                wire.socket.recv(1)
            finally:
                waited.setdefault((client, remedy), time.monotonic() - since)

        origin = raw_origin(stay_silent, name="a.test", tls=ca.server_context("a.test"))
        user = User("run", headgate, private_environment(home := new_home()), home, True,
                    dict([remedy.split("=")] if remedy else []), upstream={"ca_file": ca.file})
        closing(user.start(*ordinary.command(client, origin.url(""), ["name00"], user.directory)))
        wait_until(lambda: (client, remedy) in began, f"{client}'s request")

    for client, facts in FACTS.items():
        start(client)
        if facts.remedy.partition("=")[0].isupper():
            start(client, facts.remedy.strip("`"))
    time.sleep(65)
    assert waited == {(client, ""): pytest.approx(facts.patience, abs=4)
                      for client, facts in FACTS.items() if (facts.patience or 1000) <= 60}

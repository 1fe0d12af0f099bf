"""With no flag or setting, programs that multiplex keep to the limits at an HTTP/2 origin."""

import json
import os
import re
import threading
import time
import urllib.request

import pytest

from harness import BINARY, ROOT, in_background, ordinary, wait_until
from harness.ordinary.http2 import Http2Front
from harness.ordinary.users import WAYS, User

MULTIPLEXING = ["curl", "Go", "cargo", "uv", "Deno"]
NAMES = ordinary.names(20)


@pytest.fixture
def machine(ca):
    """On which the origins' CA is among the roots of every program."""
    return {"SSL_CERT_FILE": str(ca.file), "DENO_CERT": str(ca.file)}


@pytest.fixture(params=WAYS)
def new_user(request, headgate, environment, new_home, machine):
    return lambda **settings: User(request.param, headgate, environment, new_home(),
                                   variables=machine, **settings)


@pytest.fixture
def site(http_origin, closing, network, ca, new_home):
    def start(respond):
        origin = http_origin(respond)
        return origin, closing(Http2Front(origin, "a.test", ca, new_home())).base

    return start


def pausing_until(go_on):
    def respond(seen):
        head, body = ordinary.answer(seen)
        yield head + body[:2]
        if "config.json" not in seen.target:  # which cargo wants before all else
            go_on.wait()
        yield body[2:]

    return respond


def start(user, client, base):
    return in_background(user.run, "sh", "-c", 'echo "$http_proxy" > url; exec "$@"', "sh",
                         *ordinary.command(client, base, NAMES, user.directory))


def waiting_calls(user):
    path = user.directory / "url"
    if not path.exists() or not (url := path.read_text().strip()):
        return 0
    with urllib.request.urlopen(f"{url}/status") as page:
        return json.load(page)["queued"]


def assert_all_answered(running):
    assert sorted(set(ordinary.NAME.findall(running.result().stdout))) == NAMES


@pytest.mark.parametrize("client", MULTIPLEXING)
def test_the_peak_is_exactly_five(new_user, site, client):
    go_on = threading.Event()
    origin, base = site(pausing_until(go_on))
    user = new_user()
    running = start(user, client, base)
    try:
        wait_until(lambda: running.done() or origin.peak > 5 or origin.peak == 5
                   and waiting_calls(user) == len(NAMES) - 5, "all but five calls to wait", 60)
    finally:
        go_on.set()
    assert_all_answered(running)
    assert origin.peak == 5


@pytest.mark.parametrize("client", MULTIPLEXING)
@pytest.mark.parametrize("new_user", ["run"], indirect=True)
def test_which_it_would_not_be_without_inspection(new_user, site, client):
    go_on = threading.Event()
    origin, base = site(pausing_until(go_on))
    running = start(new_user(hosts=[{"match": "*", "inspect": False}]), client, base)
    try:
        wait_until(lambda: origin.peak > 5, "the limit to be passed")
    finally:
        go_on.set()
    assert_all_answered(running)


@pytest.mark.parametrize("client", MULTIPLEXING)
def test_a_rate_is_kept(new_user, site, client):
    arrivals = []
    origin, base = site(lambda seen: arrivals.append(time.monotonic()) or ordinary.respond(seen))
    user = new_user(hosts=[{"match": "*", "rate": "20/s"}])
    running = start(user, client, base)
    began = time.monotonic()
    assert_all_answered(running)
    # A busy machine can delay any request, but bring none forward.
    assert all(arrival > began + (number - 1) / 20 for number, arrival in enumerate(arrivals))


def test_the_readmes_first_example(headgate, site, machine, new_home):
    example = next(block for block in re.findall(r"(?s)```sh\n(.*?)```",
                                                 (ROOT / "README.md").read_text())
                   if "curl --parallel" in block)
    go_on = threading.Event()
    origin, base = site(pausing_until(go_on))
    user = User("env", headgate, {}, new_home(), variables=machine)
    (user.directory / "build").mkdir()
    (user.directory / "build/headgate").symlink_to(BINARY)
    script = re.sub(r"(?m)^.*status --watch.*", "wait $!", example).replace(
        "https://example.com", base)
    (user.directory / "contrib").symlink_to(ROOT / "contrib")
    user.environment["PATH"] = f"{user.directory}/build:{os.environ['PATH']}"
    running = in_background(user.run_directly, "bash", "-ec", script)
    try:
        user.daemon.wait_status(running=5, queued=45)
        wait_until(lambda: origin.peak >= 5, "five calls to arrive")
    finally:
        go_on.set()
    running.result()
    assert (origin.peak, len(origin.requests)) == (5, 50)

"""What is spent and what is paused outlast the daemon."""

import json
import os
import re
import signal
import stat

import pytest

from harness import request, response, wait_until
from harness.providers import GitHub

KEY = {"Authorization": "Bearer sesame"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "headgate/quotas"


@pytest.fixture
def start(headgate, tmp_path):
    return lambda rule=(), **settings: headgate(
        hosts=[{"match": "*", **dict(rule)}], env={"XDG_STATE_HOME": str(tmp_path)}, **settings)


def send(proxy, origin, fields=KEY):
    return proxy.connect().send(request("GET", origin.url(), {"Host": origin.authority, **fields}))


def refuse(status):
    return lambda: lambda _: response(status, {"Retry-After": "50"})


@pytest.mark.parametrize("end", ["stop", "crash", "idle"])
@pytest.mark.parametrize("rule, respond, held_by, mark", [
    ({"rate": "1/min"}, lambda: None, "rate", "rate"),
    ({"quota": "1/min", "group": "g"}, lambda: None, "quota", "quota"),
    ({"quota": "1/min", "per": "credential"}, lambda: None, "quota", "quota"),
    ({}, lambda: GitHub(1, 50), "announced_quota", "meters"),
    ({}, refuse(429), "back_off", "pause"),
    ({}, refuse(503), "back_off", "pause"),
], ids=["rate", "group", "credential", "announced", "429", "503"])
def test_a_restart_forgets_nothing(start, file, http_origin, end, rule, respond, held_by, mark):
    proxy, origin = start(rule), http_origin(respond())
    with send(proxy, origin) as client:
        client.read_response()
    if end == "idle":
        proxy.config_path.write_text(proxy.config_path.read_text() + "exit_on_idle = 0.1;")
        proxy.process.send_signal(signal.SIGHUP)
    if end == "crash":
        wait_until(lambda: file.exists() and mark in file.read_text(), "the state to be written")
    {"stop": proxy.stop, "crash": proxy.kill, "idle": proxy.wait_exit}[end]()
    assert json.loads(file.read_text().partition("\n")[0])["version"] == 1
    assert "sesame" not in file.read_text() and stat.S_IMODE(file.stat().st_mode) == 0o600

    proxy = start(rule)
    send(proxy, origin)
    assert 30 < proxy.wait_status(origin.authority, held_by=held_by, queued=1)["held_for"] < 61


def test_nothing_to_keep_makes_no_file(start, file, http_origin):
    proxy = start()
    send(proxy, http_origin()).read_response()
    proxy.stop()
    assert not file.exists()


def test_two_daemons_keep_a_file_each(start, file, http_origin):
    origins = [http_origin(), http_origin()]
    proxies = [start({"quota": "1/h"}) for _ in origins]
    for proxy, origin, name in zip(proxies, origins, ["quotas", "quotas.2"]):
        send(proxy, origin).read_response()
        wait_until(file.with_name(name).exists, name)
    for proxy in proxies:
        proxy.stop()
    for origin in origins:
        proxy = start({"quota": "1/h"})
        send(proxy, origin)
        proxy.wait_status(origin.authority, held_by="quota")


def test_damage_loses_only_its_own_lines(start, file, http_origin):
    proxy, origin = start({"quota": "1/h"}), http_origin()
    send(proxy, origin).read_response()
    proxy.stop()
    head, line = file.read_text().splitlines()
    odd = {"allowances": {"quota": [[-1, "x", 1], 5], "rate": 3, "pause": {"step": 1e99}}}
    file.write_text("\n".join([head, "\0garbage", json.dumps({"host": "a", "records": [odd, 1]}),
                               line, line[:40]]))
    proxy = start({"quota": "1/h"})
    send(proxy, origin)
    proxy.wait_status(origin.authority, held_by="quota")


@pytest.mark.parametrize("respond", [refuse(429), refuse(503), lambda: GitHub(1, 50)])
def test_no_stored_time_holds_calls_beyond_max_pause(start, file, http_origin, respond):
    proxy, origin = start(), http_origin(respond())
    send(proxy, origin).read_response()
    proxy.stop()
    file.write_text(re.sub(r'("(resume|tried|full)_at":)1', r"\g<1>3", file.read_text()))
    send(start(max_pause=0.2), origin).read_response()
    assert len(origin.requests) == 2


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_something_else_in_the_files_place_stops_no_call(start, file, http_origin, make):
    file.parent.mkdir()
    make(file)
    assert send(start({"quota": "1/h"}), http_origin()).read_response().status == 200


def test_a_later_versions_file_is_left_alone(start, file, http_origin):
    file.parent.mkdir()
    file.write_text('{"version":2}\n')
    proxy = start({"quota": "1/h"})
    send(proxy, http_origin()).read_response()
    proxy.stop()
    assert "needs a later headgate" in proxy.log and file.read_text() == '{"version":2}\n'

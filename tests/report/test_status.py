"""headgate status, and /status."""

import json
import subprocess

import pytest
from harness import BINARY, free_port, request
from observing import Load, get, line_up, statuses, succeeds, table
from terminal import Terminal


def test_the_table_agrees_with_the_origins(headgate, http_origin):
    proxy = headgate()
    busy, calm = http_origin(held=True), http_origin(held=True)
    line_up(proxy, calm, 2)
    line_up(proxy, busy, 14)
    busy.release(2)
    dead = f"127.0.0.1:{free_port()}"
    assert statuses([proxy.connect().send(request("GET", f"http://{dead}/", {"Host": dead}))]) \
        == [502]
    proxy.wait_status(finished=3, running=7)
    busy.wait_held(5)

    text = succeeds(proxy, "status")
    assert text.splitlines()[0] == "7/64 running, 7 queued, 3 done, 1 failed"
    rows = table(text)
    assert [row.pop("OLDEST") != "-" for row in rows] == [True, False, False]
    assert [list(row.values()) for row in rows] == [
        [busy.authority, "5/5", "7", "2", "0", "0", "exact", "host limit"],
        [calm.authority, "2/5", "0", "0", "0", "0", "exact", "-"],
        [dead, "0/5", "0", "1", "1", "0", "exact", "-"]]


@pytest.mark.parametrize("settings, name, words", [
    ({"max_requests": 1}, "global_limit", "global limit"),
    ({"hosts": [{"match": "*", "rate": "6/h"}]}, "rate", "rate 6/h, 9m"),
    ({"hosts": [{"match": "*", "group": "all", "max_requests": 1}]}, "host_limit",
     "host limit (group all)"),
])
def test_it_says_what_holds_a_host_back(headgate, http_origin, settings, name, words):
    proxy = headgate(**settings)
    line_up(proxy, http_origin(held=True), 2)
    assert proxy.status()["hosts"][0]["held_by"] == name
    assert table(succeeds(proxy, "status"))[0]["HELD BY"].startswith(words)


def test_a_count_of_turns_is_marked_as_an_estimate(headgate, http_origin):
    proxy = headgate()
    origin = http_origin(held=True)
    proxy.tunnel(origin.authority).send(request("GET", "/", {"Host": origin.authority}))
    origin.wait_held(1)
    proxy.wait_status(origin.authority, exact=False)
    assert table(succeeds(proxy, "status"))[0]["COUNT"] == "estimated"


def test_json_is_what_the_page_serves(headgate, http_origin):
    proxy = headgate()
    line_up(proxy, http_origin(held=True), 8)
    before, printed = proxy.status(), json.loads(succeeds(proxy, "status", "--json"))
    assert printed["hosts"][0]["oldest_wait"] >= before["hosts"][0]["oldest_wait"]
    for status in (before, printed):
        del status["clients"], status["hosts"][0]["oldest_wait"]
    assert printed == before
    assert (printed["running"], printed["queued"], printed["max_requests"]) == (5, 3, 64)


def test_single_calls_name_their_clients(headgate, http_origin):
    proxy = headgate(max_requests_per_host=1)
    origin = http_origin(held=True)
    wires = line_up(proxy, origin, 1) + line_up(proxy, origin, 1)
    expected = [(origin.authority, state, "GET", "%s:%d" % wire.socket.getsockname())
                for state, wire in zip(["running", "queued"], wires)]

    rows = table(succeeds(proxy, "status", "--calls"), "CLIENT")
    assert [(row["HOST"], row["STATE"], row["METHOD"], row["CLIENT"]) for row in rows] == expected
    calls = json.loads(succeeds(proxy, "status", "--calls", "--json"))["calls"]
    assert [(c["host"], c["state"], c["method"], c["client"]) for c in calls] == expected
    assert "calls" not in json.loads(proxy.page("/status?calls").body)


def test_a_tunnel_that_awaits_its_first_turn_is_not_listed_as_running(headgate, http_origin):
    proxy = headgate(max_requests_per_host=1)
    origin = http_origin(held=True)
    line_up(proxy, origin, 1)
    proxy.tunnel(origin.authority).send(request("GET", "/", {"Host": origin.authority}))
    proxy.wait_status(queued=1)
    calls = json.loads(succeeds(proxy, "status", "--calls", "--json"))["calls"]
    assert [call["kind"] for call in calls if call["state"] != "opening"] == ["request", "turn"]


def test_a_tunnel_that_cannot_be_opened_is_done_and_an_error(headgate):
    proxy = headgate()
    dead = f"127.0.0.1:{free_port()}"
    assert statuses([proxy.connect().send(request("CONNECT", dead, {"Host": dead}))]) == [502]
    proxy.wait_status(finished=1, errors=1)
    proxy.wait_status(dead, finished=1, errors=1)


def test_a_host_is_charged_with_the_calls_that_a_full_queue_refuses(headgate, http_origin):
    proxy = headgate(max_requests_per_host=1, max_queued=0)
    origin = http_origin(held=True)
    line_up(proxy, origin, 1)
    assert statuses([get(proxy, origin)]) == [503]
    proxy.wait_status(origin.authority, running=1, finished=1, errors=1)


def test_counts_add_up_under_load(headgate, http_origin, closing):
    proxy = headgate(max_requests_per_host=2)
    origin = http_origin()
    load = closing(Load(proxy, origin, 8))
    for _ in range(10):
        status = json.loads(succeeds(proxy, "status", "--json", "--calls"))
        assert status["running"] <= 2
        assert len(status["calls"]) == status["running"] + status["queued"] <= 8
        assert sum(host["queued"] for host in status["hosts"]) == status["queued"]
    assert set(load.finish()) == {200}
    proxy.wait_status(finished=len(origin.requests), errors=0)
    proxy.wait_status(origin.authority, finished=len(origin.requests))


def test_a_long_answer_arrives_whole(network, headgate):
    proxy = headgate()
    succeeds(proxy, "pause")
    names = [f"{'x' * 60}.{'y' * 60}.host{number}.test" for number in range(1500)]
    for name in names:
        proxy.connect().send(request("GET", f"http://{name}/", {"Host": name}))
    proxy.wait_status(queued=len(names))
    assert {row["HOST"] for row in table(succeeds(proxy, "status"))} == set(names)
    status = json.loads(succeeds(proxy, "status", "--json", "--calls"))
    assert {call["host"] for call in status["calls"]} == set(names)


def test_idle_hosts_do_not_flood_the_table(headgate, http_origin):
    proxy = headgate()
    assert statuses([get(proxy, http_origin()) for _ in range(13)]) == [200] * 13
    proxy.wait_idle()
    assert succeeds(proxy, "status").endswith("(and 3 more, all idle)\n")


def test_watch_redraws_in_place(headgate, http_origin, closing):
    proxy = headgate()
    origins = [http_origin(held=True) for _ in range(9)]
    terminal = closing(Terminal(proxy.env, rows=10, columns=50))
    terminal.headgate("status", "--watch")
    terminal.wait_for("0/64 running", row=0)
    for origin in origins:
        line_up(proxy, origin, 1)
    terminal.wait_for("9/64 running", row=0)
    terminal.wait_for("(4 more below)", row=8)


def test_watch_gives_scripts_a_document_a_line(headgate, http_origin):
    proxy = headgate()
    with subprocess.Popen([BINARY, "status", "--watch", "--json"], env=proxy.env,
                          stdout=subprocess.PIPE) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["running"] == 0
            line_up(proxy, http_origin(held=True), 1)
            assert any(json.loads(line)["running"] == 1 for line in watcher.stdout)
        finally:
            watcher.kill()

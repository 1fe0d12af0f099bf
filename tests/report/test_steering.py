"""pause, resume, limit, cancel, wait-idle and reload."""

import signal
import time

import pytest
from harness import PATIENCE, in_background, request, response, wait_until
from observing import Load, get, line_up, statuses, succeeds, table


def wait_idle_in_background(proxy):
    before = proxy.descriptors()
    waiter = in_background(proxy.command, "wait-idle")
    wait_until(lambda: proxy.descriptors() > before, "wait-idle to connect")
    return waiter


def test_a_pause_under_load_loses_nothing(headgate, http_origin, closing):
    proxy = headgate()
    origin = http_origin()
    load = closing(Load(proxy, origin, 12))
    for _ in range(3):
        assert succeeds(proxy, "pause") == "paused all hosts\n"
        proxy.wait_status(paused=True, running=0, queued=12)
        served = len(origin.requests)
        assert "All hosts are paused" in succeeds(proxy, "status")
        proxy.wait_status(finished=served)
        assert len(origin.requests) == served
        succeeds(proxy, "resume")
        wait_until(lambda: len(origin.requests) > served + 12, "the calls to go on")
    assert load.finish() == [200] * len(origin.requests)
    assert origin.peak <= 5


def test_a_paused_host_holds_no_other(network, headgate, http_origin):
    proxy = headgate()
    paused, other = http_origin(name="a.test"), http_origin(name="b.test")
    assert succeeds(proxy, "pause", "A.Test.:443").startswith("paused a.test ")
    wires = line_up(proxy, paused, 3)
    assert statuses([get(proxy, other)]) == [200]
    succeeds(proxy, "reload")
    assert table(succeeds(proxy, "status"))[0]["HELD BY"] == "paused"
    assert paused.connections == 0
    succeeds(proxy, "resume", "a.test")
    assert statuses(wires) == [200] * 3
    proxy.wait_log(r"user \d+: paused a\.test")


def test_the_answer_says_what_an_order_really_does(headgate):
    proxy = headgate(hosts=[{"match": "*.a.test", "group": "a"},
                            {"match": "free.test", "unlimited": True}])
    assert succeeds(proxy, "pause", "x.a.test") == "paused x.a.test and the rest of group a\n"
    succeeds(proxy, "pause")
    assert succeeds(proxy, "resume", "b.test").startswith("resumed b.test, but all hosts are pau")
    assert succeeds(proxy, "limit", 3).startswith("limited all hosts to 3 at once in total")
    for order in (["pause", "free.test"], ["limit", "free.test", 1]):
        result = proxy.command(*order)
        assert result.returncode == 1 and "a rule makes it unlimited" in result.stderr


@pytest.mark.parametrize("order, rest", [("pause", []), ("limit", [2]), ("cancel", [])])
def test_the_answer_points_out_a_host_that_may_be_mistyped(headgate, http_origin, order, rest):
    proxy = headgate()
    origin = http_origin()
    assert statuses([get(proxy, origin)]) == [200]
    assert "no call" not in succeeds(proxy, order, origin.authority, *rest)
    for _ in range(2):
        assert "no call has gone to that host" in succeeds(proxy, order, "typo.test", *rest)


def test_a_host_limit_holds_until_the_next_reload(headgate, http_origin):
    proxy = headgate()
    origin = http_origin(held=True)
    wires = line_up(proxy, origin, 20)
    succeeds(proxy, "limit", origin.authority, 8)
    origin.wait_held(8)
    succeeds(proxy, "limit", origin.authority, 2)
    origin.release(7)
    proxy.wait_status(origin.authority, limit=2, running=2, queued=11)
    origin.wait_held(2)
    assert succeeds(proxy, "reload") == "reloaded\n"
    origin.wait_held(5)
    origin.release_all()
    assert statuses(wires) == [200] * 20
    assert origin.peak == 8


def test_the_global_limit_under_load(headgate, http_origin, closing):
    proxy = headgate(max_requests=1)
    origin = http_origin(lambda _: time.sleep(0.002) or response())
    load = closing(Load(proxy, origin, 8))
    wait_until(lambda: len(origin.requests) > 20, "some requests")
    assert origin.peak == 1
    succeeds(proxy, "limit", 3)
    origin.hold()
    origin.wait_held(3)
    proxy.wait_status(max_requests=3, running=3, queued=5)
    origin.release_all()
    assert load.finish() == [200] * len(origin.requests)
    assert origin.peak == 3


def test_cancel_ends_one_hosts_calls_and_then_all(headgate, http_origin):
    proxy = headgate()
    first, second = http_origin(held=True), http_origin(held=True)
    doomed, spared = line_up(proxy, first, 40), line_up(proxy, second, 7)
    first.wait_held(5)
    succeeds(proxy, "cancel", first.authority)
    for wire in doomed:
        answer = wire.read_response()
        assert answer.status == 503 and answer.get("Retry-After") and answer.get("Proxy-Status")
    proxy.wait_status(running=5, queued=2, errors=40)
    assert len(first.requests) == 5

    succeeds(proxy, "cancel", "--all")
    assert statuses(spared) == [503] * 7
    second.release_all()
    assert statuses([get(proxy, second)]) == [200]


def test_cancel_resets_a_tunnel_in_mid_turn(headgate, http_origin):
    proxy = headgate()
    origin = http_origin(held=True)
    tunnel = proxy.tunnel(origin.authority).send(request("GET", "/", {"Host": origin.authority}))
    origin.wait_held(1)
    succeeds(proxy, "cancel", origin.authority)
    with pytest.raises(ConnectionResetError):
        tunnel.read_to_end()


def test_wait_idle_returns_after_the_last_call(headgate, http_origin):
    proxy = headgate()
    assert succeeds(proxy, "wait-idle") == ""
    origin = http_origin(held=True)
    line_up(proxy, origin, 12)
    origin.release(11)
    origin.wait_held(1)
    proxy.wait_status(running=1, finished=11)
    waiters = [in_background(proxy.command, "wait-idle") for _ in range(3)]
    with pytest.raises(TimeoutError):
        waiters[0].result(0.3)
    origin.release()
    assert [waiter.result(PATIENCE).returncode for waiter in waiters] == [0] * 3


@pytest.mark.parametrize("ending, status", [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_wait_idle_tells_a_drain_from_a_death(headgate, http_origin, ending, status):
    proxy = headgate()
    origin = http_origin(held=True)
    get(proxy, origin)
    origin.wait_held(1)
    waiter = wait_idle_in_background(proxy)
    succeeds(proxy, "status")  # by now the order before it has been read too
    proxy.process.send_signal(ending)
    origin.release()
    proxy.wait_exit(0 if ending == signal.SIGTERM else -ending)
    assert waiter.result(PATIENCE).returncode == status


def test_reload_reports_its_result_and_keeps_the_line(headgate, http_origin):
    proxy = headgate(max_requests_per_host=1)
    origin = http_origin(held=True)
    wires = line_up(proxy, origin, 6)

    proxy.configure(max_requests_per_hots=3)
    result = proxy.command("reload")
    assert result.returncode == 1
    assert f"{proxy.config_path}:2" in result.stderr and "max_requests_per_hots" in result.stderr
    proxy.wait_status(running=1, queued=5)

    proxy.configure(max_requests_per_host=3, workers=7)
    assert "restart" in succeeds(proxy, "reload", "-c", proxy.config_path)
    origin.wait_held(3)
    origin.release_all()
    assert statuses(wires) == [200] * 6


@pytest.mark.parametrize("words, cause", [
    (["limit"], "[HOST] N"),
    (["limit", "0"], "whole number from 1"),
    (["limit", "a.test"], "whole number from 1"),
    (["limit", "a.test", "2.5"], "whole number from 1"),
    (["limit", "4294967297"], "whole number from 1"),
    (["cancel"], "either HOST or --all"),
    (["cancel", "a.test", "--all"], "either HOST or --all"),
    (["pause", ""], "not a host"),
    (["pause", "https://a.test/"], "only the name"),
    (["pause", "*.a.test"], "patterns are for the settings"),
    (["pause", "localhost"], "add the port"),
    (["resume", "a\x1b[2J"], r"'a\x1b[2J' is not a host"),
])
def test_a_wrong_order_is_a_usage_error(headgate, words, cause):
    result = headgate().command(*words)
    assert result.returncode == 2 and cause in result.stderr

"""Rates, back-off, retries, groups and priorities, seen from the origin."""

import email.utils
import time

import pytest

from harness import Meter, response, wait_until


def rule(**settings):
    return [{"match": "*", **settings}]


def ask(route, origin, *args, listener=0, **options):
    return route.connect(origin, listener).request(*args, **options)


def statuses(clients):
    return [client.read_response().status for client in clients]


def refusing(times, fields=(), status=429):
    """A responder that refuses this often, and then accepts."""
    answers = [response(status, fields, "refused")] * times
    return lambda _: answers.pop() if answers else response(body="accepted")


def test_starts_are_spaced_by_the_rate(route):
    arrivals = []
    origin = route.http_origin(lambda _: arrivals.append(time.monotonic()) or response())
    route.start(hosts=rule(rate="20/s", burst=3))
    began = time.monotonic()
    assert statuses([ask(route, origin) for _ in range(10)]) == [200] * 10
    assert all(arrival - began >= (place - 2) / 20 for place, arrival in enumerate(arrivals))


def test_a_reload_grants_no_fresh_allowance(route):
    proxy, origin = route.start(hosts=rule(rate="1/h", burst=2)), route.http_origin()
    assert statuses([ask(route, origin), ask(route, origin)]) == [200, 200]
    assert proxy.command("reload").returncode == 0
    ask(route, origin)
    assert proxy.wait_status(origin.authority, held_by="rate", queued=1)["held_for"] > 3500


@pytest.mark.routes("plain")
def test_rate_per_host_gives_each_host_its_own(route):
    proxy = route.start(args=["--rate-per-host", "1/h"])
    one, other = route.http_origin(), route.http_origin()
    assert statuses([ask(route, one), ask(route, other)]) == [200, 200]
    ask(route, one)
    proxy.wait_status(one.authority, held_by="rate")


def test_each_turn_in_a_tunnel_is_one_start(headgate, http_origin, ca):
    proxy = headgate(hosts=rule(rate="1/h", burst=2))
    origin = http_origin(lambda _: response(body="x" * 100), tls=ca.server_context("127.0.0.1"))
    tunnel = proxy.tunnel(origin.authority).start_tls(ca.client_context(), "127.0.0.1")
    asking = f"GET /a-request-of-ordinary-length HTTP/1.1\r\nHost: {origin.authority}\r\n\r\n"
    for _ in range(2):
        assert tunnel.send(asking).read_response().status == 200
    tunnel.send(asking)
    proxy.wait_status(origin.authority, held_by="rate", queued=1)
    assert len(origin.requests) == 2
    tunnel.reset()


def test_retry_after_pauses_one_host_for_every_client(route):
    proxy = route.start()
    origin, other = route.http_origin(refusing(1, {"Retry-After": "1"})), route.http_origin()
    began = time.monotonic()
    refusal = ask(route, origin).read_response()
    assert (refusal.status, refusal.get("Retry-After"), refusal.text) == (429, "1", "refused")

    origin.hold()
    clients = [ask(route, origin) for _ in range(4)]
    assert ask(route, other).read_response().status == 200
    assert proxy.host_status(other.authority)["held_by"] == "none"
    # One call goes first, and while it is not answered the next step takes a second.
    for calls in (1, 2):
        wait_until(lambda: origin.held >= calls, f"call {calls} after the pause")
        assert time.monotonic() - began >= calls
    origin.release_all()
    assert statuses(clients) == [200] * 4


@pytest.mark.parametrize("status, value, max_pause, least, most", [
    (503, "30", 60, 10, 30),
    (529, "30.874", 60, 10, 30.874),
    (403, "30", 60, 10, 30),
    (429, lambda: email.utils.formatdate(time.time() + 40, usegmt=True), 60, 20, 40),
    (429, "99999999999999999999999", 45, 25, 45),
    (429, "30", 0, 0, 0),
    (200, "30", 60, 0, 0),
    (429, "soon", 60, 0, 0.25),
    (429, "-5", 60, 0, 0.25),
    (429, "Sun, 06 Nov 1994 08:49:37 GMT", 60, 0, 0.25),
])
@pytest.mark.routes("plain")
def test_the_length_of_a_pause(route, status, value, max_pause, least, most):
    proxy = route.start(max_pause=max_pause)
    fields = {"Retry-After": value() if callable(value) else value}
    origin = route.http_origin(refusing(1, fields, status))
    assert ask(route, origin).read_response().status == status
    assert least <= proxy.host_status(origin.authority)["held_for"] <= most


def test_a_client_sees_only_the_last_answer(route):
    route.start(hosts=rule(retries=2))
    origin = route.http_origin(refusing(2, status=503))
    began = time.monotonic()
    answer = ask(route, origin, "GET", "/p?q", {"X-Kept": "1"}).read_response()
    assert (answer.status, answer.text) == (200, "accepted")
    assert time.monotonic() - began >= 0.25 + 0.5
    assert [(asked.target, asked.get("X-Kept")) for asked in origin.requests] == [("/p?q", "1")] * 3


def test_the_last_refusal_reaches_the_client(route):
    route.start(hosts=rule(retries=1))
    origin = route.http_origin(refusing(5))
    answer = ask(route, origin).read_response()
    assert (answer.status, answer.text, len(origin.requests)) == (429, "refused", 2)


@pytest.mark.routes("plain")
@pytest.mark.parametrize("fields", [{"Transfer-Encoding": "chunked"}, {"Content-Length": 2 ** 40}])
def test_a_retry_does_not_wait_for_a_refusal_that_may_never_end(route, fields):
    route.start(hosts=rule(retries=1))
    origin = route.raw_origin()
    client = ask(route, origin)
    for answer in (response(503, fields, None), response(body="accepted")):
        upstream = origin.accept()
        upstream.read_request()
        upstream.send(answer)
    assert client.read_response().text == "accepted"


def test_a_retry_leads_the_line_after_the_pause(route):
    proxy = route.start(hosts=rule(retries=1, max_requests=1))
    origin = route.http_origin(refusing(1, {"Retry-After": "0.2"}), held=True)
    first = ask(route, origin, "GET", "/first")
    origin.wait_held(1)
    second = ask(route, origin, "GET", "/second")
    proxy.wait_status(queued=1)
    origin.release_all()
    assert statuses([first, second]) == [200, 200]
    assert origin.targets == ["/first", "/first", "/second"]


@pytest.mark.parametrize("retries, method, body, status", [
    (0, "GET", None, 429), (2, "GET", None, 403), (2, "PUT", b"body", 500),
])
@pytest.mark.routes("plain")
def test_nothing_else_is_repeated(route, retries, method, body, status):
    route.start(hosts=rule(retries=retries))
    origin = route.http_origin(refusing(1, status=status))
    assert ask(route, origin, method, body=body).read_response().status == status
    assert len(origin.requests) == 1


def test_a_client_that_leaves_is_not_retried(route):
    proxy = route.start(hosts=rule(retries=1))
    origin = route.http_origin(refusing(1, {"Retry-After": "60"}))
    client = ask(route, origin)
    proxy.wait_status(origin.authority, held_by="back_off", queued=1)
    client.reset()
    proxy.wait_idle()
    assert len(origin.requests) == 1


@pytest.mark.routes("plain")
def test_rules_that_name_one_group_share_its_limit_and_pause(route):
    meter = Meter()
    one = route.http_origin(held=True, meter=meter)
    other = route.http_origin(refusing(1, {"Retry-After": "60"}), meter=meter)
    proxy = route.start(hosts=[{"match": one.authority, "group": "g", "max_requests": 2},
                               {"match": other.authority, "group": "g"}])
    clients = [ask(route, one), ask(route, one)]
    one.wait_held(2)
    clients.append(ask(route, other))
    proxy.wait_status(other.authority, held_by="host_limit", group="g", limit=2)
    one.release_all()
    assert statuses(clients) == [200, 200, 429]
    assert meter.peak == 2
    assert proxy.host_status(one.authority)["held_by"] == "back_off"


def test_a_higher_priority_goes_first_but_a_lower_one_advances(route):
    proxy = route.start(max_requests_per_host=1, listen=[
        {"address": "127.0.0.1:0", "priority": -1}, {"address": "127.0.0.2:0"}])
    origin = route.http_origin(held=True)
    clients = [ask(route, origin, "GET", "/running")]
    origin.wait_held(1)
    for listener, path in [(0, "/low")] * 2 + [(1, "/high")] * 9:
        clients.append(ask(route, origin, "GET", path, listener=listener))
        proxy.wait_status(queued=len(clients) - 1)
    origin.release_all()
    assert statuses(clients) == [200] * 12
    assert origin.targets[1:] == ["/high"] * 7 + ["/low"] + ["/high"] * 2 + ["/low"]

"""Connections are kept on both sides, and a kept one never mixes up its users."""

import itertools
import shutil
import time

import pytest

from harness import chunked, request, response, wait_until

UNASKED = response(body="meant for nobody")


def test_clients_share_one_upstream_connection(route):
    origin = route.http_origin()
    for fields, version in [({}, "HTTP/1.1"), ({"Connection": "close"}, "HTTP/1.1"),
                            ({}, "HTTP/1.0"), ({}, "HTTP/1.1")]:
        with route.connect(origin) as client:
            assert client.fetch("GET", "/", fields, version=version).status == 200
        route.proxy.wait_idle()
    assert origin.connections == 1


def test_an_origins_close_is_not_the_clients(link):
    assert link.relay(response(200, {"Connection": "close"})).get("Connection") is None
    assert link.upstream.wait_closed() == b""
    del link.upstream
    link.assert_in_step()


def test_an_http_1_0_client_can_ask_for_keep_alive(link):
    seen = link.relay(response(), fields={"Connection": "keep-alive"}, version="HTTP/1.0")
    assert seen.get("Connection").lower() == "keep-alive"
    link.assert_in_step()


def assert_next_client_gets_its_own_answer(link, method="GET", body=None):
    link.route.proxy.wait_idle()
    del link.client, link.upstream
    assert link.forward(method, "/next", body=body).body == (body or b"")
    assert link.answer(response(body="its own")).body == b"its own"


@pytest.mark.parametrize("method, body", [("GET", None), ("POST", b"content")])
@pytest.mark.parametrize("extra", [UNASKED, response(408), b"HTTP/1."], ids=["200", "408", "part"])
def test_a_later_unasked_response_reaches_no_client(link, extra, method, body):
    link.relay(response(body="first"))
    link.upstream.send(extra)
    assert_next_client_gets_its_own_answer(link, method, body)


@pytest.mark.parametrize("method, first", [
    ("GET", response(body="first")),
    ("GET", response(body="")),
    ("GET", response(body=bytes(100_000))),
    ("GET", response(200, {"Transfer-Encoding": "chunked"}, None) + chunked("first")),
    ("GET", response(204, {"Content-Length": len(UNASKED)}, None)),
    ("GET", response(304, {"Content-Length": len(UNASKED)}, None)),
    ("HEAD", response(200, {"Content-Length": len(UNASKED)}, None)),
], ids=["sized", "empty", "large", "chunks", "204", "304", "HEAD"])
def test_an_unasked_response_right_behind_the_first_reaches_no_client(route, method, first):
    origin = route.http_origin(
        lambda seen: first + UNASKED if seen.target == "/" else response(body="its own"))
    client = route.connect(origin)
    assert b"nobody" not in client.fetch(method).body
    route.proxy.wait_idle()
    assert route.connect(origin).fetch("GET", "/next").body == b"its own"
    assert client.fetch("GET", "/next").body == b"its own"


@pytest.mark.parametrize("ending", ["end", "close", "reset"])
def test_a_connection_that_died_while_unused_costs_no_request(link, ending):
    link.relay(response())
    getattr(link.upstream, ending)()
    assert_next_client_gets_its_own_answer(link, "POST", b"content")


@pytest.mark.parametrize("ending", ["end", "reset"])
@pytest.mark.parametrize("method, body", [("POST", "content"), ("POST", None), ("PATCH", ""),
                                          ("LOCK", None)])
def test_a_request_that_may_have_had_an_effect_is_sent_once(route, method, body, ending):
    seen = []

    def die_on_the_second_request(wire):
        seen.append(wire.read_request().method)
        wire.send(response())
        seen.append(wire.read_request().method)
        getattr(wire, ending)()

    client = route.connect(route.raw_origin(die_on_the_second_request))
    client.fetch()
    client.fetch(method, body=body).assert_error(502)
    assert seen == ["GET", method]


def test_a_get_is_sent_again_when_a_reused_connection_dies(link):
    link.relay(response())
    link.forward("GET", "/again")
    link.upstream.end()
    del link.upstream
    assert link.upstream.read_request().target == "/again"
    assert link.answer(response(body="content")).body == b"content"


def test_a_repeat_goes_to_its_own_origin(link, new_link):
    link.relay(response())
    other = new_link()
    other.relay(response())
    other.forward("GET", "/again")
    other.upstream.end()
    del other.upstream
    assert other.upstream.read_request().target == "/again"


@pytest.mark.routes("https", "inspected")
def test_a_new_connection_resumes_the_last_tls_session(link):
    link.relay(response(200, {"Connection": "close"}))
    link.route.proxy.wait_idle()
    del link.upstream
    link.relay(response())
    assert link.upstream.socket.session_reused


@pytest.mark.routes("https", "inspected")
@pytest.mark.parametrize("fields", [{}, {"Connection": "close"}], ids=["kept", "resumed"])
def test_a_reload_withdraws_trust_from_earlier_connections(route, ca, tmp_path, fields):
    route.start(upstream={"ca_file": (roots := shutil.copy(ca.file, tmp_path))})
    origin = route.http_origin(lambda _: response(200, fields), held=True)
    client = route.connect(origin).request()
    origin.wait_held(1)
    shutil.copy(ca.issue("unrelated", self_signed=True), roots)
    assert route.proxy.command("reload").returncode == 0
    route.proxy.status()  # which its one worker answers after taking the settings
    origin.release_all()
    assert client.read_response().status == 200
    client.fetch().assert_error(502, "tls_certificate_error")
    assert len(origin.requests) == 1


def test_every_get_has_its_own_allowance_of_repeats(route):
    def die_on_the_second_request(wire):
        wire.read_request()
        wire.send(response()).read_request()
        wire.end()

    client = route.connect(route.raw_origin(die_on_the_second_request))
    assert [client.fetch().status for _ in range(10)] == [200] * 10


def test_a_connection_with_an_abandoned_response_is_not_reused(link):
    link.forward()
    link.upstream.send(response(200, {"Content-Length": 4 + len(UNASKED)}, None) + b"part")
    link.client.read_until(b"part")
    link.client.close()
    assert link.upstream.wait_closed() == b""
    assert_next_client_gets_its_own_answer(link)


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate", "ntlm"])
def test_a_connection_that_one_client_logged_in_on_is_lent_to_no_other(route, scheme):
    def remember_the_login(wire):
        user = "nobody"
        while True:
            user = wire.read_request().get("Authorization") or user
            wire.send(response(body=user))

    origin = route.raw_origin(remember_the_login)
    route.connect(origin).fetch()
    login = f"{scheme} dXNlcg=="
    owner = route.connect(origin)
    assert owner.fetch("GET", "/", {"Authorization": login}).text == login
    route.proxy.wait_idle()
    assert route.connect(origin).fetch().text == "nobody"
    assert owner.fetch().text == login

    owner.close()
    route.proxy.wait_idle()
    assert route.connect(origin).fetch().text == "nobody"


def test_a_connection_that_a_client_logged_in_on_outlasts_a_reload(link, route):
    link.relay(response(401), fields={"Authorization": "NTLM first"})
    assert route.proxy.command("reload").returncode == 0
    route.proxy.status()
    link.assert_in_step()


def test_a_quiet_connection_keeps_whatever_had_come_of_the_next_request(route):
    answers = {"/304": response(304, body=None), "/next": response(body="/next")}
    origin = route.http_origin(lambda seen: answers.get(seen.target, response()))
    client = route.connect(origin)
    earlier = [client.format(), client.format("GET", "/304"), client.format("POST", body="content"),
               client.format("POST", "/", {"Transfer-Encoding": "chunked"}) + chunked("content")]
    following = client.format("GET", "/next")
    quiet = []
    for first, cut in itertools.product(earlier, [0, 1, len(following) - 10, len(following) - 1]):
        client = route.connect(origin).send(first + following[:cut])
        if client.read_response().get("Connection") != "close":
            quiet.append((client, following[cut:]))
    assert len(quiet) >= 12

    time.sleep(1.5)  # after a second, the proxy takes a quiet connection's memory back
    for client, rest in quiet:
        assert client.send(rest).read_response().text == "/next"


@pytest.mark.parametrize("earlier_requests", [0, 1])
def test_a_client_that_leaves_in_mid_head_is_forgotten(route, earlier_requests):
    route.start(timeouts={"request_head": 300})
    origin = route.http_origin()
    clients = [route.connect(origin) for _ in range(20)]
    for client in clients * earlier_requests:
        client.fetch()
    for number, client in enumerate(clients):
        client.send(client.format()[:-1 - 3 * number]).close()
    route.proxy.wait_status(clients=1)


def test_a_crawl_neither_outgrows_the_pool_nor_keeps_later_hosts_out(headgate, http_origin,
                                                                     network):
    pool = 256
    proxy, origin = headgate(workers=1), http_origin()
    client = proxy.connect()

    def connections_for(*names):
        before = origin.connections
        for name in names:
            authority = f"{name}.test:{origin.port}"
            client.send(request("GET", f"http://{authority}/", {"Host": authority}))
            assert client.read_response().status == 200
        return origin.connections - before

    assert connections_for("first", "first") == 1
    at_first = proxy.descriptors()
    assert connections_for(*(f"host{number}" for number in range(2 * pool))) == 2 * pool
    wait_until(lambda: proxy.descriptors() < at_first + pool, "the pool to be within its size")
    wait_until(lambda: connections_for("late", "late") < 2, "a place in the pool")

"""Responses that come before the request has ended, or before the final one."""

import pytest

from harness import chunked, in_background, response, wait_until

EXPECT = {"Expect": "100-continue", "Content-Length": 7}


def test_100_continue_waits_for_admission_and_no_longer(route):
    proxy = route.start(max_requests=1)
    origin = route.http_origin(held=True)
    route.connect(origin).request()
    origin.wait_held(1)
    client = route.connect(origin).request("PUT", "/", EXPECT)
    proxy.wait_status(queued=1)
    assert client.is_silent(0.05)

    origin.release_all()
    assert client.read_head().status == 100
    answer = client.send("content").read_response()
    assert (answer.status, answer.interim) == (200, [])
    assert (origin.requests[1].body, origin.requests[1].get("Expect")) == (
        b"content", "100-continue")


def test_a_client_need_not_wait_for_100_continue(link):
    link.client.send(link.client.format("PUT", "/", EXPECT) + b"content")
    assert link.upstream.read_request().body == b"content"
    assert link.answer(response(201)).status == 201
    link.assert_in_step()


def test_the_origins_100_is_not_passed_on_as_a_second(link):
    assert link.client.request("PUT", "/", EXPECT).read_head().status == 100
    head = link.upstream.read_head()
    link.upstream.send(response(100, body=None))
    link.client.send("content")
    assert link.upstream.read_body(head).body == b"content"
    assert link.answer(response(201)).interim == []


@pytest.mark.parametrize("is_patient", [True, False], ids=["waiting", "not waiting"])
def test_an_origin_that_fails_the_expectation_is_asked_again_without_it(link, is_patient):
    link.route.start(hosts=[] if is_patient else [{"match": "*", "retries": 1}])
    link.client.request("PUT", "/", EXPECT).send("" if is_patient else "content")
    link.upstream.read_head()
    link.upstream.send(response(417)).wait_closed()
    del link.upstream
    head = link.upstream.read_head()
    assert link.client.read_head().status == 100
    link.client.send("content" if is_patient else "")
    assert (link.upstream.read_body(head).body, head.get("Expect")) == (b"content", None)
    assert link.answer(response(417)).status == 417


@pytest.mark.alone
@pytest.mark.parametrize("status", [307, 401])
def test_an_upload_that_the_origin_refuses_on_its_head_is_not_invited(route, status):
    def refuse(wire):
        wire.read_head()
        wire.send(response(status)).wait_closed()

    seen = route.connect(route.raw_origin(refuse)).fetch("PUT", "/", EXPECT)
    assert (seen.status, seen.interim) == (status, [])


def test_a_refused_upload_is_not_invited(route):
    proxy = route.start(max_requests=1, queue_timeout=0.1)
    origin = route.http_origin(held=True)
    route.connect(origin).request()
    proxy.wait_status(running=1)
    answer = route.connect(origin).request("PUT", "/", EXPECT).read_response()
    assert (answer.status, answer.interim) == (503, [])


def test_interim_responses_precede_the_final_one(link):
    hints = response(103, {"Link": "</a.css>; rel=preload", "Keep-Alive": "timeout=1"}, None)
    link.forward()
    link.upstream.send(hints)
    early = link.client.read_head()
    assert (early.status, early.without("via")) == (103, [("Link", "</a.css>; rel=preload")])

    seen = link.answer(response(102, body=None) + response(body="content"))
    assert [interim.status for interim in seen.interim] == [102]
    assert (seen.status, seen.body, seen.get("Link")) == (200, b"content", None)
    link.assert_in_step()


def test_an_unasked_100_is_harmless(link):
    link.forward("POST", body="content")
    assert link.answer(response(100, body=None) + response(201, body="made")).body == b"made"
    link.assert_in_step()


def test_an_http_1_0_client_gets_no_interim_response(link):
    link.client.request("PUT", "/", EXPECT, version="HTTP/1.0").send("content")
    link.upstream.read_request()
    seen = link.answer(response(103, body=None) + response())
    assert (seen.status, seen.interim) == (200, [])


@pytest.mark.parametrize("afterwards", ["stops reading", "closes", "reads on"])
@pytest.mark.parametrize("framing", ["sized", "chunks"])
def test_an_early_refusal_reaches_a_client_that_writes_everything_first(link, framing, afterwards):
    body = bytes(20_000_000)
    data = link.client.format("PUT", body=body) if framing == "sized" else \
        link.client.format("PUT", "/", {"Transfer-Encoding": "chunked"}) + chunked(body)
    sending = in_background(link.client.send, data)
    link.upstream.read_head()
    link.upstream.send(response(401, {"WWW-Authenticate": "Basic"}, "log in"))
    if afterwards == "closes":
        link.upstream.half_close()
    if afterwards != "stops reading":
        link.upstream.wait_closed()
    sending.result()
    seen = link.client.read_response()
    assert (seen.status, seen.body, seen.get("WWW-Authenticate")) == (401, b"log in", "Basic")


def test_an_early_refusal_reaches_a_client_that_has_paused_its_upload(link):
    link.client.request("PUT", "/", {"Content-Length": 1000}).send("part")
    link.upstream.read_until(b"part")
    seen = link.answer(response(413, body="too large"))
    assert (seen.status, seen.body) == (413, b"too large")


@pytest.mark.parametrize("refusal", [
    response(413, body="too large"),
    response(413, {"Transfer-Encoding": "chunked"}, None) + chunked("too large"),
    response(200, {"Connection": "close"}, "too large"),
], ids=["sized", "chunks", "closing"])
def test_an_early_refusal_ends_the_call_of_a_paused_upload(link, route, refusal):
    link.client.request("PUT", "/", {"Content-Length": 1000}).send("part")
    link.upstream.read_until(b"part")
    route.proxy.wait_status(running=1)
    assert link.answer(refusal).body == b"too large"
    route.proxy.wait_idle()


def test_a_connection_with_half_an_upload_in_it_is_not_reused(link, route):
    link.client.request("PUT", "/", {"Content-Length": 1000}).send("part")
    link.upstream.read_until(b"part")
    assert link.answer(response(200, body="enough")).body == b"enough"
    link.client.close()
    route.proxy.wait_idle()
    route.connect(link.origin).request("GET", "/next")
    assert link.origin.accept().read_head().target == "/next"


def test_an_origin_may_answer_while_it_reads(link):
    link.client.request("POST", "/", {"Transfer-Encoding": "chunked"})
    link.upstream.read_head()
    link.upstream.send(response(200, {"Transfer-Encoding": "chunked"}, None))
    for piece in (b"one", b"two"):
        link.client.send(chunked(piece, end=False))
        link.upstream.send(chunked(link.upstream.read_chunk(), end=False))
    link.client.send(chunked())
    assert link.upstream.read_chunk() == b""
    assert link.answer(chunked()).body == b"onetwo"


@pytest.mark.parametrize("fields", [{}, {"Expect": "100-continue"}], ids=["unasked", "invited"])
def test_an_answer_that_overtakes_the_upload_does_not_stop_it(route, fields):
    def echo(wire):
        wire.send(response(200, {"Transfer-Encoding": "chunked", "Connection": "close"}, None))
        wire.send(chunked(wire.read_request().body))

    origin = route.raw_origin(echo)
    # Among many at once, some answers are there before their bodies have been asked for.
    clients = [route.connect(origin) for _ in range(30)]
    for client in clients:
        client.request("PUT", "/", {"Content-Length": 7, **fields}).send("content")
    for client in clients:
        seen = client.read_response()
        assert (seen.body, len(seen.interim)) == (b"content", len(fields))


@pytest.mark.parametrize("fields", [{}, {"Connection": "close"}], ids=["kept", "closing"])
def test_a_body_that_came_with_its_head_reaches_an_origin_that_answers_on_the_head(route, fields):
    bodies = []

    def accept_at_once(wire):
        while True:
            head = wire.read_head()
            wire.send(response(202, fields))
            bodies.append(wire.read_body(head).body)

    client = route.connect(route.raw_origin(accept_at_once))
    for _ in range(50):
        seen = client.fetch("POST", body="content")
        assert (seen.status, seen.get("Connection")) == (202, None)
    wait_until(lambda: bodies == [b"content"] * 50, lambda: f"50 bodies, not {len(bodies)}")


def test_an_origin_that_dies_during_an_upload_is_a_502(link):
    sending = in_background(link.client.request, "PUT", "/", (), bytes(20_000_000))
    link.upstream.read_head()
    link.upstream.reset()
    sending.result()
    link.client.read_response().assert_error(502)

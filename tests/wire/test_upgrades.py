"""Websockets and other upgrades become two-way streams, unless they would lead to more HTTP."""

import random
import time

import pytest

from harness import chunked, in_background, response

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
HANDSHAKE = UPGRADE | {"Sec-WebSocket-Key": "a2V5", "Sec-WebSocket-Version": "13"}
SWITCH = response(101, UPGRADE | {"Sec-WebSocket-Accept": "YWNjZXB0"}, None)


@pytest.fixture
def websocket(link):
    assert link.relay(SWITCH, fields=HANDSHAKE).status == 101
    return link


def test_the_handshake_passes_with_the_data_right_behind_it(link):
    handshake = link.client.format("GET", "/chat?a=%zz", HANDSHAKE)
    link.client.send(handshake + b"from the client")
    seen = link.upstream.read_head()
    assert seen.line == "GET /chat?a=%zz HTTP/1.1"
    assert {name.lower(): value.lower() for name, value in seen.without("host", "via")} == \
        {name.lower(): value.lower() for name, value in HANDSHAKE.items()}

    answer = link.answer(SWITCH + b"from the origin")
    assert (answer.status, answer.get("Sec-WebSocket-Accept")) == (101, "YWNjZXB0")
    assert (answer.get("Connection").lower(), answer.get("Upgrade")) == ("upgrade", "websocket")
    assert not {"content-length", "transfer-encoding"} & set(answer.names)
    assert link.client.read(15) == b"from the origin"
    assert link.upstream.read(15) == b"from the client"


def test_a_browsers_spelling_of_the_handshake_works_on_a_used_connection(link):
    link.relay(response(200, {"Connection": "close"}))
    del link.upstream
    fields = HANDSHAKE | {"Connection": "keep-alive, Upgrade", "Upgrade": "WebSocket"}
    assert link.relay(SWITCH, fields=fields).status == 101


def test_bulk_data_passes_both_ways_to_a_slow_reader(websocket):
    data = random.Random(1).randbytes(30_000_000)
    for sender, receiver in [(websocket.client, websocket.upstream),
                             (websocket.upstream, websocket.client)]:
        sending = in_background(sender.send, data)
        time.sleep(0.3)  # for every buffer on the way to fill
        assert receiver.read(len(data)) == data
        sending.result()


@pytest.mark.parametrize("closer, other", [("client", "upstream"), ("upstream", "client")])
def test_last_words_and_the_close_are_passed_on(websocket, closer, other):
    getattr(websocket, closer).send("goodbye").end()
    assert getattr(websocket, other).wait_closed() == b"goodbye"


def test_only_the_handshake_takes_a_slot(route, link):
    proxy = route.start(max_requests=1)
    link.forward("GET", "/", HANDSHAKE)
    waiting = route.connect(route.http_origin()).request()
    proxy.wait_status(running=1, queued=1)
    link.answer(SWITCH)
    assert waiting.read_response().status == 200

    link.client.send("unanswered")
    assert link.upstream.read(10) == b"unanswered"
    proxy.wait_idle()


@pytest.mark.parametrize("refusal", [
    response(403, {"X-Why": "no"}, "not you"),
    response(403, {"X-Why": "no", "Transfer-Encoding": "chunked"}, None) + chunked("not", " you"),
], ids=["sized", "chunks"])
def test_a_refusal_is_relayed_and_opens_no_stream(route, link, refusal):
    seen = link.relay(refusal, fields=HANDSHAKE)
    assert (seen.status, seen.get("X-Why"), seen.body) == (403, "no", b"not you")
    route.proxy.wait_idle()
    link.client.send("uncounted\r\n\r\n").close()
    route.proxy.stop()
    assert link.upstream.wait_closed() == b""


@pytest.mark.parametrize("data", [b"", SWITCH[:30], b"not HTTP\r\n\r\n"], ids=repr)
def test_a_broken_handshake_is_a_502(link, data):
    link.forward("GET", "/", HANDSHAKE)
    link.upstream.send(data).end()
    link.client.read_response().assert_error(502)


@pytest.mark.parametrize("fields, version", [
    ({"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}, "1.1"),
    ({"Connection": "Upgrade", "Upgrade": "TLS/1.2"}, "1.1"),
    ({"Upgrade": "websocket"}, "1.1"),
    (UPGRADE, "1.0"),
], ids=["h2c", "TLS", "not named in Connection", "HTTP/1.0"])
def test_other_upgrades_are_ordinary_requests(link, fields, version):
    assert link.forward("GET", "/", fields, version=f"HTTP/{version}").without("host", "via") == []
    assert link.answer(response(body="content")).body == b"content"


@pytest.mark.parametrize("protocol", ["tcp", "SPDY/3.1", "private/1, other"])
@pytest.mark.parametrize("framing, body", [
    ({"Content-Length": 0}, b""), ({"Content-Length": 4}, b"body"),
    ({"Transfer-Encoding": "chunked"}, chunked("body")),
], ids=["empty", "sized", "chunks"])
def test_a_post_can_switch_to_any_protocol(link, protocol, framing, body):
    upgrade = {"Connection": "Upgrade", "Upgrade": protocol}
    link.client.request("POST", "/attach", upgrade | framing).send(body)
    seen = link.upstream.read_request()
    assert (seen.method, seen.get("Upgrade"), seen.body) == ("POST", protocol, body and b"body")
    assert link.answer(response(101, upgrade, None) + b"out").get("Upgrade") == protocol
    assert link.client.read(3) == b"out"
    link.client.send("in")
    assert link.upstream.read(2) == b"in"


@pytest.mark.routes("plain", "inspected")
def test_a_client_that_has_finished_sending_still_gets_the_output(websocket):
    websocket.client.send("input").half_close()
    assert websocket.upstream.read(5) == b"input"
    websocket.upstream.send("output").end()
    assert websocket.client.wait_closed() == b"output"


def test_a_switch_that_overtakes_the_body_waits_for_it(link):
    link.client.request("POST", "/", UPGRADE | {"Content-Length": 4})
    link.upstream.read_head()
    link.upstream.send(SWITCH)
    link.client.send("body")
    assert link.client.read_response().status == 101
    link.client.send("more")
    assert link.upstream.read(8) == b"bodymore"


def test_an_offer_that_is_ignored_leaves_an_ordinary_exchange(link):
    up, down = (random.Random(seed).randbytes(3_000_000) for seed in (1, 2))
    assert link.forward("PUT", "/", UPGRADE, up).body == up
    pieces = [down[at:at + 70_001] for at in range(0, len(down), 70_001)]
    seen = link.answer(response(200, {"Transfer-Encoding": "chunked"}, None) +
                       chunked(*pieces, trailers={"X-Sum": "1"}))
    assert (seen.body, seen.trailers) == (down, [("X-Sum", "1")])


@pytest.mark.parametrize("rest", [
    b"", b"5\r\npa", b"zz\r\n", b"0x4\r\nmore\r\n0\r\n\r\n", b"2\r\nmore\r\n0\r\n\r\n",
    b"0\r\nX-A: 1\r\n", b"f" * 17 + b"\r\n",
], ids=repr)
def test_a_broken_answer_to_an_offer_does_not_look_whole(link, rest):
    link.forward("GET", "/", UPGRADE)
    link.upstream.send(response(200, {"Transfer-Encoding": "chunked"}, None) +
                       chunked("part", end=False))
    head = link.client.read_head()
    link.upstream.send(rest).end()
    with pytest.raises(ConnectionError):
        link.client.read_body(head)

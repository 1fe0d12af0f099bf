"""Websockets become two-way streams; no other upgrade is offered to an origin."""

import random
import ssl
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
    if isinstance(link.client.socket, ssl.SSLSocket):
        # What shares the handshake's TLS record is lost; RFC 6455 has a client wait for the 101.
        link.client.send(handshake).send("from the client")
    else:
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

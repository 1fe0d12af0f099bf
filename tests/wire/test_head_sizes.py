"""Heads may have 32 KiB each and 48 KiB together. Past that the refusal is quick and clear."""

import contextlib
import ssl

import pytest

from harness import response

KIB = 1024


def padding(size, each=4000):
    """Fields that take up `size` bytes of a head."""
    whole, rest = divmod(size - 20, each)
    return [(f"X-{number:04}", "v" * (length - 10))
            for number, length in enumerate([each] * whole + [rest + 20])]


def own(message):
    return message.without("host", "via", "date", "content-length")


@pytest.mark.parametrize("request_size, cookie_size, response_size", [
    (21_000, 7_000, 100), (100, 10, 28_000), (14_000, 7_000, 21_000),
    (32 * KIB - 200, 10, 16 * KIB - 200), (16 * KIB - 200, 10, 32 * KIB - 200),
    (100, 32 * KIB - 300, 16 * KIB - 200),
])
def test_large_heads_pass_intact(link, request_size, cookie_size, response_size):
    request_fields = [("Cookie", "a=" + "c" * cookie_size), *padding(request_size)]
    response_fields = padding(response_size)
    for _ in range(2):
        assert own(link.forward("GET", "/", request_fields)) == request_fields
        seen = link.answer(response(200, response_fields, "content"))
        assert (own(seen), seen.body) == (response_fields, b"content")


def test_large_heads_pass_around_large_bodies(link):
    fields, body = padding(21_000), bytes(1_000_000)
    assert link.forward("POST", "/", fields, body).body == body
    seen = link.answer(response(200, fields, body))
    assert (own(seen), seen.body) == (fields, body)


def test_a_large_response_head_passes_ahead_of_pipelined_requests(route):
    fields = padding(28_000)
    client = route.connect(route.http_origin(lambda _: response(200, fields)))
    client.send(client.format("GET", "/", padding(4000)) * 20)
    assert all(own(client.read_response()) == fields for _ in range(20))


def test_hundreds_of_small_fields_pass(link):
    fields = padding(200 * 30, each=30)
    assert own(link.forward("GET", "/", fields)) == fields
    assert own(link.answer(response(200, fields))) == fields


def test_a_request_head_over_the_limit_is_a_431(link):
    link.client.fetch("GET", "/", padding(32 * KIB)).assert_error(431)
    assert link.origin.connections == 0


def test_a_target_over_the_limit_is_a_414(link):
    link.client.fetch("GET", "/" + "x" * 32 * KIB).assert_error(414)
    assert link.origin.connections == 0


@pytest.mark.parametrize("grow", [
    lambda size: ("/", padding(size)),
    lambda size: ("/" + "x" * size, []),
    lambda size: ("/?" + "a&" * (size // 2), []),
    lambda size: ("/", ["a:"] * (size // 4)),
    lambda size: ("/", {"Cookie": "a=" + "c" * size}),
    lambda size: ("/", {"Cookie": "a=1; " * (size // 5)}),
], ids=["fields", "path", "arguments", "tiny fields", "a cookie", "cookies"])
def test_a_request_of_any_size_gets_an_answer(route, grow):
    origin = route.http_origin(lambda _: response())
    for size in [*range(2 * KIB, 100 * KIB, 3001), 200 * KIB]:
        with route.connect(origin) as client:
            client.socket.settimeout(5)  # well within the deadline for a head
            with contextlib.suppress(ssl.SSLEOFError, ConnectionError):  # refused in mid-head
                client.request("GET", *grow(size))
            status = client.read_response().status
            assert status in ((414, 431) if size > 32 * KIB else (200, 414, 431)), size


@pytest.mark.parametrize("request_size, fields", [
    (100, padding(32 * KIB)), (100, padding(400 * KIB, each=200 * KIB)),
    (25 * KIB, padding(25 * KIB)),
], ids=["just over", "one huge field", "too large together"])
def test_a_response_head_over_the_limit_is_a_502(link, request_size, fields):
    link.forward("GET", "/", padding(request_size))
    link.answer(response(200, fields)).assert_error(502, "http_response_header_section_size")


@pytest.mark.parametrize("request_fields", [[], ["a:"] * 300], ids=["alone", "after many fields"])
def test_a_response_of_any_size_gets_an_answer(route, request_fields):
    origin = route.http_origin(lambda seen: response(200, ["a:"] * int(seen.target[1:])))
    for count in range(100, 10_000, 700):
        seen = route.connect(origin).fetch("GET", f"/{count}", request_fields)
        assert (seen.status, len(seen.all("a"))) in [(200, count), (502, 0)]


def test_endless_interim_responses_are_cut_off(route):
    def hint_for_ever(wire):
        while True:
            wire.send(response(103, padding(1000), None))

    route.connect(route.raw_origin(hint_for_ever)).fetch().assert_error(502)


def test_endless_trailers_are_cut_off(route):
    def trail_for_ever(wire):
        wire.send(response(200, {"Transfer-Encoding": "chunked"}, None) + b"1\r\na\r\n0\r\n")
        while True:
            wire.send(f"X-A: {'v' * 1000}\r\n")

    client = route.connect(route.raw_origin(trail_for_ever)).request()
    assert not client.wait_closed().endswith(b"\r\n0\r\n\r\n")

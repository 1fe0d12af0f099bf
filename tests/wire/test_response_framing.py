"""A response reaches the client with the meaning it had, or as an error that it can see."""

import gzip

import pytest

from harness import chunked, response

CHUNKED = {"Transfer-Encoding": "chunked"}
CHUNKED_HEAD = response(200, CHUNKED, None)


def with_fields(*lines):
    return response(200, lines, None) + chunked("ab")


MALFORMED = {
    "two lengths": with_fields("Content-Length: 1", "Content-Length: 2"),
    "a list of lengths": with_fields("Content-Length: 1, 2"),
    "negative length": with_fields("Content-Length: -1"),
    "signed length": with_fields("Content-Length: +1"),
    "length with letters": with_fields("Content-Length: 1x"),
    "empty length": with_fields("Content-Length:"),
    "length that overflows": with_fields(f"Content-Length: {2 ** 64 + 1}"),
    "length and chunks": with_fields("Content-Length: 1", "Transfer-Encoding: chunked"),
    "chunks under identity": with_fields("Transfer-Encoding: identity, chunked"),
    "identity over chunks": with_fields("Transfer-Encoding: chunked, identity"),
    "a folded coding": with_fields("Transfer-Encoding: identity,", " chunked"),
    "a folded length": with_fields("Content-Length: 1", " 2"),
    "space after the name of a length": with_fields("Content-Length : 1"),
    "a fold with nothing before it": with_fields(" Content-Length: 1"),
    "bare CR": with_fields("X-A: 1\rSet-Cookie: a=1"),
    "NUL": with_fields("X-A: 1\0"),
    "no colon": with_fields("X-A"),
    "chunks in HTTP/1.0": response(200, CHUNKED, None, "HTTP/1.0") + chunked("ab"),
    "not HTTP": b"SSH-2.0-OpenSSH\r\n\r\n",
    "no status": b"HTTP/1.1 OK\r\n\r\n",
    "short status": response(20),
    "long status": response(2000),
    "status below 100": response("099"),
    "unknown version": response(version="HTTP/4.0"),
    "unasked 101": response(101, {"Connection": "upgrade", "Upgrade": "websocket"}, None),
}
SLOPPY_FIELDS = {
    "space before the colon": (["X-A : 1"], [("X-A", "1")]),
    "folded": (["X-A: 1", " Content-Length: 1", "\t 2"], [("X-A", "1 Content-Length: 1 2")]),
    "folded at once": (["X-A:", " 1"], [("X-A", "1")]),
    "a line of spaces": (["X-A: 1", " \t"], [("X-A", "1")]),
    "control characters": (["Set-Cookie: a=\x01\x1b\x7f"], [("Set-Cookie", "a=\x01\x1b\x7f")]),
    "no name": ([": 1"], []),
    "space in a name": (["Cache Control: none"], []),
    "a name beyond ASCII": (["X-\xe9: 1"], []),
    "a second status line": (["HTTP/1.1 200 OK: 1"], []),
    "the identity coding": (["Transfer-Encoding: identity"], []),
    "an empty coding": (["Transfer-Encoding:"], []),
    "a content coding that is none": (["Content-Encoding: utf-8"], [("Content-Encoding", "utf-8")]),
    "the same location twice": (["Location: /a"] * 2, [("Location", "/a")] * 2),
}
CUT_SHORT = {
    "nothing": b"",
    "status line": b"HTTP/1.1 200",
    "after the status line": b"HTTP/1.1 200 OK\r\n",
    "field": b"HTTP/1.1 200 OK\r\nContent-Le",
    "after a field": b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n",
    "empty line": b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r",
    "after an interim response": response(103, body=None),
}
UNFINISHED_BODIES = {
    "sized": response(200, {"Content-Length": 10}, None) + b"abc",
    "inside a chunk": CHUNKED_HEAD + b"a\r\nabc",
    "between chunks": CHUNKED_HEAD + chunked("abc", end=False),
    "inside the trailers": CHUNKED_HEAD + chunked("abc", end=False) + b"0\r\nX-Sum: 1\r\n",
}


def test_every_status_passes(link):
    for status in [200, 201, 205, 206, 226, 299, 301, 307, 400, 404, 407, 408, 417, 418, 421, 426,
                   451, 500, 502, 504, 599, 600, 999]:
        body = b"" if status == 205 else b"content"
        seen = link.relay(response(status, body=body))
        assert (seen.status, seen.body, seen.get("Proxy-Status")) == (status, body, None)


@pytest.mark.parametrize("head", [
    "HTTP/1.1 200\r\nContent-Length: 2\r\n\r\n",
    "HTTP/1.1 200 \r\nContent-Length: 2\r\n\r\n",
    "HTTP/1.1 200 tr\xe8s bien\r\ncontent-length:002\r\n\r\n",
    "HTTP/1.1 200 OK\nContent-Length: 2\n\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\n\r\n",
    "HTTP/1.1 200 O\x01K\r\nContent-Length: 2\r\n\r\n",
    "HTTP/1.1 100 Go on\r\nContent-Length: 0\r\n\r\nHTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n",
], ids=["no reason", "empty reason", "unusual", "bare LF", "the same length twice",
        "a list of one length", "a control character", "a 100 with a length"])
def test_a_sloppy_head_that_clients_accept_passes(link, head):
    seen = link.relay(head + "ok")
    assert (seen.status, seen.body, len(seen.all("Content-Length"))) == (200, b"ok", 1)


@pytest.mark.parametrize("lines, fields", SLOPPY_FIELDS.values(), ids=SLOPPY_FIELDS)
def test_a_sloppy_field_is_put_right_or_left_out(link, lines, fields):
    seen = link.relay(response(200, [*lines, "X-Last: 1"], "ok"))
    assert seen.without("via", "date", "content-length") == [*fields, ("X-Last", "1")]
    assert seen.body == b"ok"


@pytest.mark.parametrize("lines", [
    ["Transfer-Encoding: chunked"] * 2, ["Transfer-Encoding: chunked, Chunked"],
], ids=["two fields", "a list"])
def test_chunks_that_are_announced_twice_are_taken_apart_once(link, route, lines):
    route.start()
    if route.proxy.libcurl() in ((8, 6), (8, 7)):
        pytest.skip("these two releases of libcurl take them apart twice")
    assert link.relay(with_fields(*lines)).body == b"ab"
    link.assert_in_step()


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 204), ("GET", 304)])
@pytest.mark.parametrize("lines", [
    ["Content-Length: 2", "Transfer-Encoding: chunked"], ["Transfer-Encoding: gzip"],
], ids=["length and chunks", "gzip"])
def test_framing_cannot_be_ambiguous_where_there_is_no_body(link, method, status, lines):
    seen = link.relay(response(status, lines, None), method)
    assert (seen.status, seen.get("Content-Length")) == (status, None)


@pytest.mark.parametrize("data", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_head_is_a_502(link, data):
    link.relay(data).assert_error(502)
    assert link.upstream.wait_closed() == b""


@pytest.mark.parametrize("data", CUT_SHORT.values(), ids=CUT_SHORT)
def test_a_head_cut_short_is_a_502(link, data):
    link.forward()
    link.upstream.send(data).end()
    link.client.read_response().assert_error(502)


def test_a_transfer_coding_is_never_silently_dropped(link):
    head = response(200, {"Transfer-Encoding": "gzip, chunked"}, None)
    link.relay(head + chunked(gzip.compress(b"content"))).assert_error(502)


@pytest.mark.parametrize("ending", ["end", "reset"])
@pytest.mark.parametrize("data", UNFINISHED_BODIES.values(), ids=UNFINISHED_BODIES)
def test_a_body_cut_short_does_not_look_complete(link, data, ending):
    link.forward()
    link.upstream.send(data)
    head = link.client.read_head()
    getattr(link.upstream, ending)()
    with pytest.raises(ConnectionError):
        link.client.read_body(head)


def test_what_came_before_the_cut_is_delivered(link):
    link.forward()
    link.upstream.send(UNFINISHED_BODIES["sized"]).end()
    assert link.client.read_head().status == 200
    assert link.client.wait_closed() == b"abc"


@pytest.mark.parametrize("rest", ["zz\r\n", "-1\r\n", "10000000000000001\r\na\r\n"], ids=repr)
def test_a_broken_chunk_does_not_look_complete(link, rest):
    link.forward()
    link.upstream.send(UNFINISHED_BODIES["between chunks"])
    head = link.client.read_head()
    link.upstream.send(rest + "0\r\n\r\n")
    with pytest.raises(ConnectionError):
        link.client.read_body(head)


def test_a_reset_is_not_the_end_of_an_unsized_body(link):
    link.forward()
    link.upstream.send(response(body=None) + b"abc")
    head = link.client.read_head()
    link.upstream.reset()
    with pytest.raises(ConnectionError):
        link.client.read_body(head)


@pytest.mark.routes("plain", "https")
def test_an_http_1_0_client_is_reset_when_an_unsized_body_is_cut_short(link):
    link.forward(version="HTTP/1.0")
    link.upstream.send(UNFINISHED_BODIES["between chunks"])
    link.client.read_until(b"abc")
    link.upstream.end()
    with pytest.raises(ConnectionResetError):
        link.client.read_to_end()


@pytest.mark.routes("plain", "https")
@pytest.mark.parametrize("asked", [
    {"version": "HTTP/1.0"}, {"method": "PUT", "fields": {"Content-Length": 1}},
], ids=["HTTP/1.0", "during an upload"])
def test_a_client_that_half_closes_cannot_take_part_of_a_body_for_all(link, asked):
    link.client.request(**asked)
    link.upstream.read_head()
    link.upstream.send(UNFINISHED_BODIES["between chunks"])
    link.client.read_until(b"abc")
    link.client.half_close()
    with pytest.raises(ConnectionResetError):
        link.client.read_to_end()


@pytest.mark.parametrize("version", ["HTTP/1.0", "HTTP/1.1"])
def test_a_body_that_ends_with_its_connection_leaves_the_clients_open(link, version):
    link.forward()
    link.upstream.send(response(body=None, version=version) + b"content").end()
    assert link.client.read_response().body == b"content"
    del link.upstream
    link.assert_in_step()


@pytest.mark.parametrize("body, content", [
    (chunked(), b""),
    (b"00A;name=value\r\n0123456789\r\n0;last\r\n\r\n", b"0123456789"),
    (chunked(*["x"] * 3000), b"x" * 3000),
    (chunked("0\r\n\r\n" * 200000), b"0\r\n\r\n" * 200000),
    (b"2 \nab\n0 \n\n", b"ab"),
], ids=["none", "extensions", "many", "large", "spaces and bare LF"])
def test_a_chunked_body_arrives(link, body, content):
    seen = link.relay(CHUNKED_HEAD + body)
    assert seen.body == content
    assert seen.without("via", "date") in ([("Transfer-Encoding", "chunked")],
                                           [("Content-Length", str(len(content)))])
    link.assert_in_step()


@pytest.mark.parametrize("pieces", [["content"], []], ids=["after content", "alone"])
def test_response_trailers_arrive(link, pieces):
    trailers = [("X-Sum", "1"), ("X-Empty", ""), ("X-Sum", "2")]
    head = response(200, CHUNKED | {"Trailer": "X-Sum"}, None)
    seen = link.relay(head + chunked(*pieces, trailers=trailers))
    assert (seen.trailers, seen.get("Trailer"), seen.get("X-Sum")) == (trailers, "X-Sum", None)
    link.assert_in_step()


def test_an_http_1_0_client_gets_no_chunks(link):
    seen = link.relay(CHUNKED_HEAD + chunked("a", "b", trailers=["X-Sum: 1"]), version="HTTP/1.0")
    assert (seen.body, seen.get("Transfer-Encoding")) == (b"ab", None)


def test_an_http_1_0_connection_closes_after_its_answer(link):
    assert link.relay(response(body="content"), version="HTTP/1.0").body == b"content"
    assert link.client.read_to_end() == b""


def test_responses_without_a_body_get_no_framing(link):
    seen = link.relay(response(200, {"Content-Length": 2 ** 33}, None), "HEAD")
    assert seen.all("Content-Length") == [str(2 ** 33)]
    seen = link.relay(response(304, {"Content-Length": 12}, None))
    assert (seen.status, seen.all("Content-Length")) == (304, ["12"])
    seen = link.relay(response(204, body=None))
    assert (seen.status, seen.without("via", "date")) == (204, [])
    link.assert_in_step()


@pytest.mark.parametrize("method, status, fields", [
    ("GET", 304, {}), ("GET", 304, CHUNKED), ("HEAD", 200, {}), ("HEAD", 200, CHUNKED),
    ("GET", 204, CHUNKED), ("GET", 204, {"Content-Length": 0}),
], ids=repr)
def test_no_length_or_chunk_is_invented_for_an_absent_body(link, method, status, fields):
    seen = link.relay(response(status, fields, None), method)
    assert (seen.status, seen.get("Content-Length")) == (status, None)
    assert seen.get("Transfer-Encoding") in (None, fields.get("Transfer-Encoding"))
    if seen.get("Connection") == "close":
        assert link.client.read_to_end() == b""
    else:
        link.assert_in_step()


def test_an_error_for_a_head_request_has_no_body(link):
    link.forward("HEAD", "/", {"Connection": "close"})
    assert link.answer(MALFORMED["bare CR"], "HEAD").status == 502
    assert link.client.read_to_end() == b""


@pytest.mark.parametrize("fields", [CHUNKED, {}, {"Content-Length": 1000}], ids=repr)
def test_a_head_and_each_event_arrive_without_waiting_for_more(link, fields):
    link.forward()
    link.upstream.send(response(200, fields | {"Content-Type": "text/event-stream"}, None))
    assert link.client.read_head().status == 200
    for event in (b"data: one\n\n", b"data: two\n\n"):
        link.upstream.send(chunked(event, end=False) if fields is CHUNKED else event)
        link.client.read_until(event)

"""A request is forwarded with one meaning, or not at all."""

import pytest

from harness import Incomplete, chunked, response

CHUNKED = {"Transfer-Encoding": "chunked"}
LAST_CHUNK = "0\r\n\r\n"

# The fields after Host, and what follows the head.
AMBIGUOUS = {
    "two lengths": (["Content-Length: 1", "Content-Length: 2"], "ab"),
    "a list of lengths": (["Content-Length: 1, 2"], "ab"),
    "signed length": (["Content-Length: +2"], "ab"),
    "negative length": (["Content-Length: -1"], "ab"),
    "hexadecimal length": (["Content-Length: 0x2"], "ab"),
    "empty length": (["Content-Length:"], "ab"),
    "length and chunks": (["Content-Length: 5", "Transfer-Encoding: chunked"], LAST_CHUNK),
    "chunks and length": (["Transfer-Encoding: chunked", "Content-Length: 5"], LAST_CHUNK),
    "two hosts": (["Host: other"], ""),
    "space before the colon": (["Content-Length : 2"], "ab"),
    "tab before the colon": (["Transfer-Encoding\t: chunked"], LAST_CHUNK),
    "bare CR in a value": (["X-A: 1\rX-B: 2"], ""),
    "control byte in a value": (["X-A: \x01"], ""),
    "control byte in a name": (["X\x01A: 1"], ""),
    "separator in a name": (["X(A): 1"], ""),
    "non-ASCII name": (["X-\xe9: 1"], ""),
    "no colon": (["X-A"], ""),
}


def assert_refused(link, *statuses):
    """What follows a request whose end is in doubt must not be taken for the next one."""
    assert link.client.read_response().status in statuses
    assert b"HTTP/1.1 2" not in link.client.wait_closed()
    assert link.origin.connections == 0


@pytest.mark.parametrize("fields, rest", AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_request_is_refused(link, fields, rest):
    client = link.client
    client.send(client.format("POST", "/", fields) + rest.encode() + client.format())
    assert_refused(link, 400)


def test_a_length_that_overflows_is_refused(link):
    link.client.request("POST", "/", {"Content-Length": 2 ** 64 + 2}).send("ab")
    assert_refused(link, 400, 413)


@pytest.mark.parametrize("length", [2 ** 63, 2 ** 64 - 1])
def test_a_length_that_could_pass_for_unknown_is_refused(link, length):
    link.client.request("POST", "/", {"Content-Length": length})
    assert_refused(link, 400, 413)


@pytest.mark.parametrize("codings", [
    ["gzip"], ["gzip, chunked"], ["chunked, gzip"], ["identity"], ["xchunked"], [""],
    ["chunked", "chunked"], ["chunked", "identity"],
], ids=repr)
def test_only_the_chunked_coding_is_accepted(link, codings):
    fields = [("Transfer-Encoding", coding) for coding in codings]
    link.client.send(link.client.format("POST", "/", fields) + chunked("a"))
    assert_refused(link, 400, 501)


@pytest.mark.parametrize("space", [" ", "\t"], ids=repr)
def test_space_after_chunked_does_not_turn_the_chunks_into_content(route, space):
    origin = route.http_origin(lambda seen: response(body=seen.body))
    client = route.connect(origin)
    client.send(client.format("POST", "/", {"Transfer-Encoding": "chunked" + space}) + chunked("a"))
    answer = client.read_response()
    assert (answer.status, answer.body) == (200, b"a") or answer.status == 400


def test_head_cannot_have_a_body(link):
    link.client.request("HEAD", body=link.client.format())
    assert link.client.read_response("HEAD").status == 400
    assert (link.client.wait_closed(), link.origin.connections) == (b"", 0)


def test_http_1_0_cannot_be_chunked(link):
    link.client.send(link.client.format("POST", "/", CHUNKED, version="HTTP/1.0") + chunked("a"))
    assert_refused(link, 400)


@pytest.mark.parametrize("method, path", [
    ("G\x01T", "/"), ("G(T", "/"), ("GET", "/a\rb"), ("GET", "/a\x01"), ("GET", "/a\x7f"),
], ids=repr)
def test_a_malformed_request_line_is_refused(link, method, path):
    link.client.request(method, path)
    assert_refused(link, 400)


@pytest.mark.parametrize("path", ["/a b", "/a\tb"], ids=repr)
def test_a_target_with_a_space_is_refused_or_redirected(link, path):
    link.client.request("GET", path)
    assert_refused(link, 400, 301)  # RFC 9112, 3.2


@pytest.mark.parametrize("name, first, second, rest", [
    ("X-A", "1", "2", ""), ("Content-", "2", "Length", "ab"),
    ("Transfer-Encoding", "", "chunked", LAST_CHUNK),
], ids=["value", "name", "framing"])
def test_a_folded_field_is_refused_or_joined_by_spaces(route, name, first, second, rest):
    origin = route.http_origin()
    client = route.connect(origin).request("POST", "/", [f"{name}: {first}", f" {second}"])
    status = client.send(rest).read_response().status
    assert (status, len(origin.requests)) in [(400, 0), (200, 1)]  # RFC 9112, 5.2
    for seen in origin.requests:
        assert (seen.get(name).split(), seen.body) == (f"{first} {second}".split(), b"")


@pytest.mark.parametrize("version", ["HTTP/2.0", "HTTP/0.9", "HTTP/1", "ICY"])
def test_other_versions_are_refused(link, version):
    link.client.request(version=version)
    assert_refused(link, 400, 505)


def test_http_1_1_needs_a_host_field(link):
    link.client.send(f"GET {link.client.prefix}/ HTTP/1.1\r\n\r\n")
    answer = link.client.read_response()
    assert (answer.status, "Host" in answer.text, link.origin.connections) == (400, True, 0)


@pytest.mark.parametrize("line", ["X-A: 1\0X-B: 2", "X-A: 1\nX-B: 2", "\0X-A: 1", ": 1"], ids=repr)
def test_what_a_lenient_parser_lets_by_is_forwarded_well_formed(route, line):
    origin = route.http_origin()
    status = route.connect(origin).fetch("GET", "/", ["X-First: 1", line]).status
    assert (status, len(origin.requests)) in [(400, 0), (200, 1)]
    for seen in origin.requests:
        assert b"\0" not in seen.head and all(seen.names)


def test_empty_lines_before_a_request_are_ignored(link):
    link.forward("POST", body="content")
    link.answer(response())
    link.client.send("\r\n")
    link.assert_in_step()


@pytest.mark.parametrize("body, content", [
    (chunked("one", "two"), b"onetwo"),
    (chunked(), b""),
    (b"00A;name=value\r\n0123456789\r\n0;last\r\n\r\n", b"0123456789"),
    (chunked(*["x"] * 3000), b"x" * 3000),
    (chunked(LAST_CHUNK * 50000), LAST_CHUNK.encode() * 50000),
], ids=["two", "none", "extensions", "many", "large"])
def test_a_chunked_upload_arrives(route, body, content):
    origin = route.http_origin()
    client = route.connect(origin)
    client.send(client.format("POST", "/", {"Transfer-Encoding": "Chunked"}) + body)
    assert client.read_response().status == 200
    assert client.fetch("GET", "/next").text == "/next"
    assert (origin.requests[0].body, origin.connections) == (content, 1)


@pytest.mark.parametrize("pieces", [["content"], []], ids=["after content", "alone"])
def test_request_trailers_arrive(link, pieces):
    trailers = [("X-Sum", "1"), ("X-More", "2")]
    link.client.request("POST", "/", CHUNKED | {"Trailer": "X-Sum, X-More"})
    link.client.send(chunked(*pieces, trailers=trailers))
    seen = link.upstream.read_request()
    assert (seen.trailers, seen.get("Trailer")) == (trailers, "X-Sum, X-More")
    assert "x-sum" not in seen.names


def test_a_trailer_cannot_carry_a_bare_cr_to_the_origin(link):
    link.client.request("POST", "/", CHUNKED).send(chunked("a", end=False))
    link.upstream.read_until(b"\r\na\r\n")
    link.client.send(chunked(trailers=["X-A: 1\rX-B: 2"])).half_close()
    assert b"\rX-B" not in link.upstream.wait_closed()


@pytest.mark.parametrize("rest", [
    "zz\r\n", "-1\r\n", "1\r\nabc\r\n", "10000000000000001\r\na\r\n"], ids=repr)
def test_a_broken_chunk_never_completes_the_request(link, rest):
    link.client.request("POST", "/", CHUNKED).send(chunked("a", end=False))
    head = link.upstream.read_head()
    link.client.send(rest + LAST_CHUNK)
    with pytest.raises(ConnectionError):
        link.upstream.read_body(head)
    assert link.client.wait_closed()[:12] in (b"HTTP/1.1 400", b"HTTP/1.1 413", b"")


@pytest.mark.parametrize("fields, part", [
    ({"Content-Length": 10}, b"abc"), (CHUNKED, chunked("abc", end=False)),
], ids=["sized", "chunks"])
def test_an_abandoned_upload_does_not_look_complete(link, fields, part):
    link.client.request("POST", "/", fields).send(part)
    head = link.upstream.read_head()
    link.client.close()
    with pytest.raises((Incomplete, ConnectionResetError)):
        link.upstream.read_body(head)


def test_an_upload_is_passed_on_as_it_comes(link):
    link.client.request("POST", "/", CHUNKED)
    link.upstream.read_head()
    for piece in (b"one", b"two"):
        link.client.send(chunked(piece, end=False))
        assert link.upstream.read_chunk() == piece


def test_pipelined_requests_are_answered_in_order(route):
    origin = route.http_origin(lambda seen: response(body=seen.target + seen.text))
    client = route.connect(origin)
    client.send(b"".join([
        *(client.format("GET", f"/{number}") for number in range(10)),
        client.format("POST", "/sized", body="!"),
        client.format("POST", "/chunks", CHUNKED) + chunked("!"),
        client.format("GET", "/last", {"Connection": "close"})]))
    expected = [f"/{number}" for number in range(10)] + ["/sized!", "/chunks!", "/last"]
    assert [client.read_response().text for _ in expected] == expected
    assert client.read_to_end() == b""

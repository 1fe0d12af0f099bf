"""End-to-end fields pass unchanged in both directions, and hop-by-hop fields do not pass."""

import gzip

import email.utils
import time

import pytest

from harness import request, response

ODD_FIELDS = [
    ("x-lower", "a"), ("X-UPPER", "b"), ("X-Twice", "1"), ("X-Between", "-"), ("X-Twice", "2"),
    ("X-Empty", ""), ("X-Semicolon", ";"), ("X-Colon", ": a:b"), ("X-Spaces", "a  \t b"),
    ("X-Bytes", "\x80\xc3\xa9\xff"), ("X-Format", "%s%n"), ("!#$%&'*+-.^_`|~", "token"),
]
# libcurl has ideas of its own about each of these.
USER_AGENT_FIELDS = [
    "Accept", "Accept-Encoding", "Authorization", "Content-Type", "Content-Range", "Cookie",
    "If-Modified-Since", "Range", "Referer", "User-Agent", "Alt-Used",
]


def test_nothing_is_added_to_a_request_but_via(link):
    body = bytes(range(256)) * 8192
    seen = link.forward("POST", "/", ["X-Empty:"], body)
    assert sorted(seen.without("via")) == [
        ("Content-Length", str(len(body))), ("Host", link.origin.authority), ("X-Empty", "")]
    assert seen.body == body


def test_nothing_is_added_to_a_response_but_via_and_date(link):
    seen = link.relay(response(body="content"))
    assert seen.without("via", "date") == [("Content-Length", "7")]


def test_request_fields_keep_their_order_case_and_bytes(link):
    assert link.forward("GET", "/", ODD_FIELDS).without("host", "via") == ODD_FIELDS


@pytest.mark.parametrize("method, body", [("GET", ""), ("DELETE", "content"), ("PUT", "content")])
def test_all_that_a_client_may_have_signed_arrives_as_it_was_sent(link, method, body):
    fields = [("x-amz-date", "20260101T000000Z"), ("content-length", str(len(body))),
              ("expect", "100-continue"), ("hOST", link.origin.authority), ("accept", "*/*"),
              ("content-encoding", "aws-chunked"), ("range", "bytes=0-9"), ("user-agent", "a  b"),
              ("x-forwarded-for", "192.0.2.1"), ("max-forwards", "3"), ("trailer", "x-sum")]
    target = "/a%2fb//c/../%7E?b=%20&a&a=+"
    link.client.send(request(method, link.client.prefix + target, fields) + body.encode())
    seen = link.upstream.read_request()
    assert (seen.target, seen.without("via"), seen.text) == (target, fields, body)


def test_a_request_that_needed_no_host_field_is_given_one(link):
    link.client.send(request("GET", link.client.prefix + "/", version="HTTP/1.0"))
    assert link.upstream.read_request().all("Host") == [link.origin.authority]


def test_the_origin_hears_that_the_client_accepts_trailers(link):
    seen = link.forward("GET", "/", {"TE": "gzip, trailers", "Connection": "TE"})
    assert seen.without("host", "via") == [("TE", "trailers"), ("Connection", "TE")]


def test_response_fields_keep_their_order_case_and_bytes(link):
    fields = [("Set-Cookie", "b=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT"), *ODD_FIELDS,
              ("Set-Cookie", "a=2"), ("Server", "origin"), ("Content-Type", "")]
    assert link.relay(response(200, fields)).without("via", "date", "content-length") == fields


@pytest.mark.parametrize("values", [["one"], [""], ["one", "two"]], ids=["once", "empty", "twice"])
def test_fields_that_user_agents_set_are_the_clients_own(link, values):
    fields = [(name, value) for name in USER_AGENT_FIELDS for value in values]
    seen = link.forward("POST", "/", fields, "content")
    assert seen.without("host", "via", "content-length") == fields


def test_cookies_are_not_rewritten(link):
    for cookie in ['a=1;b="x; y";;  c', "=", '"', "a=1, b=2", "; ".join(["k=v"] * 150)]:
        assert link.forward("GET", "/", {"Cookie": cookie}).all("Cookie") == [cookie]
        link.answer(response())


def test_space_around_a_value_is_not_part_of_it(link):
    assert link.forward("GET", "/", ["X-A:a", "X-B: \t b \t"]).without("host", "via") == [
        ("X-A", "a"), ("X-B", "b")]
    assert link.answer(response(200, ["Content-Length: \t2 \t"], None) + b"ok").body == b"ok"


def test_the_origins_date_is_kept(link):
    date = "Sun, 06 Nov 1994 08:49:37 GMT"
    assert link.relay(response(200, {"Date": date})).all("Date") == [date]


@pytest.mark.parametrize("undated", [response(), response(304, body=None)], ids=["200", "304"])
def test_a_missing_date_is_added(link, undated):
    [date] = link.relay(undated).all("Date")
    assert abs(email.utils.parsedate_to_datetime(date).timestamp() - time.time()) < 60


def test_hop_by_hop_request_fields_stop(link):
    seen = link.forward("GET", "/", [
        "X-Before: 1", "Connection: keep-alive,x-UP ,, X-Before", "Connection: x-other", "X-Up: 1",
        "X-Up: 2", "X-Other: 1", "X-Upper: stays", "Keep-Alive: timeout=5", "TE: gzip",
        "Proxy-Authorization: Basic dTpw", "Proxy-Connection: keep-alive"])
    assert seen.without("host", "via") == [("X-Upper", "stays")]


def test_hop_by_hop_response_fields_stop(link):
    seen = link.relay(response(200, [
        "X-Before: 1", "Connection: x-DOWN, x-before", "Connection: x-other", "X-Down: 1",
        "X-Other: 1", "X-Downer: stays", "Keep-Alive: timeout=5", "Proxy-Connection: keep-alive",
        "Proxy-Authenticate: Basic", "Upgrade: h2c"]))
    assert seen.without("via", "date", "content-length") == [("X-Downer", "stays")]


def test_connection_cannot_strip_the_framing(link):
    hidden = "GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n"
    seen = link.forward("POST", "/", {"Connection": "content-length, host"}, hidden)
    assert (seen.text, seen.all("Host")) == (hidden, [link.origin.authority])
    assert link.answer(response(200, {"Connection": "content-length"}, "ok")).body == b"ok"
    link.assert_in_step()


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_via_is_appended_with_the_version_received(link, route, version):
    earlier = {"Via": "1.1 earlier (a comment)"}
    seen = [link.forward("GET", "/", earlier, version=f"HTTP/{version}"),
            link.answer(response(200, earlier, version=f"HTTP/{version}"))]
    for message in seen:
        first, *added = message.get("Via").split(", ")
        assert first == earlier["Via"]
        assert [entry.split(" ")[0] for entry in added] == [version] * route.adds_via


def test_content_codings_are_left_alone(link):
    packed = gzip.compress(b"content" * 100)
    fields = {"Content-Encoding": "gzip"}
    assert link.forward("PUT", "/", fields | {"Accept-Encoding": "gzip"}, packed).body == packed
    seen = link.answer(response(200, fields, packed))
    assert (seen.body, seen.get("Content-Encoding")) == (packed, "gzip")


@pytest.mark.parametrize("status, name, value", [
    (302, "Location", "/elsewhere"),
    (401, "WWW-Authenticate", 'Digest realm="a", nonce="b"'),
    (200, "Set-Cookie", "session=1"),
    (200, "Alt-Svc", 'h2=":1"'),
    (200, "Strict-Transport-Security", "max-age=1000"),
    (200, "Cache-Control", "public, max-age=1000"),
    (206, "Content-Range", "bytes 5-11/100"),
])
def test_the_proxy_does_not_act_as_a_user_agent(link, status, name, value):
    seen = link.relay(response(status, {name: value}, "content"))
    assert (seen.status, seen.all(name), seen.body) == (status, [value], b"content")
    again = link.forward()
    assert (again.target, again.without("host", "via")) == ("/", [])

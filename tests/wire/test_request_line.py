"""Methods and targets arrive as they were written, at the host that they name."""

import pytest

from harness import request, response

absolute_form = pytest.mark.routes("plain")

PATHS = [
    "/a%2Fb/../c//d%7e?x=1+2&x=%zz&y", "/?", "//", "//other.test/x", "/..", "/./.", "/%2e%2e/",
    "/%00", "/%", "/?%", "/?&&=&=", "/a;b=c,d", "/a\\b", "/[a]{b}|^`\"<>", "/@:", "/*",
    "/caf\xc3\xa9?\xff", "/http://a.test/", "/?u=http://a.test/?b", "/status", "/" + "x" * 8000,
    "/?" + "&".join(f"a{n}=1" for n in range(300)),
]
METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "M-SEARCH", "head"]


def test_targets_pass_byte_for_byte(link):
    for path in PATHS:
        assert link.forward("GET", path).line == f"GET {path} HTTP/1.1"
        assert link.answer(response()).status == 200


@pytest.mark.parametrize("body", [None, b"", b"content"])
def test_every_method_passes_with_the_body_it_had(link, body):
    for method in METHODS:
        seen = link.forward(method, "/", body=body)
        assert (seen.method, seen.body) == (method, body or b"")
        assert seen.get("Content-Length") == (None if body is None else str(len(body)))
        assert seen.get("Transfer-Encoding") is None
        assert link.answer(response(body="answer")).body == b"answer"


@absolute_form
@pytest.mark.parametrize("method, written, forwarded", [
    ("GET", "", "/"), ("GET", "?a=1", "/?a=1"), ("OPTIONS", "", "*"), ("OPTIONS", "/", "/"),
    ("OPTIONS", "?a", "/?a"),
])
def test_an_empty_path_is_filled_in(link, method, written, forwarded):
    assert link.forward(method, written).target == forwarded


def test_an_ipv6_host_keeps_its_brackets_and_port(new_link, network):
    link = new_link(address="::1")
    assert link.forward().all("Host") == [f"[::1]:{link.origin.port}"]
    assert link.answer(response()).status == 200


@pytest.mark.parametrize("authority", ["a.test", "a.test:80", "A.Test", "a.test.", "a_b.test"])
def test_host_is_spelt_as_the_client_spelt_it(headgate, http_origin, network, authority):
    origin = http_origin(port=80)
    client = headgate().connect().send(request("GET", f"HTTP://{authority}/", {"Host": authority}))
    assert client.read_response().status == 200
    assert origin.requests[0].all("Host") == [authority]


def test_the_target_overrules_the_host_field(headgate, http_origin):
    named, other = http_origin(), http_origin()
    client = headgate().connect().send(request("GET", named.url(), {"Host": other.authority}))
    assert client.read_response().status == 200
    assert named.requests[0].all("Host") == [named.authority]
    assert other.connections == 0


def test_http_1_0_needs_no_host_field(headgate, http_origin):
    origin = http_origin()
    client = headgate().connect().send(request("GET", origin.url(), version="HTTP/1.0"))
    assert client.read_response().status == 200
    assert origin.requests[0].all("Host") == [origin.authority]


def test_one_connection_reaches_several_hosts(headgate, http_origin):
    origins = [http_origin(), http_origin()]
    client = headgate().connect()
    for number in range(4):
        origin = origins[number % 2]
        client.send(request("GET", origin.url(f"/{number}"), {"Host": origin.authority}))
        assert client.read_response().text == f"/{number}"
    assert [origin.targets for origin in origins] == [["/0", "/2"], ["/1", "/3"]]


def test_credentials_in_a_target_never_reach_an_origin_or_the_log(headgate, http_origin):
    origin, proxy = http_origin(), headgate()
    target = f"http://user:hunter2@{origin.authority}/"
    answer = proxy.connect().send(request("GET", target, {"Host": "a"})).read_response()
    answer.assert_error(400)
    proxy.stop()
    assert origin.connections == 0
    assert "hunter2" not in answer.text + proxy.log


def test_malformed_targets_are_refused(headgate, http_origin, network):
    origin, proxy = http_origin(), headgate()
    port = origin.port
    for target in [
        "http://", "http:///", f"http://:{port}/", f"http:/127.0.0.1:{port}/", f"127.0.0.1:{port}",
        "http://127.0.0.1:0/", f"http://127.0.0.1:{port + 65536}/", f"http://127.0.0.1:+{port}/",
        f"http://127.0.0.1:{port}x/", f"http://127.0.0.1:{port}:1/", f"http://[::1:{port}/",
        f"http://[a.test]:{port}/", f"http://::1:{port}/", f"http://a..test:{port}/",
        f"http://a.test\\@127.0.0.1:{port}/", f"http://{'a' * 300}.test:{port}/", "http://./",
    ]:
        answer = proxy.connect().send(request("GET", target, {"Host": "a"})).read_response()
        assert answer.status in (400, 501), target
        answer.assert_error(answer.status)
    assert (origin.connections, network.queries) == (0, [])


def test_only_http_and_https_are_spoken(headgate, http_origin, tmp_path):
    origin, proxy = http_origin(), headgate()
    (tmp_path / "file").write_text("private")
    targets = [f"{scheme}://{origin.authority}/" for scheme in ("ftp", "gopher", "dict", "httpx")]
    for target in [*targets, f"file://localhost{tmp_path}/file"]:
        answer = proxy.connect().send(request("GET", target, {"Host": "a"})).read_response()
        answer.assert_error(501)
    assert origin.connections == 0


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "2130706433", "itself.test"])
def test_a_request_for_the_proxy_itself_ends_promptly(headgate, network, name):
    proxy = headgate(max_requests=1)
    authority = f"{name}:{proxy.port}"
    client = proxy.connect().send(request("GET", f"http://{authority}/x", {"Host": authority}))
    client.read_response().assert_error(508, "proxy_loop_detected")


@pytest.mark.parametrize("method", ["OPTIONS", "TRACE"])
def test_max_forwards_counts_down(link, method):
    assert link.forward(method, "/", {"Max-Forwards": "10"}).all("Max-Forwards") == ["9"]


@pytest.mark.parametrize("method", ["OPTIONS", "TRACE"])
def test_max_forwards_of_zero_stops_at_the_proxy(link, method):
    answer = link.client.fetch(method, "/", {"Max-Forwards": "0", "Cookie": "hunter2"})
    assert answer.status in (200, 204, 501)
    assert b"hunter2" not in answer.body
    assert link.origin.connections == 0


def test_max_forwards_means_nothing_to_other_methods(link):
    assert link.forward("GET", "/", {"Max-Forwards": "0"}).all("Max-Forwards") == ["0"]


@pytest.mark.parametrize("opening", [b"\x05\x01\x00", b"\x16\x03\x01\x02\x00\x01\n\x00", b""],
                         ids=["SOCKS", "TLS", "nothing"])
def test_a_client_of_another_protocol_is_explained_in_the_log(headgate, opening):
    proxy = headgate(timeouts={"request_head": 0.1})
    proxy.connect().send(opening).wait_closed()
    proxy.stop()
    assert ("must begin with http://" in proxy.log) == bool(opening)

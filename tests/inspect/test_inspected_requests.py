"""Requests inside an inspected tunnel. tests/wire and tests/limits cover the rest of their life."""

import random
import signal
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from harness import PATIENCE, free_port, in_background, request, response, wait_until
from inspecting import ask_for_key_update, client_hello, presented

pytestmark = pytest.mark.routes("inspected")

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


def test_neither_end_sees_a_trace_of_the_proxy(link):
    seen = link.forward("GET", "/a?b", {"X-A": "1"})
    assert (seen.line, seen.fields) == (
        "GET /a?b HTTP/1.1", [("Host", link.origin.authority), ("X-A", "1")])
    assert link.answer(response(200, {"X-B": "2"})).without("date", "content-length") == \
        [("X-B", "2")]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
@pytest.mark.parametrize("offered, chosen", [
    ([], None), (["http/1.1"], "http/1.1"), (["imap", "http/1.1"], "http/1.1")], ids=repr)
def test_a_client_without_http2_is_served_http_1_1(route, version, offered, chosen):
    route.start()
    route.trust.maximum_version = version
    route.trust.set_alpn_protocols(offered)
    client = route.connect(route.http_origin())
    assert client.socket.selected_alpn_protocol() == chosen
    assert client.fetch("GET", "/a").text == "/a"


@pytest.mark.parametrize("name, address", [
    ("a.test", "127.0.0.1"), (".".join(["x" * 60] * 4) + ".test", "127.0.0.1"),
    ("127.0.0.2", "127.0.0.2"), ("::1", "::1"),
], ids=["name", "longest name", "IPv4", "IPv6"])
def test_the_certificate_is_for_the_host_alone_and_passes_strict_checks(route, network, name,
                                                                        address):
    tls = route.ca.server_context("origin", name)
    client = route.connect(route.http_origin(name=name, address=address, tls=tls))
    (kind, value), = client.socket.getpeercert()["subjectAltName"]
    assert (kind, value) in [("DNS", name), ("IP Address", name.replace("::", "0:" * 7))]
    assert client.fetch().status == 200


def test_a_hosts_certificate_is_made_once(route, network):
    first, again, other = (presented(route.connect(route.raw_origin(name=name)))
                           for name in ("a.test", "a.test", "b.test"))
    assert first == again and first.serial_number != other.serial_number


def test_requests_go_only_to_the_host_that_the_connect_named(route):
    named, other = route.http_origin(), route.http_origin()
    client = route.connect(named)

    def fetch(method, target):
        return client.send(request(method, target, {"Host": other.authority})).read_response()

    assert fetch("GET", "/status").text == "/status"
    fetch("GET", other.url()).assert_error(403)
    assert client.fetch("GET", named.url("/own")).text == "/own"
    fetch("CONNECT", other.authority).assert_error(501)
    assert (named.targets, other.connections) == (["/status", "/own"], 0)


def test_access_rules_bind_the_connect_and_each_request(route, network):
    origin = route.http_origin(name="a.test")
    client = route.connect(origin)
    assert client.fetch().status == 200
    route.proxy.configure(**route.settings({"access": {"deny": "a.test"}}))
    assert route.proxy.command("reload").returncode == 0

    client.fetch().assert_error(403)
    connect = request("CONNECT", origin.authority, {"Host": origin.authority})
    route.proxy.connect().send(connect).read_response("CONNECT").assert_error(403)
    assert len(origin.requests) == 1


@pytest.mark.parametrize("fields", [{}, UPGRADE], ids=["request", "websocket"])
@pytest.mark.parametrize("names, flaws, reason", [
    (["127.0.0.1"], {"expired": True}, "expired"),
    (["127.0.0.1"], {"self_signed": True}, "self-signed"),
    (["other.test"], {}, "no alternative certificate subject name matches"),
], ids=["expired", "self-signed", "wrongly named"])
def test_an_origin_that_fails_verification_is_sent_nothing(route, names, flaws, reason, fields):
    origin = route.http_origin(tls=route.ca.server_context(*names, **flaws))
    route.connect(origin).fetch("GET", "/", fields).assert_error(
        502, "tls_certificate_error", reason)
    assert origin.connections == 1 and not origin.requests


def test_an_origin_with_an_unknown_ca_is_refused_and_the_setting_named(route, ca, tmp_path):
    route.start(upstream={"ca_file": type(ca)(tmp_path).issue("unrelated", self_signed=True)})
    origin = route.http_origin()
    route.connect(origin).fetch().assert_error(502, "tls_certificate_error", "upstream.ca_file")
    assert not origin.requests


def test_an_origin_out_of_reach_is_a_502_inside_the_tunnel(route):
    proxy = route.start()
    authority = f"127.0.0.1:{free_port()}"
    wire = proxy.tunnel(authority).start_tls(route.trust, "127.0.0.1")
    wire.send(request("GET", "/", {"Host": authority})).read_response().assert_error(
        502, "connection_refused")


def test_the_access_log_has_a_line_for_each_request_and_none_for_the_tunnel(route, tmp_path):
    proxy = route.start(access_log=tmp_path / "log")
    client = route.connect(route.http_origin())
    for path in ("/first?secret", "/second"):
        client.fetch("GET", path)
    client.close()
    proxy.stop()
    first, second = (tmp_path / "log").read_text().splitlines()
    assert "/first" in first and "secret" not in first and "/second" in second


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
def test_the_connection_outlasts_answers_without_a_length(route, version):
    route.start()
    route.trust.maximum_version = version
    client = route.connect(route.http_origin(
        lambda seen: response(304, body=None) if seen.target == "/same" else response(body="new")))
    answers = [client.fetch("GET", path) for path in ["/new", "/same", "/same"] * 20]
    assert [(seen.status, seen.get("Content-Length"), seen.body) for seen in answers] == \
        [(200, "3", b"new"), (304, None, b""), (304, None, b"")] * 20


def test_frames_on_a_used_connection_are_not_held_back(link):
    """The kernel would hold each for 200 ms on a corked socket, and 200 would outlast patience."""
    link.relay(response(200, {"Connection": "close"}, "content"))
    del link.upstream
    link.relay(response(101, UPGRADE, None), fields=UPGRADE)

    def converse():
        for _ in range(200):
            link.upstream.send("frame")
            assert link.client.read(5) == b"frame"

    in_background(converse).result(PATIENCE)


@pytest.mark.parametrize("version, fields", [("HTTP/1.1", {"Connection": "close"}),
                                             ("HTTP/1.0", {})])
@pytest.mark.parametrize("framing", [{"Content-Length": 7}, {}], ids=["sized", "unsized"])
def test_an_orderly_close_is_announced(link, version, fields, framing):
    link.client.socket.suppress_ragged_eofs = False
    link.forward("GET", "/", fields, version=version)
    link.upstream.send(response(200, framing, None) + b"content").end()
    assert link.client.read_response().body == b"content"
    assert link.client.read_to_end() == b""
    assert link.client.socket.unwrap()


def test_a_key_update_in_front_of_a_request_is_read_past(route):
    proxy, origin = route.start(), route.http_origin()
    with subprocess.Popen(["openssl", "s_client", "-proxy", proxy.authority, "-connect",
                           origin.authority, "-brief"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0) as client:
        def say(data, until):
            client.stdin.write(data)
            in_background(lambda: next(line for line in client.stdout if until in line)).result(
                PATIENCE)

        try:
            say(request("GET", "/first", {"Host": origin.authority}), b" 200 ")
            with proxy.frozen():  # so that it finds both at once
                say(b"K\n", b"KEYUPDATE")
                client.stdin.write(request("GET", "/second", {"Host": origin.authority}))
                wait_until(lambda: unread_by(proxy) > 60, "the request to be sent")
            say(b"", b" 200 ")
        finally:
            client.kill()
    assert origin.targets == ["/first", "/second"]


@pytest.mark.parametrize("start, answer", [
    (("GET", "/", UPGRADE), response(101, UPGRADE, None)),
    (("PUT", "/", {"Content-Length": 1}), response(200, {"Content-Length": 10**9}, None)),
    (("GET", "/"), response(200, {"Content-Length": 10**9}, None)),
], ids=["websocket", "during an upload", "download"])
def test_a_key_update_during_a_blocked_write_repeats_nothing(link, route, start, answer):
    data = random.Random(0).randbytes(20_000_000)
    link.client.request(*start)
    link.upstream.read_head()
    link.upstream.send(answer)
    link.client.read_head()
    in_background(link.upstream.send, data)
    wait_until_at_rest(route.proxy)
    ask_for_key_update(link.client)
    wait_until_at_rest(route.proxy)
    assert link.client.read(len(data)) == data


def wait_until_at_rest(proxy):
    def sleeps_on():
        before = proxy.context_switches()
        time.sleep(0.1)
        return proxy.context_switches() - before < 3  # a sanitizer has a thread that wakes

    wait_until(sleeps_on, "the proxy to have nothing that it can do")


def unread_by(proxy):
    """The bytes that wait in the sockets on the proxy's port."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(int(row[4].partition(":")[2], 16) for row in rows
               if row[1].endswith(f":{proxy.port:04X}"))


def test_a_drain_finishes_calls_and_closes_the_rest(route):
    proxy = route.start(max_requests=1)
    origin = route.http_origin(held=True)
    idle = route.connect(origin).request()
    origin.release()
    idle.read_response()
    running, waiting = (route.connect(origin).request() for _ in range(2))
    silent = proxy.tunnel(origin.authority)
    stalled = proxy.tunnel(origin.authority).send(client_hello())
    stalled.read_some()
    proxy.wait_status(running=1, queued=1)

    proxy.process.send_signal(signal.SIGTERM)
    assert idle.read_to_end() == silent.wait_closed() == b""
    stalled.wait_closed()
    origin.release_all()
    for client in (running, waiting):
        seen = client.read_response()
        assert (seen.status, seen.get("Connection")) == (200, "close")
    proxy.wait_exit()
    assert "inspection certificate" not in proxy.log


def test_a_password_is_asked_of_the_connect_alone(route, tmp_path):
    digest = subprocess.check_output(["openssl", "passwd", "-6", "secret"], text=True)
    (tmp_path / "passwords").write_text(f"user:{digest}")
    proxy = route.start(access={"password_file": tmp_path / "passwords"})
    origin = route.http_origin()
    (tmp_path / "ca.pem").write_text(proxy.command("ca").stdout)

    def fetch(*options):
        return subprocess.run(["curl", "-qsS", "--proxy", proxy.url, "--cacert", "ca.pem", *options,
                               origin.url("/a")], cwd=tmp_path, capture_output=True, text=True)

    assert "407" in fetch().stderr and fetch("--proxy-user", "user:secret").stdout == "/a"
    assert [seen.get("Proxy-Authorization") for seen in origin.requests] == [None]
    proxy.stop()


def test_a_parent_is_asked_for_a_tunnel_and_sees_no_request(route, network, raw_origin):
    parent = raw_origin()
    route.start(upstream={"proxy": parent.url("")})
    origin = route.raw_origin(name="a.test")
    client = route.connect(origin).request("GET", "/secret")
    upstream = parent.accept()
    assert upstream.read_head().line == f"CONNECT {origin.authority} HTTP/1.1"
    upstream.send(response(200, body=None)).start_tls(origin.tls)
    assert upstream.read_request().target == "/secret"
    upstream.send(response(body="content"))
    assert client.read_response().body == b"content"


def test_workers_share_the_certificates(route, network):
    proxy = route.start(workers=2)
    origins = [route.http_origin(name=f"host{number}.test") for number in range(4)]
    for _ in range(300):  # enough to start a second worker
        proxy.connect()
    proxy.wait_status(workers=2)
    for wire in proxy.wires[:200]:  # so that both take on new clients
        wire.close()

    def visit():
        return [presented(client) for client in map(route.connect, origins * 10)
                if client.fetch().status == 200]

    seen = [each for visits in [in_background(visit) for _ in range(6)] for each in visits.result()]
    assert (len(seen), len(set(seen))) == (240, 4)

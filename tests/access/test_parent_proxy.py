"""upstream.proxy, with a real Squid and a real SOCKS5 server as parents."""

import contextlib
import select
import shutil
import socket
import subprocess
import uuid

import pytest
from harness import PATIENCE, RawOrigin, Wire, free_port, request, response, wait_until

PARENTS_ADDRESS = "127.0.0.9"  # from which they connect, so that an origin can tell
PASSWORD, QUOTED_PASSWORD = "se@sa/me", "se%40sa%2Fme"
BOTH_WAYS = pytest.mark.parametrize("method", ["GET", "CONNECT"])


def squid(port, directory):
    subprocess.run(["htpasswd", "-cb", directory / "users", "user", PASSWORD], check=True)
    (directory / "squid.conf").write_text(f"""
        http_port 127.0.0.1:{port}
        tcp_outgoing_address {PARENTS_ADDRESS}
        auth_param basic program /usr/lib/squid/basic_ncsa_auth {directory}/users
        acl users proxy_auth REQUIRED
        http_access allow users
        cache deny all
        visible_hostname parent.test
        pid_filename none
        access_log none
        cache_log {directory}/cache.log
        netdb_filename none
        pinger_enable off
        shutdown_lifetime 0 seconds
    """)
    # As root it would change to a user who cannot read the directory, or who does not exist.
    return ["unshare", "--map-user=65534", "--map-group=65534",
            shutil.which("squid", path="/usr/sbin:/usr/bin"), "-N", "-n", uuid.uuid4().hex[:16],
            "-f", directory / "squid.conf"]


class TlsFront(RawOrigin):
    """Puts TLS in front of a parent, which Debian's Squid cannot do for itself."""

    def __init__(self, port, context):
        def relay(outer):
            with Wire.to(("127.0.0.1", port)) as inner:
                peers = {outer.socket: inner, inner.socket: outer}
                while data := (ready := select.select(peers, [], [])[0][0]).recv(1 << 16):
                    peers[ready].send(data)

        super().__init__(relay, tls=context)


def microsocks(port, _):
    return ["microsocks", "-i", "127.0.0.1", "-p", str(port), "-b", PARENTS_ADDRESS,
            "-u", "user", "-P", PASSWORD]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module", params=[("http", squid), ("https", squid), ("socks5", microsocks)],
                ids=["squid", "squid over TLS", "socks5"])
def parent(request, _session_network, tmp_path_factory, ca):
    if not _session_network:
        pytest.skip("cannot make a network namespace")
    (scheme, command), port = request.param, free_port()
    with contextlib.ExitStack() as stack:
        process = subprocess.Popen(command(port, tmp_path_factory.mktemp("parent")))
        stack.callback(process.wait, PATIENCE)
        stack.callback(process.terminate)
        wait_until(lambda: is_listening(port), "the parent to listen")
        if scheme == "https":
            front = TlsFront(port, ca.server_context("parent.test"))
            port = stack.enter_context(contextlib.closing(front)).port
        yield lambda password=QUOTED_PASSWORD, **more: {
            "proxy": f"{scheme}://user:{password}@parent.test:{port}", "ca_file": ca.file, **more}


def open_call(proxy, method, authority):
    """Sends a request for "/", in a tunnel if the method is CONNECT."""
    wire = proxy.tunnel(authority) if method == "CONNECT" else proxy.connect()
    target = "/" if method == "CONNECT" else f"http://{authority}/"
    return wire.send(request("GET", target, {"Host": authority, "Connection": "close"}))


def first_answer(proxy, method, authority):
    target = authority if method == "CONNECT" else f"http://{authority}/"
    wire = proxy.connect().send(request(method, target, {"Host": authority}))
    return wire.read_response(method)


def serve_one(origin, client):
    """Plays the origin, and returns the address that the request came from."""
    with origin.accept() as server:
        assert server.read_request().get("Proxy-Authorization") is None
        source = server.socket.getpeername()[0]
        server.send(response(fields={"Connection": "close"}, body=b"answer"))
        with client:
            assert client.read_response().body == b"answer"
    return source


@BOTH_WAYS
def test_all_but_exempt_and_loopback_targets_go_to_the_parent(method, parent, headgate, raw_origin):
    proxy = headgate(upstream=parent(no_proxy=[".direct.test"]))
    for name in "a.test", "indirect.test", "direct.test", "a.direct.test", "localhost", "127.0.0.1":
        origin = raw_origin(name=name)
        source = serve_one(origin, open_call(proxy, method, origin.authority))
        assert (source == PARENTS_ADDRESS) == (name in ("a.test", "indirect.test")), name


def test_an_https_target_is_verified_through_the_parent(parent, headgate, raw_origin, ca):
    proxy = headgate(upstream=parent())
    origin = raw_origin(name="a.test", tls=ca.server_context("a.test"))
    client = proxy.connect().send(request("GET", origin.url(), {"Host": origin.authority}))
    assert serve_one(origin, client) == PARENTS_ADDRESS


def test_a_large_body_passes_both_ways(parent, headgate, http_origin):
    proxy = headgate(upstream=parent())
    origin = http_origin(lambda received: response(body=received.body), name="a.test")
    body, wire = bytes(range(256)) * 8192, proxy.connect()
    for _ in range(2):
        wire.send(request("POST", origin.url(), {"Host": origin.authority}, body))
        assert wire.read_response().body == body


def test_an_origin_may_speak_first_in_a_tunnel(parent, headgate, raw_origin):
    proxy = headgate(upstream=parent())
    origin = raw_origin(lambda wire: wire.send(b"hello").read_some(), name="a.test")
    assert proxy.tunnel(origin.authority).read(5) == b"hello"


def test_a_websocket_passes(parent, headgate, raw_origin):
    proxy, origin = headgate(upstream=parent()), raw_origin(name="a.test")
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    client = proxy.connect()
    client.send(request("GET", origin.url(), {"Host": origin.authority, **upgrade}))
    server = origin.accept()
    assert server.socket.getpeername()[0] == PARENTS_ADDRESS
    assert server.read_request().line == "GET / HTTP/1.1"
    server.send(response(101, upgrade, None) + b"down")
    assert (client.read_response().status, client.read(4)) == (101, b"down")
    client.send(b"up")
    assert server.read(2) == b"up"


def test_limits_apply_to_each_origin(parent, headgate, http_origin):
    proxy = headgate(upstream=parent(), max_requests_per_host=2)
    origins = [http_origin(held=True, name=name) for name in ("a.test", "b.test")]
    clients = [open_call(proxy, "GET", origin.authority) for origin in origins for _ in range(5)]
    for origin in origins:
        proxy.wait_status(origin.name, running=2, queued=3)
        origin.wait_held(2)
    for origin in origins:
        origin.release_all()
    assert {client.read_response().status for client in clients} == {200}
    assert [origin.peak for origin in origins] == [2, 2]


@BOTH_WAYS
def test_a_wrong_password_is_a_502_that_keeps_it_secret(method, parent, headgate, http_origin):
    proxy, origin = headgate(upstream=parent("wrong1")), http_origin(name="a.test")
    answer = first_answer(proxy, method, origin.authority)
    assert answer.status == 502 and "upstream.proxy" in answer.text
    assert "wrong1" not in answer.text + proxy.log
    assert origin.connections == 0


@BOTH_WAYS
@pytest.mark.parametrize("name, flaws", [
    ("parent.test", {"expired": True}), ("parent.test", {"self_signed": True}), ("a.test", {}),
], ids=["expired", "self-signed", "the target's name"])
def test_a_parent_with_a_bad_certificate_is_told_nothing(method, name, flaws, headgate, network,
                                                         http_origin, ca):
    parent = http_origin(name="parent.test", tls=ca.server_context(name, **flaws))
    proxy = headgate(upstream={"proxy": parent.url(""), "ca_file": ca.file})
    answer = first_answer(proxy, method, "a.test:80")
    answer.assert_error(502, "tls_certificate_error", "upstream.proxy")
    assert parent.requests == []


def test_a_tunnel_carries_a_large_body_both_ways(parent, headgate, http_origin, ca):
    origin = http_origin(lambda seen: response(body=seen.body), name="a.test",
                         tls=ca.server_context("a.test"))
    wire = headgate(upstream=parent()).tunnel(origin.authority)
    wire.start_tls(ca.client_context(), "a.test")
    body = bytes(range(256)) * 40_000
    for _ in range(2):
        wire.send(request("POST", "/", {"Host": origin.authority}, body))
        assert wire.read_response().body == body


def test_a_tunnel_that_the_parent_cannot_make_is_a_502(parent, headgate):
    proxy = headgate(upstream=parent())
    assert first_answer(proxy, "CONNECT", f"a.test:{free_port()}").status == 502


@BOTH_WAYS
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_dead_parent_is_not_bypassed(method, scheme, headgate, network, http_origin):
    proxy = headgate(upstream={"proxy": f"{scheme}://u:sesame@127.0.0.1:{free_port()}"})
    origin = http_origin(name="a.test")
    answer = first_answer(proxy, method, origin.authority)
    assert answer.status == 502 and "upstream.proxy" in answer.text
    assert "sesame" not in answer.text + proxy.log
    assert origin.connections == 0 and "a.test" not in network.queries


@BOTH_WAYS
def test_access_judges_the_target_and_not_the_parent(method, parent, headgate, network, raw_origin):
    proxy = headgate(upstream=parent(),
                     access={"deny": ["127.0.0.0/8", "parent.test", "b.test", "192.0.2.1"]})
    origin = raw_origin(name="a.test")
    assert serve_one(origin, open_call(proxy, method, origin.authority)) == PARENTS_ADDRESS
    for host in "b.test", network.add_address("192.0.2.1"):
        assert first_answer(proxy, method, f"{host}:{origin.port}").status == 403


@BOTH_WAYS
def test_headgate_can_be_a_parent(method, headgate, network, raw_origin):
    outer = headgate()
    inner, origin = headgate(upstream={"proxy": outer.url}), raw_origin(name="a.test")
    client = open_call(inner, method, origin.authority)
    outer.wait_status("a.test", running=1)
    serve_one(origin, client)


@pytest.mark.parametrize("method, target", [
    ("GET", "http://a.test/"), ("GET", "https://a.test/"), ("CONNECT", "a.test:80")])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_ring_of_headgates_ends_with_508(method, target, size, headgate, network):
    """With one slot for the host, the loop must be seen before the call would wait for it."""
    ring = [headgate(max_requests_per_host=1) for _ in range(size)]
    for proxy, following in zip(ring, ring[1:] + ring):
        proxy.configure(max_requests_per_host=1, upstream={"proxy": following.url},
                        hosts=[{"match": "*", "count": "connections"}])
        assert proxy.command("reload").returncode == 0
    with Wire.to(ring[0].address) as wire:
        answer = wire.send(request(method, target, {"Host": "a.test"})).read_response(method)
    answer.assert_error(508, "proxy_loop_detected")

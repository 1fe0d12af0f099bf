"""Each failure on the way to an origin gives an error that names it, and frees its slot."""

import socket
import ssl

import pytest

from harness import request, response
from harness.routes import ROUTES
from harness.tls import Authority


def get(proxy, url):
    authority = url.split("/")[2]
    return proxy.connect().send(request("GET", url, {"Host": authority})).read_response()


@pytest.fixture
def trusting(headgate, ca):
    return headgate(upstream={"ca_file": ca.file})


def test_a_closed_port_is_a_502(route, link):
    link.origin.close()
    for _ in range(2):
        link.client.fetch("GET", "/secret?secret").assert_error(
            502, "connection_refused", "Connection refused")
    route.proxy.stop()
    assert "secret" not in route.proxy.log


def test_an_unknown_name_is_a_502(headgate, network):
    network.set_name("missing.test")
    get(headgate(), "http://missing.test/").assert_error(502, "dns_error", "missing.test")


def test_the_next_address_is_tried(headgate, http_origin, network):
    network.set_name("a.test", "::1", "127.0.0.2", "127.0.0.1")
    assert get(headgate(), http_origin(name="a.test").url()).status == 200


@pytest.mark.parametrize("method", ["GET", "CONNECT"])
def test_an_address_that_does_not_answer_is_passed_over(headgate, http_origin, network, closing,
                                                        method):
    origin = http_origin(name="a.test")
    silent = closing(socket.create_server(("::1", origin.port), family=socket.AF_INET6, backlog=0))
    closing(socket.create_connection(silent.getsockname()[:2]))  # fills the backlog
    network.set_name("a.test", "::1", "127.0.0.1")
    target = origin.url() if method == "GET" else origin.authority
    wire = headgate().connect().send(request(method, target, {"Host": origin.authority}))
    assert wire.read_response(method).status == 200


def test_a_tunnel_tries_each_address_that_the_rules_allow(headgate, raw_origin, network):
    origin = raw_origin(address="127.0.0.9", name="a.test")
    denied = raw_origin(address="127.0.0.2", port=origin.port)
    network.set_name("a.test", "::1", *(f"127.0.0.{number}" for number in range(2, 10)))
    headgate(access={"deny": ["127.0.0.2"]}).tunnel(origin.authority)
    assert (origin.connections, denied.connections) == (1, 0)


def test_an_unanswered_connection_attempt_is_a_504(headgate, closing):
    listener = closing(socket.create_server(("127.0.0.1", 0), backlog=0))
    closing(socket.create_connection(listener.getsockname()))  # fills the backlog
    answer = get(headgate(timeouts={"connect": 0.2}), "http://%s:%d/" % listener.getsockname())
    answer.assert_error(504, "connection_timeout", "timeouts.connect")


def test_an_unanswered_look_up_is_a_504(headgate, network):
    network.stall("slow.test")
    get(headgate(timeouts={"connect": 0.2}), "http://slow.test/").assert_error(504)
    network.resume("slow.test")


def test_an_unanswered_handshake_is_a_504(headgate, raw_origin):
    answer = get(headgate(timeouts={"connect": 0.2}), f"https://{raw_origin().authority}/")
    answer.assert_error(504, "connection_timeout")


def test_a_silent_origin_is_a_504(route, link):
    route.start(timeouts={"idle": 1})
    link.forward()
    link.client.read_response().assert_error(504, "connection_read_timeout", "timeouts.idle")
    assert link.upstream.wait_closed() == b""


def test_an_origin_that_falls_silent_in_the_body_is_cut_off(route, link):
    route.start(timeouts={"idle": 1})
    link.forward()
    link.upstream.send(response(200, {"Content-Length": 10}, None) + b"part")
    with pytest.raises(ConnectionError):
        link.client.read_response()
    assert link.upstream.wait_closed() == b""


def test_failures_free_each_slot_exactly_once(route):
    proxy = route.start(max_requests=2)
    broken, sound = route.raw_origin(lambda wire: wire.reset()), route.http_origin(held=True)
    failing = [route.connect(broken).request() for _ in range(20)]
    assert [client.read_response().status for client in failing] == [502] * 20
    for _ in range(3):
        route.connect(sound).request()
    proxy.wait_status(running=2, queued=1)
    sound.wait_held(2)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
def test_an_https_target_is_fetched_over_tls(trusting, raw_origin, ca, network, version):
    context, names = ca.server_context("a.test"), []
    context.maximum_version = version
    context.set_alpn_protocols(["h2", "http/1.1"])
    context.sni_callback = lambda _, name, __: names.append(name)

    def name_the_protocol(wire):
        wire.read_request()
        wire.send(response(body=wire.socket.selected_alpn_protocol() or "http/1.1"))

    origin = raw_origin(name_the_protocol, name="a.test", tls=context)
    assert (get(trusting, origin.url()).text, names) == ("http/1.1", ["a.test"])


@pytest.mark.routes(*(name for name in ROUTES if name != "plain"))
@pytest.mark.parametrize("name, flaws", [
    ("127.0.0.1", {"expired": True}), ("127.0.0.1", {"self_signed": True}), ("other.test", {}),
], ids=["expired", "self-signed", "wrong name"])
def test_a_bad_certificate_is_a_502_and_no_request_is_sent(route, ca, name, flaws):
    origin = route.http_origin(tls=ca.server_context(name, **flaws))
    route.connect(origin).fetch().assert_error(502, "tls_certificate_error")
    assert origin.requests == []


def test_an_unknown_authority_is_not_trusted(headgate, http_origin, ca):
    origin = http_origin(tls=ca.server_context())
    get(headgate(), origin.url()).assert_error(502, "tls_certificate_error")
    assert origin.requests == []


def test_a_connection_verified_for_one_name_serves_no_other(trusting, http_origin, ca, network):
    origin = http_origin(name="a.test", tls=ca.server_context("a.test"))
    assert get(trusting, origin.url()).status == 200
    get(trusting, f"https://b.test:{origin.port}/").assert_error(502, "tls_certificate_error")


def test_an_origin_that_does_not_speak_tls_is_a_502(trusting, raw_origin):
    def answer_in_the_clear(wire):
        wire.read_some()
        wire.send(response(400)).wait_closed()

    origin = raw_origin(answer_in_the_clear)
    get(trusting, f"https://{origin.authority}/").assert_error(502, "tls_protocol_error")


def test_the_daemons_own_environment_is_ignored(headgate, http_origin, raw_origin, ca, network):
    bystander = raw_origin()
    names = ["http_proxy", "https_proxy", "all_proxy", "HTTPS_PROXY", "ALL_PROXY"]
    proxy = headgate(env=dict.fromkeys(names, bystander.url("")), upstream={"ca_file": ca.file})
    (proxy.home / ".netrc").write_text("default login user password hunter2\n")
    for tls in (None, ca.server_context("a.test")):
        origin = http_origin(name="a.test", tls=tls)
        assert get(proxy, origin.url()).status == 200
        assert origin.requests[0].without("host", "via") == []
        proxy.tunnel(origin.authority).close()
    assert bystander.connections == 0


def test_the_systems_roots_are_trusted_beside_ca_file(headgate, http_origin, ca, tmp_path):
    system = Authority(tmp_path)
    proxy = headgate(env={"SSL_CERT_FILE": str(system.file)}, upstream={"ca_file": ca.file})
    for authority in (system, ca):
        assert get(proxy, http_origin(tls=authority.server_context()).url()).status == 200

"""A tunnel's first bytes decide whether it is inspected, and its handshake may go wrong."""

import ssl
import time

import pytest

from harness import SANITIZER, free_port, request
from inspecting import EVERY_HOST, client_hello, presented

pytestmark = pytest.mark.routes("inspected")

ADVICE = r"127\.0\.0\.1: a client .* `headgate ca`.* inspect = false"


@pytest.fixture
def proxy(headgate):
    return headgate(hosts=EVERY_HOST)


def shows_own_certificate(proxy, origin, ca):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    wire = proxy.tunnel(origin.authority).start_tls(context, origin.name)
    return ca.name in presented(wire).issuer.rfc4514_string()


def test_a_client_that_was_not_given_the_ca_is_not_inspected(headgate, http_origin, ca):
    proxy = headgate()
    assert shows_own_certificate(proxy, http_origin(tls=ca.server_context()), ca)


def test_only_the_chosen_hosts_are_inspected(headgate, http_origin, ca, network):
    proxy = headgate(hosts=[{"match": "*.a.test", "inspect": True},
                            {"match": "pinned.a.test", "inspect": False}])
    seen = {name: shows_own_certificate(proxy, http_origin(name=name, tls=ca.server_context()), ca)
            for name in ("www.a.test", "pinned.a.test", "b.test")}
    assert seen == {"www.a.test": False, "pinned.a.test": True, "b.test": True}


def test_a_name_with_an_underscore_is_inspected(proxy, http_origin, ca, network):
    origin = http_origin(name="a_b.test", tls=ca.server_context())
    assert not shows_own_certificate(proxy, origin, ca)


def test_a_reload_can_begin_inspection(headgate, http_origin, ca):
    proxy = headgate()
    proxy.configure(hosts=EVERY_HOST)
    assert proxy.command("reload").returncode == 0
    assert not shows_own_certificate(proxy, http_origin(tls=ca.server_context()), ca)


@pytest.mark.parametrize("first", [
    b"SSH-2.0-client\r\n", b"GET / HTTP/1.1\r\n\r\n", b"x", b"\x16\x03\x01\x00\x04\x02\0\0\0",
    client_hello("imap"),
], ids=["SSH", "HTTP", "one byte", "no hello", "IMAP"])
@pytest.mark.parametrize("is_early", [False, True], ids=["after the 200", "with the CONNECT"])
def test_anything_else_passes_untouched(proxy, raw_origin, first, is_early):
    origin = raw_origin()
    connect = request("CONNECT", origin.authority, {"Host": origin.authority})
    client = proxy.connect().send(connect + (first if is_early else b""))
    assert client.read_head().status == 200
    client.send(b"" if is_early else first)
    upstream = origin.accept()
    assert upstream.read(len(first)) == first
    upstream.send("answer").close()
    assert client.read_to_end() == b"answer"


def test_an_origin_that_speaks_first_is_heard(proxy, raw_origin):
    origin = raw_origin()
    client = proxy.tunnel(origin.authority)
    upstream = origin.accept().send("220 ready\r\n")
    assert client.read(11) == b"220 ready\r\n"
    hello = client_hello()
    client.send(hello)
    assert upstream.read(len(hello)) == hello


def test_a_client_that_only_listens_is_served(proxy, raw_origin):
    client = proxy.tunnel(raw_origin(lambda wire: wire.send("the time")).authority)
    client.half_close()
    assert client.read_to_end() == b"the time"


def test_a_silent_client_is_told_that_the_origin_is_out_of_reach(proxy):
    with pytest.raises(ConnectionResetError):
        proxy.tunnel(f"127.0.0.1:{free_port()}").read_to_end()
    proxy.wait_log(r"warning: 127\.0\.0\.1:\d+: .*connect")


def test_a_client_that_is_slow_to_begin_is_still_inspected(route):
    proxy, origin = route.start(), route.raw_origin(tls=None)
    client = proxy.tunnel(origin.authority)
    probe = origin.accept()
    client.start_tls(route.trust, "127.0.0.1")
    assert probe.read_to_end() == b""


def test_silent_clients_keep_no_other_from_being_dialled(proxy, raw_origin):
    origin = raw_origin()
    silent = [proxy.tunnel(origin.authority) for _ in range(100)]
    for _ in silent:
        origin.accept()
    proxy.tunnel(origin.authority).send("SSH-2.0-client\r\n")
    assert origin.accept().read(3) == b"SSH"


def test_a_hello_in_many_records_and_writes_is_inspected(proxy, raw_origin):
    origin = raw_origin()
    message = client_hello("h2", "http/1.1")[5:]
    pieces = [message[at:at + 100] for at in range(0, len(message), 100)]
    client = proxy.tunnel(origin.authority)
    for piece in pieces:
        client.send(b"\x16\x03\x01\0").send(bytes([len(piece)]) + piece)
    assert client.read(6)[::5] == b"\x16\x02"  # a ServerHello, which this origin never sends


@pytest.mark.parametrize("said", [
    client_hello()[:50], client_hello(), client_hello() + b"\x17\x03\x03\x01",
], ids=["half a hello", "a hello", "half a second record"])
def test_a_stalled_handshake_costs_nothing_and_is_ended(headgate, raw_origin, said):
    proxy = headgate(hosts=EVERY_HOST, timeouts={"request_head": 1.5})
    client = proxy.tunnel(raw_origin().authority).send(said)
    began = time.monotonic()
    while not client.is_silent(0.3):
        assert client.read_some()
    cpu, switches = proxy.cpu_seconds(), proxy.context_switches()
    client.wait_closed()
    assert time.monotonic() - began > 1
    assert proxy.cpu_seconds() - cpu < 0.05
    assert SANITIZER or proxy.context_switches() - switches < 15


def test_garbage_after_the_hello_ends_only_that_connection(route):
    proxy, origin = route.start(), route.http_origin()
    proxy.tunnel(origin.authority).send(client_hello() + bytes(range(256))).wait_closed()
    assert route.connect(origin).fetch().status == 200


def test_a_client_that_rejects_the_certificate_gets_advice(proxy, raw_origin, ca):
    with pytest.raises(ssl.SSLCertVerificationError):
        proxy.tunnel(raw_origin().authority).start_tls(ca.client_context(), "127.0.0.1")
    proxy.wait_log("warning: " + ADVICE)


def test_so_does_one_that_checks_after_the_handshake(route):
    origin = route.http_origin()
    route.connect(origin).close()
    route.proxy.wait_log("warning: " + ADVICE)


def test_a_spare_connection_is_no_cause_for_a_warning(route):
    origin = route.http_origin()
    route.connect(origin).fetch()
    route.connect(origin).close()
    route.proxy.wait_log(ADVICE)
    assert "warning: 127" not in route.proxy.log


def test_silent_tunnels_keep_to_a_limit_on_connections(route):
    proxy = route.start(hosts=[{"match": "*", "count": "connections", "max_requests": 2}])
    origin = route.http_origin()
    wires = [proxy.tunnel(origin.authority) for _ in range(100)]
    assert wires[-1].is_silent(0.5) and origin.connections == 0
    for wire in wires:
        wire.start_tls(route.trust, origin.name).send(request("GET", "/", {"Host": "a"}))
    assert [wire.read_response().status for wire in wires] == [200] * 100
    assert origin.connections <= 2

"""By default a tunnel is inspected where that is safe and needed, and is opaque otherwise."""

import select
import ssl
import subprocess
import urllib.parse
from base64 import b64encode

import pytest

from harness import free_port, in_background, request, wait_until
from inspecting import client_hello, presented

CURL = "curl/8.0.0"


def speaking(context, *protocols):
    context.set_alpn_protocols(protocols)
    return context


@pytest.fixture
def origin(http_origin, ca):
    return http_origin(tls=speaking(ca.server_context(), "http/1.1"))


@pytest.fixture
def start(headgate, ca):
    """Starts a daemon, and gives it the variables of `headgate env` as `shell`."""
    def start_daemon(**settings):
        proxy = headgate(env={"SSL_CERT_FILE": str(ca.file)}, workers=1, **settings)
        listing = subprocess.check_output(
            ["sh", "-c", 'eval "$1"; env -0', "sh", proxy.command("env").stdout], env=proxy.env,
            text=True)
        proxy.shell = dict(line.split("=", 1) for line in listing.split("\0")[:-1])
        proxy.shell["no_proxy"] = proxy.shell["NO_PROXY"] = ""
        proxy.mark = urllib.parse.urlsplit(proxy.shell["https_proxy"]).username
        return proxy

    return start_daemon


def connect(proxy, authority, agent=CURL, user=None):
    credentials = b64encode(f"{user or proxy.mark}:x".encode()).decode()
    fields = {"Host": authority, "Proxy-Authorization": f"Basic {credentials}"}
    return proxy.connect().send(
        request("CONNECT", authority, fields | ({"User-Agent": agent} if agent else {})))


def is_inspected(proxy, origin, offered=("h2", "http/1.1"), name=None, **options):
    context = speaking(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), *offered)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with connect(proxy, origin.authority, **options) as wire:
        assert wire.read_head().status == 200
        wire.start_tls(context, name or origin.name)
        issuer = presented(wire).issuer.rfc4514_string()
        wire.send("PRI")  # so that it is not taken to have rejected the certificate
        return "headgate" in issuer and "test CA" not in issuer


def curl(proxy, *arguments):
    return subprocess.run(["curl", "-qsS", "-w", " %{http_version}", *map(str, arguments)],
                          env=proxy.shell, capture_output=True, text=True)


@pytest.mark.parametrize("agent", [
    CURL, "cargo/1.80.0 (0 2024-07-21)", "Go-http-client/1.1", "uv/0.5.0 {}", "Deno/2.0.0"])
def test_a_known_program_with_the_ca_is_inspected(start, origin, agent):
    assert is_inspected(start(), origin, agent=agent)


@pytest.mark.parametrize("options", [
    {"user": "someone"}, {"user": "ca-00000000"}, {"agent": None}, {"agent": "git/2.39.5"},
    {"agent": "Mozilla/5.0 curl/8"}, {"offered": ["http/1.1"]}, {"offered": ["h2"]},
    {"offered": []},
], ids=repr)
def test_any_other_client_stays_opaque_and_costs_the_origin_nothing(start, origin, options):
    assert not is_inspected(start(), origin, **options)
    assert origin.connections == 1


@pytest.mark.parametrize("rule", [{"inspect": False}, {"count": "connections"}], ids=repr)
def test_a_rule_can_keep_a_host_opaque(start, origin, rule):
    assert not is_inspected(start(hosts=[{"match": origin.authority} | rule]), origin)


@pytest.mark.parametrize("names, flaws", [
    ([], {"expired": True}), ([], {"self_signed": True}), (["other.test"], {}),
], ids=["expired", "self-signed", "wrongly named"])
def test_curl_k_reaches_an_origin_that_does_not_verify(start, http_origin, ca, names, flaws):
    proxy, origin = start(), http_origin(tls=ca.server_context(*names, **flaws))
    assert [curl(proxy, "-k", origin.url("/a")).stdout for _ in range(10)] == ["/a 1.1"] * 10
    assert origin.connections == 11
    assert curl(proxy, origin.url()).returncode == 60


def test_curl_with_a_private_ca_reaches_its_origin(start, http_origin, ca, tmp_path):
    private = type(ca)(tmp_path)
    origin = http_origin(tls=private.server_context())
    assert curl(start(), "--cacert", private.file, origin.url("/a")).stdout == "/a 1.1"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
@pytest.mark.parametrize("demand", [ssl.CERT_REQUIRED, ssl.CERT_OPTIONAL], ids=repr)
def test_a_client_certificate_reaches_an_origin_that_asks(start, raw_origin, ca, version, demand):
    def script(wire):
        wire.read_head()
        wire.send(f"HTTP/1.0 200 OK\r\n\r\n{wire.socket.getpeercert()['subject'][0][0][1]}").end()

    context = ca.server_context()
    context.verify_mode, context.maximum_version = demand, version
    context.load_verify_locations(ca.file)
    origin = raw_origin(script, tls=context)
    assert curl(start(), "--cert", ca.issue("me"), origin.url()).stdout.startswith("me ")


def test_an_origin_that_insists_on_http2_stays_opaque(start, http_origin, ca):
    assert not is_inspected(start(), http_origin(tls=speaking(ca.server_context(), "h2")))


def test_an_origin_that_knows_nothing_of_alpn_is_inspected(start, http_origin, ca):
    assert curl(start(), http_origin(tls=ca.server_context()).url("/a")).stdout == "/a 2"


def test_finding_out_costs_the_origin_no_handshake(start, origin):
    proxy = start()
    assert curl(proxy, origin.url("/a")).stdout == "/a 2"
    assert origin.connections == 1
    assert [curl(proxy, origin.url("/a")).stdout for _ in range(10)] == ["/a 2"] * 10
    assert origin.connections == 2


def test_tunnels_that_open_together_share_one_probe(start, raw_origin, ca):
    proxy, origin = start(), raw_origin(tls=speaking(ca.server_context(), "http/1.1"))
    context = speaking(ssl.create_default_context(cadata=proxy.command("ca").stdout),
                       "h2", "http/1.1")
    wires = [connect(proxy, origin.authority) for _ in range(10)]
    assert [wire.read_head().status for wire in wires] == [200] * 10
    dialled = [origin.accept_without_tls() for _ in wires]
    shaking = [in_background(wire.start_tls, context, origin.name) for wire in wires]
    probed = wait_until(lambda: select.select([wire.socket for wire in dialled], [], [], 0)[0],
                        "a hello")
    probe, = (wire for wire in dialled if wire.socket in probed)
    probe.start_tls(origin.tls)
    assert all(future.result() for future in shaking)
    assert [wire.read_to_end() for wire in dialled if wire is not probe] == [b""] * 9


def test_a_connect_to_an_origin_out_of_reach_is_refused_with_the_cause(start):
    connect(start(), f"127.0.0.1:{free_port()}").read_response().assert_error(
        502, "connection_refused")


def test_another_protocol_from_a_known_program_is_sent_no_hello(start, raw_origin):
    origin = raw_origin()
    client = connect(start(), origin.authority)
    assert client.read_head().status == 200
    upstream = origin.accept().send("220 ready\r\n")
    assert client.read(11) == b"220 ready\r\n"
    client.send("QUIT\r\n")
    assert upstream.read_some() == b"QUIT\r\n"


@pytest.mark.parametrize("objection", ["roots", "pin"])
def test_a_program_that_rejects_the_certificate_fails_once(start, origin, ca, objection, tmp_path,
                                                           http_origin):
    credentials = ca.issue()
    origin.tls.load_cert_chain(credentials)
    key = tmp_path / "key"
    subprocess.run(["openssl", "pkey", "-in", credentials, "-pubout", "-out", key])
    options = ["--cacert", ca.file] if objection == "roots" else ["--pinnedpubkey", key]
    proxy = start()
    assert curl(proxy, *options, origin.url()).returncode in (60, 90)
    proxy.wait_log("curl rejected the inspection certificate")
    assert [curl(proxy, *options, origin.url("/a")).stdout for _ in range(3)] == ["/a 1.1"] * 3
    assert proxy.log.count("rejected") == 1
    assert is_inspected(proxy, origin, agent="uv/0.5.0")
    assert is_inspected(proxy, http_origin(address="127.0.0.2", tls=ca.server_context("127.0.0.2")))


def test_a_dial_that_go_abandons_is_no_rejection(start, origin):
    proxy = start()
    wire = connect(proxy, origin.authority, agent="Go-http-client/1.1")
    wire.read_head()
    assert wire.send(client_hello("h2", "http/1.1")).read_some()
    wire.close()
    proxy.wait_status(tunnels=0)
    assert is_inspected(proxy, origin, agent="Go-http-client/1.1")


def test_a_reload_judges_origins_anew(start, http_origin, ca, tmp_path):
    private = type(ca)(tmp_path)
    proxy, origin = start(), http_origin(tls=private.server_context())
    assert not is_inspected(proxy, origin)
    proxy.configure(workers=1, upstream={"ca_file": private.file})
    assert proxy.command("reload").returncode == 0
    assert is_inspected(proxy, origin)


@pytest.mark.parametrize("inspect", ["auto", True])
def test_a_name_in_the_hello_is_verified_at_the_address_asked_for(start, http_origin, ca, inspect):
    proxy = start(hosts=[{"match": "*", "inspect": inspect}])
    origin = http_origin(tls=speaking(ca.server_context("a.test"), "http/1.1"))
    options = ["--connect-to", f"::{origin.authority}"]
    assert [curl(proxy, *options, "https://a.test/a").stdout for _ in range(2)] == ["/a 2"] * 2
    assert {seen.get("Host") for seen in origin.requests} == {"a.test"}
    assert curl(proxy, "-f", *options, "https://b.test/").returncode in (22, 60)
    assert len(origin.requests) == 2


def test_the_mark_goes_with_a_password(start, origin, tmp_path):
    digest = subprocess.check_output(["openssl", "passwd", "-6", "x"], text=True)
    proxy = start()
    (tmp_path / "passwords").write_text(f"user:{digest}")
    proxy.configure(workers=1, access={"password_file": tmp_path / "passwords"})
    assert proxy.command("reload").returncode == 0
    assert is_inspected(proxy, origin, user=f"user+{proxy.mark}")
    assert not is_inspected(proxy, origin, user="user")
    assert connect(proxy, origin.authority).read_response().status == 407
    proxy.stop()

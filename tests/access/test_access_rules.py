"""Who may use the proxy and where they may go, with a second network namespace as a neighbour."""

import base64
import concurrent.futures
import os
import subprocess

import pytest
from harness import Wire, request, response
from harness.network import CLONE_NEWNET, run, unshare

HERE, THERE, THERE_TOO = "192.0.2.1", "192.0.2.2", "192.0.2.3"
BOTH_WAYS = pytest.mark.parametrize("method", ["GET", "CONNECT"])


@pytest.fixture
def neighbour(network):
    """neighbour(function, ...) calls it on another machine; the sockets it makes stay there."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        def there(function, *args, **options):
            return thread.submit(function, *args, **options).result()

        there(unshare, CLONE_NEWNET)
        there(run, "ip", "link", "add", "there", "type", "veth", "peer", "name", "here",
              "netns", str(os.getpid()))
        for address in THERE, THERE_TOO:
            there(run, "ip", "address", "add", f"{address}/24", "dev", "there")
        there(run, "ip", "link", "set", "there", "up")
        run("ip", "address", "add", f"{HERE}/24", "dev", "here")
        run("ip", "link", "set", "here", "up")
        yield there
        run("ip", "link", "del", "here")


@pytest.fixture
def remote(neighbour, closing):
    return lambda proxy, source=THERE: closing(neighbour(Wire.to, (HERE, proxy.port), source))


@pytest.fixture
def open_proxy(headgate, neighbour):
    return lambda **access: headgate(listen="0.0.0.0:0", access={"clients": THERE, **access})


@pytest.fixture
def users(tmp_path):
    path = tmp_path / "users"
    subprocess.run(["htpasswd", "-cbB", "-C4", path, "user", "se:same"], check=True)
    return path


def basic(credentials):
    return {"Proxy-Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}


def ask(wire, method, authority, fields=None):
    """The origin's answer, directly or through a tunnel, or else the proxy's refusal."""
    host = {"Host": authority}
    target = authority if method == "CONNECT" else f"http://{authority}/"
    answer = wire.send(request(method, target, host | (fields or {}))).read_response(method)
    if method == "CONNECT" and answer.status == 200:
        with wire:
            return wire.send(request("GET", "/", host)).read_response()
    return answer


def assert_refused(answer, cause):
    answer.assert_error(403, "http_request_denied", cause)


def test_the_daemon_refuses_to_listen_openly(cli, network):
    result = cli("serve", "--listen", "0.0.0.0:0")
    assert result.returncode == 1 and "access.clients" in result.stderr


def test_it_listens_on_an_address_that_comes_later(headgate, network, http_origin, closing):
    proxy = headgate(listen=["127.0.0.1:0", f"{HERE}:0"], access={"clients": "192.0.2.0/24"})
    network.add_address(HERE)
    wire = closing(Wire.to(proxy.addresses[1], "127.0.0.1"))
    assert ask(wire, "GET", http_origin().authority).status == 200


@BOTH_WAYS
def test_only_listed_clients_are_served(method, open_proxy, neighbour, remote, http_origin):
    proxy, origin = open_proxy(), neighbour(http_origin, address=THERE, port=80)
    assert_refused(ask(remote(proxy, THERE_TOO), method, origin.authority), "access.clients")
    assert origin.connections == 0
    assert ask(remote(proxy), method, origin.authority).status == 200
    assert ask(proxy.connect(), method, origin.authority).status == 200


def test_a_reload_shuts_out_a_connected_client(open_proxy, neighbour, remote, http_origin):
    proxy, origin = open_proxy(), neighbour(http_origin, address=THERE)
    wire = remote(proxy)
    assert ask(wire, "GET", origin.authority).status == 200
    proxy.configure(listen="0.0.0.0:0", access={"clients": THERE_TOO})
    assert proxy.command("reload").returncode == 0
    assert_refused(ask(wire, "GET", origin.authority), "access.clients")


@BOTH_WAYS
@pytest.mark.parametrize("host", [HERE, "127.0.0.1", "0x7f.1", "0.0.0.0", "[::ffff:127.0.0.1]",
                                  "localhost", "own.test", "loopback.test"])
def test_remote_clients_cannot_reach_this_machine(method, host, open_proxy, remote, network,
                                                  http_origin):
    network.set_name("own.test", HERE)
    proxy = open_proxy(allow=["*", "*.test", "*:8080"])
    origin = http_origin(address="0.0.0.0", port=8080)
    assert_refused(ask(remote(proxy), method, f"{host}:8080"), "own addresses")
    assert origin.connections == 0
    assert ask(proxy.connect(), method, f"{host}:8080").status == 200


@BOTH_WAYS
def test_an_explicit_entry_opens_this_machine(method, open_proxy, remote, http_origin):
    opened, other = http_origin(address=HERE), http_origin(address=HERE)
    proxy = open_proxy(allow=opened.authority)
    assert ask(remote(proxy), method, opened.authority).status == 200
    assert_refused(ask(remote(proxy), method, other.authority), "access.allow")


@BOTH_WAYS
def test_a_parent_is_no_way_back_to_this_machine(method, headgate, remote, raw_origin):
    parent = raw_origin()
    proxy = headgate(listen="0.0.0.0:0", access={"clients": THERE},
                     upstream={"proxy": parent.url("")})
    assert_refused(ask(remote(proxy), method, f"{HERE}:80"), "own addresses")
    assert parent.connections == 0


def test_a_reused_connection_is_judged_again(open_proxy, neighbour, remote, network, http_origin):
    proxy, origin = open_proxy(), http_origin(name="a.test")
    assert ask(proxy.connect(), "GET", origin.authority).status == 200
    assert_refused(ask(remote(proxy), "GET", origin.authority), "own addresses")
    network.set_name("a.test", THERE)
    assert ask(remote(proxy), "GET", origin.authority).status in (403, 502)
    assert len(origin.requests) == 1


def test_a_reload_applies_to_pooled_connections(headgate, network, http_origin):
    proxy, origin = headgate(), http_origin(name="a.test")
    wire = proxy.connect()
    assert ask(wire, "GET", origin.authority).status == 200
    proxy.configure(access={"deny": "127.0.0.0/8"})
    assert proxy.command("reload").returncode == 0
    assert_refused(ask(wire, "GET", origin.authority), "access.deny")
    assert len(origin.requests) == 1


def test_remote_clients_tunnel_to_web_ports_only(open_proxy, neighbour, remote, http_origin):
    proxy = open_proxy(allow="*:2222")
    for port in 80, 443, 2222:
        origin = neighbour(http_origin, address=THERE, port=port)
        assert ask(remote(proxy), "CONNECT", origin.authority).status == 200
    origin = neighbour(http_origin, address=THERE, port=22)
    assert_refused(ask(remote(proxy), "CONNECT", origin.authority), "80 and 443")
    assert origin.connections == 0
    assert ask(remote(proxy), "GET", origin.authority).status == 200
    assert ask(proxy.connect(), "CONNECT", origin.authority).status == 200


@BOTH_WAYS
def test_link_local_needs_an_explicit_entry(method, headgate, network, http_origin):
    origin = http_origin(address=network.add_address("169.254.7.7"))
    network.set_name("a.test", origin.name)
    closed = headgate(access={"allow": ["*", "*.test"]})
    for host in origin.name, "a.test":
        assert_refused(ask(closed.connect(), method, f"{host}:{origin.port}"), "link-local")
    assert origin.connections == 0
    opened = headgate(access={"allow": origin.name})
    assert ask(opened.connect(), method, f"a.test:{origin.port}").status == 200


@BOTH_WAYS
def test_a_name_is_reached_at_its_allowed_address(method, headgate, network, http_origin):
    denied = http_origin(address="127.0.0.2")
    allowed = http_origin(address="127.0.0.3", port=denied.port, name="a.test")
    network.set_name("a.test", "127.0.0.2", "127.0.0.3")
    proxy = headgate(access={"deny": "127.0.0.2"})
    assert ask(proxy.connect(), method, allowed.authority).status == 200
    assert denied.connections == 0


@pytest.mark.parametrize("scheme, fields", [
    ("https", {}),
    ("http", {"Connection": "Upgrade", "Upgrade": "websocket"}),
    ("http", {"Authorization": "NTLM TlRMTVNTUAAB"}),
])
def test_every_kind_of_call_is_judged_by_address(scheme, fields, headgate, network, raw_origin):
    proxy, origin = headgate(access={"deny": "127.0.0.0/8"}), raw_origin(name="a.test")
    wire = proxy.connect().send(
        request("GET", f"{scheme}://{origin.authority}/", {"Host": origin.authority, **fields}))
    assert_refused(wire.read_response(), "access.deny")
    assert origin.connections == 0


@BOTH_WAYS
def test_an_allow_list_looks_no_other_name_up(method, headgate, network, http_origin):
    proxy, origin = headgate(access={"deny": "*", "allow": ".good.test"}), http_origin()
    assert ask(proxy.connect(), method, f"A.Good.Test.:{origin.port}").status == 200
    assert_refused(ask(proxy.connect(), method, f"secret.test:{origin.port}"), "access.deny")
    assert "secret.test" not in network.queries


@pytest.fixture
def guarded(headgate, users):
    """The harness reads /status at the end, so the password is lifted before that."""
    proxy = headgate(access={"password_file": users})
    yield proxy
    proxy.configure()
    assert proxy.command("reload").returncode == 0


@BOTH_WAYS
def test_407_then_credentials_on_one_connection(method, guarded, http_origin):
    wire, origin = guarded.connect(), http_origin()
    wrong = [{}, basic("user:wrong"), basic("other:se:same"), basic("user:se:same\0x"),
             basic("user"), {"Proxy-Authorization": "Basic !"}, {"Proxy-Authorization": "Bearer x"}]
    for fields in wrong:
        answer = ask(wire, method, origin.authority, fields)
        assert answer.status == 407
        assert answer.get("Proxy-Authenticate").startswith("Basic realm=")
    assert origin.connections == 0
    assert ask(wire, method, origin.authority, basic("user:se:same")).status == 200
    assert origin.requests[0].get("Proxy-Authorization") is None
    assert "se:same" not in guarded.log


def test_each_request_needs_the_password(guarded, http_origin):
    wire, origin = guarded.connect(), http_origin()
    assert ask(wire, "GET", origin.authority, basic("user:se:same")).status == 200
    assert ask(wire, "GET", origin.authority).status == 407
    assert ask(wire, "GET", origin.authority, basic("user:se:sam")).status == 407


def test_the_passwords_of_clients_that_have_left_delay_no_login(guarded, users, http_origin):
    origin = http_origin()
    subprocess.run(["htpasswd", "-bB", "-C", "12", users, "slow", "right"], check=True)
    assert guarded.command("reload").returncode == 0
    guess = request("GET", origin.url(), {"Host": origin.authority, **basic("slow:wrong")})
    guessers = [guarded.connect().send(guess) for _ in range(250)]  # a minute's hashing
    guarded.wait_log("a wrong user or password")
    for wire in guessers:
        wire.close()
    assert ask(guarded.connect(), "GET", origin.authority, basic("slow:right")).status == 200


def test_a_reload_revokes_a_password(guarded, users, http_origin):
    wire, origin = guarded.connect(), http_origin()
    assert ask(wire, "GET", origin.authority, basic("user:se:same")).status == 200
    subprocess.run(["htpasswd", "-b5", users, "user", "new"], check=True)
    assert guarded.command("reload").returncode == 0
    assert ask(wire, "GET", origin.authority, basic("user:se:same")).status == 407
    assert ask(wire, "GET", origin.authority, basic("user:new")).status == 200


@pytest.mark.parametrize("options", [[], ["--proxytunnel", "--proxy-anyauth"]])
def test_curl_logs_in(options, guarded, http_origin, environment):
    origin = http_origin(lambda _: response(body=b"in"))
    result = subprocess.run(
        ["curl", "-fsS", "-x", guarded.url, "-U", "user:se:same", *options, origin.url()],
        env=environment, capture_output=True, check=True)
    assert result.stdout == b"in"


def page(wire, path, host, fields=None):
    return wire.send(request("GET", path, {"Host": host, **(fields or {})})).read_response()


@pytest.mark.parametrize("path", ["/", "/status", "/metrics"])
def test_pages_obey_the_client_rules(path, open_proxy, remote, guarded):
    proxy = open_proxy()
    assert page(remote(proxy), path, f"{HERE}:{proxy.port}").status == 200
    assert_refused(page(remote(proxy, THERE_TOO), path, f"{HERE}:{proxy.port}"), "access.clients")
    challenge = guarded.page(path)
    challenge.assert_error(401, "http_request_denied", "access.password_file")
    assert challenge.get("WWW-Authenticate").startswith("Basic realm=")
    login = {"Authorization": basic("user:se:same")["Proxy-Authorization"]}
    assert page(guarded.connect(), path, guarded.authority, login).status == 200


def test_pages_refuse_a_foreign_host(headgate):
    proxy = headgate()
    for host in "localhost", "127.0.0.1", "[::1]":
        assert page(proxy.connect(), "/status", f"{host}:{proxy.port}").status == 200
    for host in "rebound.test", "localhost.test", "127.0.0.1.test":
        assert_refused(page(proxy.connect(), "/status", f"{host}:{proxy.port}"), "own pages")

"""`run` finds its parent in proxy variables as people, desktops and other tools write them."""

import base64

import pytest

from harness import response


@pytest.fixture
def parent(http_origin):
    return http_origin(lambda _: response(body="parent"))


@pytest.fixture
def fetch(cli, environment, network, http_origin):
    """Says who answered."""
    def through(host="far.test", address="127.0.0.1", **variables):
        origin = http_origin(lambda _: response(body="origin"), name=host, address=address)
        result = cli("run", "--", "curl", "-sS", origin.url(), env=environment | variables)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return through


@pytest.mark.parametrize("written", [
    "{host}:{port}", "{host}:{port}/", "http://{host}:{port}/", "HTTP://{host}:{port}",
    " http://{host}:{port} ", "http://{host}:{port}\r", '"http://{host}:{port}"',
    "'http://{host}:{port}/'", "http://{host} {port}", "http://http://{host}:{port}/",
    "http://http://{host}/:{port}/", "http://{host}:{port}/some/path?query",
    "http://@{host}:{port}", "ftp=a.test:1;http={host}:{port};https=b.test:1",
    "socks=a.test:1;http=http://{host}:{port}",
])
def test_spellings_of_a_parent(fetch, parent, written):
    assert fetch(http_proxy=written.format(host="127.0.0.1", port=parent.port)) == "parent"


@pytest.mark.parametrize("written", ["http://[::1]:{}", "[::1]:{}", "http://::1:{}/"])
def test_spellings_of_a_parent_at_an_ipv6_address(fetch, http_origin, written):
    parent = http_origin(lambda _: response(body="parent"), address="::1")
    assert fetch(http_proxy=written.format(parent.port)) == "parent"


@pytest.mark.parametrize("written", [" ", '""', "http://", "http://:0/", "http://:8080/", ":",
                                     "direct://", "DIRECT", "null", "undefined", "None", "-",
                                     "ftp=a.test:1"])
def test_spellings_of_none(fetch, written):
    assert fetch(http_proxy=written, https_proxy=written) == "origin"


@pytest.mark.parametrize("written, meant", [
    ("a%40corp.example:p%2Fw", "a@corp.example:p/w"), ("a@corp.example:p@w", "a@corp.example:p@w"),
    ("CORP\\a:p w", "CORP\\a:p w"), ("a:p#?/:w", "a:p#?/:w"), ("a:100%", "a:100%"),
    ("a:pä;w", "a:pä;w"), ("token:", "token:"),
])
def test_spellings_of_a_login(fetch, parent, written, meant):
    assert fetch(http_proxy=f"http://{written}@{parent.authority}") == "parent"
    sent = parent.requests[0].get("Proxy-Authorization").removeprefix("Basic ")
    assert base64.b64decode(sent).decode() == meant


@pytest.mark.parametrize("scheme, version", [
    ("socks://", 5), ("socks5://", 5), ("socks://socks5://", 5), ("socks=", 5), ("socks4://", 4),
    ("socks4a://", 4)])
def test_spellings_of_socks(cli, environment, raw_origin, scheme, version):
    greetings = []
    parent = raw_origin(lambda wire: greetings.append(wire.socket.recv(100)))
    cli("run", "--", "curl", "http://far.test/",
        env=environment | {"ALL_PROXY": f"{scheme}{parent.authority}/"})
    assert greetings[0][0] == version


@pytest.mark.parametrize("written, answers", [
    *((text, "origin") for text in [
        "*", "far.test", ".far.test", "*.far.test", "*far.test", "FAR.test.", "x.test, far.test",
        "x.test;far.test;<local>", "x.test|*.far.test", "x.test\nfar.test\r", '"far.test"',
        "['localhost', 'far.test', '::1']", "https://www.far.test/", ",,far.test,",
        "http://far.test/a/path"]),
    *((text, "parent") for text in ["ar.test", "*ar.test", "far.test:1", "<local>", "http://",
                                    "/"]),
])
def test_spellings_of_an_exempt_name(fetch, parent, written, answers):
    assert fetch("www.far.test", http_proxy=parent.url(), no_proxy=written) == answers


@pytest.mark.parametrize("written, answers", [
    *((text, "origin") for text in ["192.0.2.0/24", "192.0.2.*", "192.0.*", "192.*.*.*",
                                    "192.0/16", "192.0.2.0/255.255.255.0", "192.0.2.9/24"]),
    *((text, "parent") for text in ["192.0.3.*", "19*", "192.0.2.1.*", "192.1/16",
                                    "192.0.2.0/255.0.255.0"]),
])
def test_spellings_of_an_exempt_range(fetch, parent, network, written, answers):
    address = network.add_address("192.0.2.1")
    assert fetch(address, address, http_proxy=parent.url(), no_proxy=written) == answers


@pytest.mark.parametrize("written", ["2001:db8::1", "[2001:db8::1]", "2001:db8::/32",
                                     "[2001:db8::]/32", "2001:DB8:0:0:0:0:0:1"])
def test_spellings_of_an_exempt_ipv6_address(fetch, parent, network, written):
    address = network.add_address("2001:db8::1")
    assert fetch(address, address, http_proxy=parent.url(), no_proxy=written) == "origin"


def test_a_web_servers_request_field_names_no_parent(fetch, parent):
    assert fetch(HTTP_PROXY=parent.url(), REQUEST_METHOD="GET") == "origin"

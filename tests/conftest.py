"""The fixtures that all end-to-end tests share."""

import contextlib
import functools
import os
import resource
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import HttpOrigin, Proxy, RawOrigin  # noqa: E402
from harness.link import Link  # noqa: E402
from harness.network import Network, isolate, private_system_files  # noqa: E402
from harness.proxy import private_environment, run_headgate  # noqa: E402
from harness.routes import ROUTES  # noqa: E402
from harness.tls import Authority  # noqa: E402
from harness.traffic import Traffic  # noqa: E402

NOT_ISOLATED = pytest.StashKey()
DEPEND_ON_LIBCURL = {f"test_{name}.py" for name in (
    "back_pressure", "connection_reuse", "field_forwarding", "grpc", "interim_and_early",
    "libcurl_releases", "parent_proxy", "response_framing", "tls_records", "upstream_failures")}


def pytest_addoption(parser):
    parser.addoption("--fault-calls", type=int, default=3000, help="the length of the fault run")
    parser.addoption("--fault-seed", type=int, default=0, help="the seed of the fault run")


def pytest_configure(config):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ["PATH"] += ":/usr/sbin:/sbin"  # where Debian keeps servers, out of a user's way
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    config.stash[NOT_ISOLATED] = isolate()


def pytest_generate_tests(metafunc):
    if "route" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("routes")
        metafunc.parametrize("route", marker.args if marker else list(ROUTES), indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        route = getattr(item, "callspec", None) and item.callspec.params.get("route")
        # To libcurl, a request that came through a tunnel is like any for an https:// target.
        if item.path.name in DEPEND_ON_LIBCURL and route in (None, "plain", "https"):
            item.add_marker("libcurl")


@pytest.fixture(scope="session", autouse=True)
def _session_network(pytestconfig):
    if pytestconfig.stash[NOT_ISOLATED]:
        yield None
    else:
        with private_system_files():
            yield Network()


@pytest.fixture
def network(_session_network, headgate, pytestconfig):
    """Needed by every test that uses a name, a fixed port or an address beyond loopback."""
    if not _session_network:
        pytest.skip(f"cannot make a network namespace: {pytestconfig.stash[NOT_ISOLATED]}")
    yield _session_network
    _session_network.reset()


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="session")
def traffic(tmp_path_factory):
    return Traffic(tmp_path_factory.mktemp("traffic"))


@pytest.fixture
def tls_origin(traffic, ca, closing):
    """tls_origin("OpenSSL" or "Go") starts one of harness/traffic's origins."""
    def start(kind, name="127.0.0.1", **options):
        return closing(traffic.origin(kind, ca.issue(name), name, **options))

    return start


@pytest.fixture
def new_home():
    """Makes directories whose paths are short enough to hold a Unix socket."""
    with tempfile.TemporaryDirectory(prefix="headgate-") as parent:
        yield lambda: Path(tempfile.mkdtemp(dir=parent))


@pytest.fixture
def environment(new_home):
    """For programs that a test runs: a private home, and no proxy variables."""
    return private_environment(new_home())


@pytest.fixture
def cli(environment):
    """cli("check", "-c", path) runs a headgate command in `environment`."""
    return functools.partial(run_headgate, env=environment)


@pytest.fixture
def headgate(new_home):
    """Starts a Proxy. After the test it must be idle, and exit with 0 and no sanitizer report."""
    with contextlib.ExitStack() as stack:
        def start(*args, **options):
            proxy = Proxy(new_home(), *args, **options)
            stack.callback(proxy.finish)
            proxy.wait_listening()
            return proxy

        yield start


@pytest.fixture
def closing(headgate):
    """closing(thing) returns it, and closes it after the test but before proxies are checked."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def raw_origin(closing):
    return lambda *args, **options: closing(RawOrigin(*args, **options))


@pytest.fixture
def http_origin(closing):
    return lambda *args, **options: closing(HttpOrigin(*args, **options))


@pytest.fixture
def route(request, headgate, closing, ca):
    return ROUTES[request.param](headgate, closing, ca)


@pytest.fixture
def new_link(route):
    return functools.partial(Link, route)


@pytest.fixture
def link(new_link):
    return new_link()

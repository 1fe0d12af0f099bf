"""Real clients against real TLS origins, which record their own peak."""

import pytest

from harness import in_background
from harness.traffic import CLIENTS, ORIGINS, TLS_VERSIONS


@pytest.fixture
def proxy(headgate):
    return headgate()


@pytest.fixture
def fetch_all(traffic, proxy, ca):
    """Fetches without an error, and returns what the origin counted."""
    def fetch(client, origin, count, width=None, http2=False, **query):
        lost, errors = traffic.fetch(client, proxy.url, ca.file, origin.url(**query), count, width,
                                     http2)
        assert lost == 0, errors
        counts = origin.take_counts()
        assert counts["requests"] == count
        return counts

    return fetch


@pytest.mark.alone
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_is_held_to_five(tls_origin, traffic, proxy, ca, client):
    """Each origin is a host of its own, so the four can be tried at once."""
    origins = {(kind, version): tls_origin(kind, tls_version=version)
               for kind in ORIGINS for version in TLS_VERSIONS}
    count = CLIENTS[client] + 15
    fetches = [in_background(traffic.fetch, client, proxy.url, ca.file, origin.url(delay=0.2),
                             count) for origin in origins.values()]
    assert [fetch.result() for fetch in fetches] == [(0, "")] * len(origins)
    peaks = {name: origin.take_counts()["peak"] for name, origin in origins.items()}
    assert peaks == dict.fromkeys(origins, 5)


@pytest.mark.alone
def test_250_new_tunnels_are_served_and_few_are_dialled_ahead(tls_origin, fetch_all):
    counts = fetch_all("aiohttp", tls_origin("OpenSSL"), 250, 250, delay=0.02)
    assert counts["ahead"] <= 80 and counts["peak"] == 5


@pytest.mark.alone
def test_answers_that_pause_are_counted_once_some_have_been_seen(tls_origin, fetch_all):
    origin = tls_origin("OpenSSL")
    fetch_all("curl", origin, 3, pause=1.5)
    assert fetch_all("requests", origin, 10, pause=1.5)["peak"] == 5


def test_multiplexed_requests_are_not_held_to_the_limit(tls_origin, fetch_all):
    assert fetch_all("curl", tls_origin("Go"), 64, http2=True, delay=0.3)["peak"] > 16


@pytest.mark.alone
@pytest.mark.parametrize("version", TLS_VERSIONS)
def test_http2_with_one_request_a_connection_is_counted(tls_origin, fetch_all, version):
    origin = tls_origin("Go", tls_version=version)
    assert fetch_all("xargs-curl", origin, 10, http2=True, delay=0.8)["peak"] == 5

"""Real clients against real TLS origins, which record their own peak."""

import itertools
import ssl
import time

import pytest

from harness import in_background, response
from harness.traffic import BODY, CLIENTS, ORIGINS, TLS_VERSIONS


@pytest.fixture
def proxy(headgate):
    return headgate()


@pytest.fixture
def fetch_all(traffic, proxy, ca):
    """Fetches without an error, and returns what the origin counted."""
    def fetch(client, origin, count, width=None, **query):
        lost, errors = traffic.fetch(client, proxy.url, ca.file, origin.url(**query), count, width)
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
@pytest.mark.parametrize("kind", ORIGINS)
@pytest.mark.parametrize("quick_answers", [0, 20])
def test_answers_that_pause_keep_their_slots(tls_origin, fetch_all, kind, quick_answers):
    origin = tls_origin(kind)
    if quick_answers:
        fetch_all("curl", origin, quick_answers)
    assert fetch_all("curl", origin, 10, pause=1.2)["peak"] == 5


@pytest.mark.alone
@pytest.mark.parametrize("version", TLS_VERSIONS)
def test_starts_are_spaced_however_long_handshakes_take(headgate, raw_origin, traffic, ca, version):
    context, starts = ca.server_context(), []
    context.maximum_version = ssl.TLSVersion[f"TLSv1_{version[-1]}"]
    delays = itertools.cycle([0.19, 0, 0.35, 0.02, 0.5])

    def serve(wire):
        time.sleep(next(delays))
        wire.start_tls(context).read_head()
        starts.append(time.monotonic())
        wire.send(response(body=BODY))

    proxy, origin = headgate(hosts=[{"match": "*", "rate": "5/s"}]), raw_origin(serve)
    url = f"https://{origin.authority}/"
    assert traffic.fetch("xargs-curl", proxy.url, ca.file, url, 15, 3) == (0, "")
    assert min(later - earlier for earlier, later in itertools.pairwise(starts)) >= 0.1


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("client, keep_alive, most_unfair",
                         [("requests", 5, 2), ("curl", 10, 1.5), ("requests", 75, 1.5)])
def test_a_long_queue_loses_and_starves_none(
        tls_origin, fetch_all, proxy, client, keep_alive, most_unfair):
    origin = tls_origin("OpenSSL", keep_alive=keep_alive)
    assert fetch_all(client, origin, 100, 40, delay=1)["peak"] == 5
    in_order_of_arrival = (40 - 5) / 5
    assert proxy.host_status(origin.authority)["longest_wait"] <= most_unfair * in_order_of_arrival


@pytest.mark.slow
@pytest.mark.alone
def test_a_slow_rate_loses_no_request_on_a_used_connection(headgate, tls_origin, traffic, ca):
    proxy = headgate(hosts=[{"match": "*", "rate": "42/min"}])
    url = tls_origin("OpenSSL", keep_alive=5).url(delay=0.05)
    assert traffic.fetch("requests", proxy.url, ca.file, url, 12, 8) == (0, "")


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("client", ["aiohttp", "node", "undici"])
def test_a_client_that_overlooks_a_close_loses_nothing(tls_origin, fetch_all, client):
    assert fetch_all(client, tls_origin("OpenSSL", keep_alive=5), 100, 40, delay=1)["peak"] == 5

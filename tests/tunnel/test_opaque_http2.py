"""HTTP/2 in a tunnel that cannot be read: rates hold, and no wait breaks a connection."""

import socket
import subprocess
import time

import pytest

from harness import free_port, in_background, wait_until
from harness.traffic import BODY, HTTP2_CLIENTS, TLS_VERSIONS, most_in_a_second

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
SETTINGS_ACK = bytes([0, 0, 0, 4, 1, 0, 0, 0, 0])
PING = bytes([0, 0, 8, 6, 0, 0, 0, 0, 0]) + b"any news"


@pytest.fixture
def fetch(traffic, ca):
    def run(client, proxy, url, count, width=None):
        lost, errors = traffic.fetch(client, proxy.url, ca.file, url, count, width or count, True)
        assert lost == 0, errors

    return run


@pytest.mark.alone
@pytest.mark.parametrize("version", TLS_VERSIONS)
@pytest.mark.parametrize("client", ["curl", "Go"])
def test_a_rate_holds_for_multiplexed_requests(headgate, tls_origin, fetch, client, version):
    proxy = headgate(hosts=[{"match": "*", "rate": "10/s"}])
    origin = tls_origin("Go", tls_version=version)
    fetch(client, proxy, origin.url(delay=0.3), 31, 16)
    starts = origin.take_counts()["starts"]
    assert most_in_a_second(starts) <= 12 and starts[-1] - starts[0] <= 1.15 * 3


def test_a_rate_holds_for_one_large_upload_after_another(headgate, tls_origin, ca, tmp_path):
    proxy, origin = headgate(hosts=[{"match": "*", "rate": "10/s"}]), tls_origin("Go")
    (tmp_path / "body").write_bytes(bytes(200_000))
    subprocess.run(["curl", "-qsS", "--proxy", proxy.url, "--noproxy", "", "--cacert", ca.file,
                    "--data-binary", f"@{tmp_path}/body", *[origin.url("/upload")] * 20],
                   check=True, capture_output=True)
    starts = origin.take_counts()["starts"]
    assert len(starts) == 20 and most_in_a_second(starts) <= 14


@pytest.mark.parametrize("client", HTTP2_CLIENTS)
def test_compressed_requests_are_calls(headgate, tls_origin, fetch, client):
    proxy, origin = headgate(), tls_origin("Go")
    fetch(client, proxy, origin.url(), 20, 1)
    assert not proxy.wait_status(origin.authority, finished=20).get("multiplexed")
    assert "HTTP/2" not in proxy.log


@pytest.mark.alone
@pytest.mark.parametrize("version", TLS_VERSIONS)
def test_one_request_a_connection_is_held_to_the_limit(headgate, tls_origin, fetch, version):
    origin = tls_origin("Go", tls_version=version)
    fetch("xargs-curl", headgate(), origin.url(delay=0.8), 10)
    assert origin.take_counts()["peak"] == 5


@pytest.mark.parametrize("client", ["curl", "Go"])
def test_a_limit_that_cannot_be_held_is_reported(headgate, tls_origin, fetch, client):
    proxy, origin = headgate(), tls_origin("Go")
    fetching = in_background(fetch, client, proxy, origin.url(delay=1), 20, 20)
    proxy.wait_status(origin.authority, multiplexed=True)
    fetching.result()
    proxy.wait_status(tunnels=0)
    assert not proxy.host_status(origin.authority).get("multiplexed")
    assert proxy.log.count("HTTP/2") == 1


def test_a_host_without_a_limit_is_not_reported(headgate, tls_origin, fetch):
    proxy, origin = headgate(hosts=[{"match": "*", "unlimited": True}]), tls_origin("Go")
    fetch("curl", proxy, origin.url(delay=0.3), 20)
    assert origin.take_counts()["peak"] > 5 and "HTTP/2" not in proxy.log


@pytest.mark.parametrize("version", TLS_VERSIONS)
def test_a_preface_and_upkeep_pass_a_pause_and_take_no_slot(headgate, tls_origin, ca, version):
    proxy, origin = headgate(), tls_origin("Go", tls_version=version)
    assert proxy.command("pause").returncode == 0
    context = ca.client_context()
    context.set_alpn_protocols(["h2"])
    client = proxy.tunnel(origin.authority).start_tls(context, "127.0.0.1").send(PREFACE)
    client.read_until(SETTINGS_ACK)
    client.send(SETTINGS_ACK).send(PING).read_until(b"any news")
    status = proxy.status()
    assert (status["running"], status["queued"]) == (0, 0)


@pytest.mark.slow
def test_a_pause_outlasts_the_origins_wait_for_a_preface(headgate, tls_origin, fetch):
    proxy, origin = headgate(), tls_origin("Go")
    assert proxy.command("pause").returncode == 0
    fetches = [in_background(fetch, client, proxy, origin.url(), 3) for client in HTTP2_CLIENTS]
    wait_until(lambda: proxy.status()["queued"] >= len(fetches), "every client to wait")
    time.sleep(11)
    assert origin.take_counts()["requests"] == 0
    assert proxy.command("resume").returncode == 0
    for fetching in fetches:
        fetching.result()


@pytest.fixture
def nghttpd(ca, tmp_path):
    """The URL of an origin that gives a client 10 s to acknowledge its settings."""
    (tmp_path / "index.html").write_text(BODY)
    credentials, port = ca.issue(), free_port()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["nghttpd", "--address=127.0.0.1", f"--htdocs={tmp_path}", str(port),
                           credentials, credentials]) as process:
        try:
            wait_until(listens, "nghttpd to listen")
            yield f"https://127.0.0.1:{port}/"
        finally:
            process.kill()


@pytest.mark.slow
def test_a_pause_outlasts_the_origins_wait_for_an_acknowledgement(headgate, nghttpd, fetch):
    proxy = headgate()
    assert proxy.command("pause").returncode == 0
    fetches = [in_background(fetch, client, proxy, nghttpd, 3) for client in HTTP2_CLIENTS]
    time.sleep(13)
    assert proxy.command("resume").returncode == 0
    for fetching in fetches:
        fetching.result()

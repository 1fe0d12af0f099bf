"""Bodies that are kept for a retry, or read before they are sent."""

import contextlib
import random
import socket
import subprocess

import pytest

from harness import PATIENCE, Meter, in_background, response

RETRIES = [{"match": "*", "retries": 2}]
LARGEST = 4 << 20


def refusing(times, wait="0.01"):
    answers = [response(429, {"Retry-After": wait})] * times
    return lambda _: answers.pop() if answers else response()


@pytest.mark.parametrize("size, attempts", [(5, 3), (LARGEST, 3), (LARGEST + 1, 1)])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_refused_post_is_sent_again_whole(route, size, attempts, is_chunked):
    route.start(hosts=RETRIES)
    origin, body = route.http_origin(refusing(2)), random.Random(size).randbytes(size)
    client = route.connect(origin)
    if is_chunked:
        client.request("POST", "/", {"Transfer-Encoding": "chunked"})
        client.send(f"{size:x}\r\n".encode() + body + b"\r\n0\r\nX-Sum: 1\r\n\r\n")
    else:
        client.request("POST", body=body)
    assert client.read_response().status == (200 if attempts > 1 else 429)
    assert [asked.body == body for asked in origin.requests] == [True] * attempts
    assert origin.requests[-1].trailers == ([("X-Sum", "1")] if is_chunked else [])


def test_a_refusal_that_comes_before_the_body_has_ended_is_retried(route):
    route.start(hosts=RETRIES)
    origin = route.raw_origin()
    client = route.connect(origin).request("POST", "/", {"Content-Length": 8}).send("half")
    first = origin.accept()
    first.read_head()
    first.send(response(503, {"Retry-After": "0.01"}))
    second = origin.accept()
    client.send("rest")
    assert second.read_request().body == b"halfrest"
    second.send(response())
    assert client.read_response().status == 200


@pytest.mark.routes("plain")
@pytest.mark.parametrize("max_pause, status", [(0.1, 429), (1, 200)])
def test_no_retry_is_sent_into_a_ban_that_outlasts_max_pause(route, max_pause, status):
    route.start(hosts=[RETRIES[0] | {"max_pause": max_pause}])
    assert route.connect(route.http_origin(refusing(1, "0.2"))).fetch().status == status


def wait_behind_another(route):
    proxy, origin = route.start(max_requests_per_host=1), route.http_origin(held=True)
    route.connect(origin).request("GET", "/first")
    origin.wait_held(1)
    return proxy, origin


@pytest.mark.alone
@pytest.mark.parametrize("size", [150_000, 1_000_000, 20_000_000])
def test_a_waiting_upload_whose_client_has_left_is_not_sent(route, size):
    proxy, origin = wait_behind_another(route)
    client = route.connect(origin)
    client.socket.settimeout(0.3)
    with contextlib.suppress(TimeoutError):
        client.socket.sendall(client.format("POST", "/left", body=b"x" * size))
    proxy.wait_status(queued=1)
    socket.socket.shutdown(client.socket, socket.SHUT_WR)
    origin.meter = heads = Meter()
    origin.release_all()
    proxy.wait_idle()
    assert origin.targets == ["/first"] and heads.peak == 0


@pytest.mark.parametrize("size", [150_000, 20_000_000])
def test_a_waiting_upload_arrives_whole(route, size):
    proxy, origin = wait_behind_another(route)
    body = random.Random(size).randbytes(size)
    answer = in_background(route.connect(origin).fetch, "POST", "/", (), body)
    proxy.wait_status(queued=1)
    origin.release_all()
    assert answer.result().status == 200 and origin.requests[1].body == body


def test_a_waiting_upload_that_pauses_is_sent_as_far_as_it_has_come(route):
    proxy, origin = route.start(), route.raw_origin()
    assert proxy.command("pause").returncode == 0
    client = route.connect(origin).request("POST", "/", {"Transfer-Encoding": "chunked"})
    client.send("2\r\nab\r\n")
    proxy.wait_status(queued=1)
    assert proxy.command("resume").returncode == 0
    upstream = origin.accept()
    head = upstream.read_head()
    client.send("0\r\n\r\n")
    assert upstream.read_body(head).body == b"ab"


@pytest.mark.routes("inspected")
def test_an_http2_upload_that_waited_is_retried_whole(route, tmp_path):
    proxy, origin = route.start(hosts=RETRIES), route.http_origin(refusing(2))
    body = random.Random(0).randbytes(3 << 20)
    (tmp_path / "body").write_bytes(body)
    (tmp_path / "ca").write_text(proxy.command("ca").stdout)
    assert proxy.command("pause").returncode == 0
    curl = subprocess.Popen(
        ["curl", "-sS", "--proxy", proxy.url, "--cacert", "ca", "--data-binary", "@body",
         "--write-out", "%{http_version} %{http_code}", origin.url()],
        cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    proxy.wait_status(queued=1)
    assert proxy.command("resume").returncode == 0
    assert curl.communicate(timeout=PATIENCE)[0] == "2 200"
    assert [asked.body == body for asked in origin.requests] == [True] * 3

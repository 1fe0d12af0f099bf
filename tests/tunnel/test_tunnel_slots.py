"""No slot is held for nothing, and nothing is sent for a client that has left."""

import asyncio
import ssl
import subprocess
import threading
import time

import aiohttp
import pytest

from harness import request, response, wait_until
from harness.traffic import TLS_VERSIONS

EVENT = b"data: something has happened, and this is what it was\n\n"


@pytest.fixture
def call(ca):
    """Sends these pieces of a request, a TLS record each, through a new tunnel."""
    def send(proxy, origin, *pieces):
        client = proxy.tunnel(origin.authority).start_tls(ca.client_context(), "localhost")
        for piece in pieces:
            client.send(piece)
        return client

    return send


def head(method, path, **fields):
    return request(method, path, {"Host": "localhost", "User-Agent": "more than upkeep", **fields})


POST = head("POST", "/", **{"Content-Length": 4}), "body"


def give_up_with_curl(proxy, url, ca):
    subprocess.run(["curl", "-qs", "--proxy", proxy.url, "--cacert", ca.file, "--max-time", "1.5",
                    "--parallel", "--parallel-immediate", "--data", "x" * 20_000, *[url] * 40])


def give_up_with_aiohttp(proxy, url, ca):
    """asyncio says goodbye in TLS, and leaves the connection open for the reply."""
    async def main():
        async with aiohttp.ClientSession() as session:
            posts = [asyncio.ensure_future(session.post(url, data="body", proxy=proxy.url,
                                                        ssl=context)) for _ in range(40)]
            await asyncio.to_thread(proxy.wait_status, queued=40)
            await asyncio.wait(posts, timeout=0.5)
            for post in posts:
                post.cancel()
            await asyncio.to_thread(proxy.wait_status, queued=0)

    context = ca.client_context()
    asyncio.run(main())


@pytest.mark.parametrize("version", TLS_VERSIONS)
@pytest.mark.parametrize("give_up", [give_up_with_curl, give_up_with_aiohttp])
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_nothing_is_sent_for_a_client_that_left(headgate, http_origin, call, ca, give_up, version):
    context = ca.ticketless_context()
    context.maximum_version = ssl.TLSVersion[f"TLSv1_{version[-1]}"]
    proxy, origin = headgate(max_requests_per_host=1), http_origin(held=True, tls=context)
    first = call(proxy, origin, head("GET", "/first"))
    origin.wait_held(1)
    give_up(proxy, origin.url(), ca)
    assert proxy.wait_status(origin.authority, queued=0)["gave_up"] > 0
    origin.release_all()
    first.read_response()
    assert call(proxy, origin, head("GET", "/last")).read_response().status == 200
    assert origin.targets == ["/first", "/last"]


def test_a_client_that_closes_after_its_answer_did_not_give_up(headgate, http_origin, call, ca):
    proxy, origin = headgate(max_requests_per_host=1), http_origin(tls=ca.server_context())
    client = call(proxy, origin, *POST)
    client.read_response()
    assert proxy.command("pause").returncode == 0
    client.end()
    proxy.wait_status(tunnels=0)
    assert proxy.host_status(origin.authority)["finished"] == 1 and "gave up" not in proxy.log


def test_an_answer_of_two_equal_records_frees_its_slot(headgate, raw_origin, call, ca):
    def serve(wire):
        wire.read_head()
        answer = b"HTTP/1.1 200 OK\r\nContent-Length: 161\r\n\r\n" + bytes(161) + b" "
        wire.send(answer[:101]).send(answer[101:]).wait_closed()

    proxy = headgate(max_requests_per_host=1)
    origin = raw_origin(serve, tls=ca.ticketless_context())
    clients = [call(proxy, origin, head("GET", "/")) for _ in range(10)]
    assert all(client.read_response().status == 200 for client in clients)


@pytest.mark.parametrize("origin_says, client_says", [
    ("SSH-2.0-OpenSSH_9.2\r\n", "SSH-2.0-OpenSSH_9.2\r\n"),
    ("", "*1\r\n$4\r\nPING\r\n"),
    ("220 ready\r\n", "EHLO localhost\r\n"),
], ids=["SSH", "Redis", "SMTP"])
def test_other_protocols_count_only_their_opening(headgate, raw_origin, origin_says, client_says):
    proxy, origin = headgate(), raw_origin()
    for _ in range(8):
        client, server = proxy.tunnel(origin.authority), origin.accept().send(origin_says)
        client.read(len(origin_says))
        client.send(client_says)
        server.read(len(client_says))
        server.send("welcome")
        client.read(7)
        client.send("no answer is due")
        server.read(16)
    proxy.wait_status(origin.authority, running=0, finished=8, peak=1)


@pytest.fixture
def streams(headgate, raw_origin, call, ca):
    """Returns a proxy, and an origin whose every slot streams an event each `interval`."""
    done = threading.Event()

    def start(interval, *asked):
        def serve(wire):
            if wire.read_request().target != "/events":
                wire.send(response(body=EVENT))
                return
            wire.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            while not done.wait(interval):
                wire.send(EVENT)

        proxy, origin = headgate(), raw_origin(serve, tls=ca.server_context())
        clients = [call(proxy, origin, *asked) for _ in range(5)]
        for client in clients:
            client.read_head()
        return proxy, origin, clients

    yield start
    done.set()


@pytest.mark.parametrize("interval, seconds", [
    pytest.param(None, 3, marks=pytest.mark.alone), pytest.param(2, 20, marks=pytest.mark.slow)])
def test_event_streams_give_up_their_slots(streams, call, interval, seconds):
    proxy, origin, clients = streams(interval, head("GET", "/events"))
    began = time.monotonic()
    assert call(proxy, origin, *POST).read_response().status == 200
    assert time.monotonic() - began < seconds
    if interval:
        for client in clients:
            client.read(7 * len(EVENT))
    wait_until(lambda: proxy.status()["running"] == 0, "the streams to hold no slot", timeout=1)


@pytest.mark.slow
def test_a_streamed_answer_to_a_post_keeps_its_slot(streams, call):
    proxy, origin, clients = streams(1, head("POST", "/events", **{"Content-Length": 4}), "body")
    waiting = call(proxy, origin, *POST)
    clients[0].read(13 * len(EVENT))
    assert waiting.is_silent()
    clients[0].reset()
    assert waiting.read_response().status == 200

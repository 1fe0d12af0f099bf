"""Whatever a tunnel carries arrives intact, while other calls compete for its host's slots."""

import asyncio
import contextlib
import random
import subprocess
import threading
import zlib

import pytest
import websockets

from harness import in_background, request, wait_until
from harness.traffic import BODY, ORIGINS, TLS_VERSIONS

GIB = 1 << 30
BLOCK = random.Random(0).randbytes(1 << 20)


@pytest.fixture
def proxy(headgate):
    return headgate(max_requests_per_host=2)


def get(path):
    return request("GET", path, {"Host": "localhost", "User-Agent": "more than upkeep"})


@pytest.fixture
def rivals(proxy, ca):
    """`with rivals(authority)` keeps calls waiting for that host, and checks their answers."""
    def call_until(authority, done):
        with proxy.tunnel(authority).start_tls(ca.client_context(), "127.0.0.1") as client:
            while not done.is_set():
                assert client.send(get("/?delay=0.05")).read_response().status == 200

    @contextlib.contextmanager
    def compete(authority):
        done = threading.Event()
        callers = [in_background(call_until, authority, done) for _ in range(5)]
        try:
            wait_until(lambda: proxy.status()["queued"], "a rival to wait")
            yield
        finally:
            done.set()
        for caller in callers:
            caller.result()

    return compete


@pytest.fixture
def curl(proxy, ca, environment):
    def start(*args):
        return subprocess.Popen(["curl", "-sSf", "--proxy", proxy.url, "--cacert", ca.file, *args],
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    return start


TRANSFERS = pytest.mark.parametrize("protocol, size", [("--http1.1", GIB), ("--http2", GIB // 32)])


@TRANSFERS
def test_a_large_download(tls_origin, rivals, curl, protocol, size):
    origin = tls_origin("Go")
    with rivals(origin.authority), curl(protocol, origin.url("/download", size=size)) as process:
        checksum = 0
        for left in range(size - 4, 0, -len(BLOCK)):
            checksum = zlib.crc32(process.stdout.read(min(left, len(BLOCK))), checksum)
        assert process.stdout.read() == checksum.to_bytes(4)
    assert process.returncode == 0


@TRANSFERS
def test_a_large_upload(tls_origin, rivals, curl, protocol, size):
    origin = tls_origin("Go")
    with rivals(origin.authority), curl(protocol, "-T-", origin.url("/upload")) as process:
        checksum = 0
        for _ in range(size // len(BLOCK)):
            process.stdin.write(BLOCK)
            checksum = zlib.crc32(BLOCK, checksum)
        assert process.communicate()[0].split() == [b"%d" % size, b"%d" % checksum]


def test_events_arrive_one_by_one(proxy, http_origin, rivals, ca):
    events = [b"data: %d\n\n" % 10 ** size for size in (0, 1, 80, 2, 3000)]
    seen = threading.Semaphore(0)

    def respond(asked):
        if asked.target != "/events":
            return b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 0\r\n\r\n"
        return stream()

    def stream():
        # The harness keeps back each piece's last byte, so one more follows each event.
        yield b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n\n"
        for event in events:
            yield event + b"\n"
            seen.acquire()

    origin = http_origin(respond, tls=ca.server_context())
    with rivals(origin.authority):
        client = proxy.tunnel(origin.authority).start_tls(ca.client_context(), "localhost")
        assert client.send(get("/events")).read_head().status == 200
        for event in events:
            assert client.read(1 + len(event)) == b"\n" + event
            assert client.is_silent(0.1)
            seen.release()


def test_websockets_outnumber_the_slots(proxy, ca):
    messages = [BLOCK[:size] for size in (1, 100, 70_000, 5, 900_000, 200)]

    async def echo(peer):
        async for message in peer:
            await peer.send(message)

    async def converse(port):
        tunnel = await asyncio.to_thread(proxy.tunnel, f"127.0.0.1:{port}")
        async with websockets.connect("wss://localhost/", sock=tunnel.socket, compression=None,
                                      ssl=ca.client_context(), server_hostname="localhost",
                                      open_timeout=60) as peer:
            for message in messages:
                await peer.send(message)
                assert await peer.recv() == message

    async def main():
        async with websockets.serve(echo, "127.0.0.1", 0, ssl=ca.server_context()) as server:
            await asyncio.gather(*(converse(server.sockets[0].getsockname()[1]) for _ in range(8)))

    asyncio.run(main())


@pytest.mark.parametrize("version", TLS_VERSIONS)
@pytest.mark.parametrize("kind", ORIGINS)
def test_client_certificates_and_resumed_sessions(proxy, tls_origin, ca, kind, version):
    origin = tls_origin(kind, tls_version=version, client_ca=ca.file)
    context = ca.client_context()
    context.load_cert_chain(ca.issue("client.test"))

    def fetch(session=None):
        client = proxy.tunnel(origin.authority)
        client.socket = context.wrap_socket(client.socket, server_hostname="127.0.0.1",
                                            session=session)
        with client:
            assert client.send(get("/?delay=0.1")).read_response().text == BODY
            assert client.socket.session_reused == bool(session)
            return client.socket.session

    for caller in [in_background(lambda: fetch(fetch())) for _ in range(5)]:
        caller.result()
    assert origin.take_counts()["peak"] == 2

"""HTTP/2 inside an inspected tunnel: each stream is a call."""

import random
import signal
import socket
import ssl
import subprocess

import h2.events
import pytest

from harness import SANITIZER, chunked, in_background, response, wait_until
from harness.http2 import Http2Client, StreamReset

pytestmark = pytest.mark.routes("inspected")

IN_CHUNKS = response(200, {"Transfer-Encoding": "chunked"}, None)


@pytest.fixture
def connect(route):
    def open_connection(origin, offered=("h2", "http/1.1"), **options):
        if not route.proxy:
            route.start()
        route.trust.set_alpn_protocols(offered)
        wire = route.connect(origin)
        assert wire.socket.selected_alpn_protocol() == "h2"
        return Http2Client(wire, origin.authority, **options)

    return open_connection


def test_a_request_reaches_the_origin_as_http_1_1(route, connect):
    origin = route.raw_origin()
    stream = connect(origin).request("GET", "/a/../b?c=%zz", [
        ("x-b", "1"), ("cookie", "a=1"), ("x-a", ""), ("cookie", "b=2"), ("x-b", "2")])
    upstream = origin.accept()
    seen = upstream.read_request()
    assert seen.line == "GET /a/../b?c=%zz HTTP/1.1"
    assert [(name.lower(), value) for name, value in seen.fields] == [
        ("host", origin.authority), ("x-b", "1"), ("x-a", ""), ("x-b", "2"), ("cookie", "a=1; b=2")]

    upstream.send(response(201, ["Set-Cookie: a", "Keep-Alive: 5", "Set-Cookie: b", "X:"], "made"))
    answer = stream.read_response()
    assert (answer.status, answer.body, answer.get("content-length")) == (201, b"made", "4")
    assert answer.without("date", "content-length") == \
        [("set-cookie", "a"), ("set-cookie", "b"), ("x", "")]
    assert answer.get("date")


def test_a_client_that_offers_only_http2_is_inspected_if_that_was_asked_for(route, connect):
    assert connect(route.http_origin(), offered=["h2"]).fetch("GET", "/a").text == "/a"


@pytest.mark.parametrize("method, data, status, length", [
    ("HEAD", response(200, {"Content-Length": 5}, None), 200, "5"),
    ("GET", response(304, body=None), 304, None),
    ("GET", response(204), 204, None),
    ("GET", response(200), 200, "0"),
], ids=["HEAD", "304", "204", "empty"])
def test_an_answer_without_a_body_ends_its_stream(route, connect, method, data, status, length):
    answer = connect(route.http_origin(lambda seen: data)).fetch(method)
    assert (answer.status, answer.get("content-length"), answer.body) == (status, length, b"")


@pytest.mark.parametrize("fields, body, framing", [
    ({}, None, ("content-length", "0")),
    ({"content-length": 0}, b"", ("content-length", "0")),
    ({"content-length": 4}, b"body", ("content-length", "4")),
    ({}, b"body", ("transfer-encoding", "chunked")),
    ({}, b"", ("transfer-encoding", "chunked")),
], ids=["none", "length 0", "sized", "unsized", "unsized and empty"])
def test_a_post_is_framed_for_http_1_1(route, connect, fields, body, framing):
    origin = route.http_origin()
    assert connect(origin).fetch("POST", "/", fields, body).status == 200
    seen, = origin.requests
    assert [(name.lower(), value) for name, value in seen.without("host")] == [framing]
    assert seen.body == (body or b"")


@pytest.mark.parametrize("is_hasty", [False, True], ids=["patient", "ahead of the settings"])
def test_large_bodies_pass_both_ways(route, connect, is_hasty):
    body = random.Random(1).randbytes(5_000_000)
    client = connect(route.http_origin(lambda seen: response(body=seen.body)), is_hasty=is_hasty)
    assert client.fetch("PUT", "/", {"content-length": len(body)}, body).body == body


@pytest.mark.parametrize("fields", [{}, {"content-length": 4, "trailer": "x-sum"}], ids=repr)
def test_trailers_pass_both_ways(route, connect, fields):
    origin = route.http_origin(lambda seen: IN_CHUNKS + chunked("down", trailers={"X-End": "2"}))
    stream = connect(origin).open("POST", "/", fields).send("body", trailers=[("x-sum", "1")])
    answer = stream.read_response()
    assert (answer.body, answer.trailers) == (b"down", [("x-end", "2")])
    assert (origin.requests[0].body, origin.requests[0].trailers) == (b"body", [("x-sum", "1")])


def test_interim_answers_pass_and_a_continue_waits_for_the_slot(route, connect):
    route.start(max_requests=1)
    origin = route.http_origin(
        lambda seen: response(103, {"Link": "</a>"}, None) + response(), held=True)
    client = connect(origin)
    client.request()
    stream = client.open("PUT", "/", {"content-length": 1, "expect": "100-continue"})
    route.proxy.wait_status(queued=1)
    client.sync()
    assert not stream.interim
    origin.release_all()
    client.wait(lambda: stream.interim)
    assert [seen.status for seen in stream.send("x", end=True).read_response().interim] == \
        [100, 103]


def test_each_stream_is_a_call_and_they_start_in_order(route, connect):
    origin = route.http_origin(held=True)
    client = connect(origin)
    streams = [client.request("GET", f"/{number}") for number in range(40)]
    route.proxy.wait_status(running=5, queued=35)
    origin.wait_held(5)
    for started in range(6, 41):
        origin.release()
        wait_until(lambda: len(origin.requests) == started, "the next request")
    origin.release_all()
    assert [stream.read_response().text for stream in streams] == [f"/{n}" for n in range(40)]
    assert origin.peak == 5 and origin.targets[5:] == [f"/{n}" for n in range(5, 40)]


def test_a_waiting_stream_keeps_its_body_and_delays_no_other(route, connect):
    route.start(max_requests_per_host=2)
    origin = route.http_origin(lambda seen: response(body=seen.body), held=True)
    client = connect(origin)
    client.request()
    running, *waiting = (client.open("PUT") for _ in range(200))
    route.proxy.wait_status(running=2, queued=199)
    client.sync()
    assert {stream.window for stream in waiting} == {0}

    body = random.Random(2).randbytes(2_000_000)
    running.send(body, end=True)
    origin.wait_held(2)
    origin.release_all()
    assert running.read_response().body == body
    assert waiting[0].send("next", end=True).read_response().body == b"next"


def test_a_stream_that_is_not_read_delays_no_other_and_fills_no_memory(route, connect):
    def respond(seen):
        size = int(seen.target[1:])
        yield response(200, {"Content-Length": size}, None)
        yield from (bytes(min(size - at, 1 << 20)) for at in range(0, size, 1 << 20))

    client = connect(route.http_origin(respond))
    client.fetch("GET", "/1")
    before = route.proxy.memory()
    stalled = client.request("GET", f"/{1 << 30}")
    stalled.is_read = False
    stalled.read(65535)
    assert len(client.fetch("GET", "/3000000").body) == 3_000_000
    assert SANITIZER or route.proxy.memory() - before < 8 << 20


def test_a_reset_cancels_a_call_that_waits_or_runs(route, connect):
    route.start(max_requests=1)
    origin = route.raw_origin()
    client = connect(origin)
    running, waiting, last = (client.request("GET", path) for path in ("/a", "/b", "/c"))
    upstream = origin.accept()
    upstream.read_request()
    waiting.cancel()
    route.proxy.wait_status(running=1, queued=1)
    running.cancel()
    assert upstream.wait_closed() == b""
    upstream = origin.accept()
    assert upstream.read_request().target == "/c"
    upstream.send(response())
    assert last.read_response().status == 200


def test_a_close_cancels_every_call(route, connect):
    client = connect(route.http_origin(held=True))
    for _ in range(20):
        client.request()
    route.proxy.wait_status(running=5, queued=15)
    client.wire.close()
    route.proxy.wait_idle()


def test_a_cancelled_upload_never_looks_whole(route, connect):
    origin = route.raw_origin()
    stream = connect(origin).open("POST").send("part")
    upstream = origin.accept()
    upstream.read_head()
    assert upstream.read_chunk() == b"part"
    stream.cancel()
    assert upstream.wait_closed() == b""


@pytest.mark.parametrize("start", [
    response(200, {"Content-Length": 9}, None) + b"part", IN_CHUNKS + chunked("part", end=False),
], ids=["sized", "chunks"])
def test_an_answer_that_is_cut_short_resets_its_stream_alone(route, connect, start):
    origin = route.raw_origin()
    client = connect(origin)
    stream = client.request()
    upstream = origin.accept()
    upstream.read_request()
    upstream.send(start)
    assert stream.read(4) == b"part"
    upstream.close()
    with pytest.raises(StreamReset):
        stream.read_response()
    client.sync()


def test_an_early_answer_stops_the_upload(route, connect):
    origin = route.raw_origin()
    stream = connect(origin).open("PUT", "/", {"content-length": 10**9}).send("start")
    upstream = origin.accept()
    upstream.read_head()
    upstream.send(response(413, {"Connection": "close"}, "too large"))
    assert stream.read_response().body == b"too large"
    upstream.close()
    stream.client.wait(lambda: stream.error is not None)
    assert stream.error == 0


@pytest.fixture
def curl(route, tmp_path):
    """curl(origin, option...) starts it."""
    def start(origin, *options):
        (tmp_path / "ca.pem").write_text(route.start().command("ca").stdout)
        return subprocess.Popen(
            ["curl", "-qsS", "--max-time", "20", "--proxy", route.proxy.url, "--noproxy", "",
             "--cacert", tmp_path / "ca.pem", *options, origin.url("/a")], stdout=subprocess.PIPE)

    return start


@pytest.fixture
def upload(tmp_path):
    """More than windows and sockets hold."""
    (tmp_path / "upload").write_bytes(bytes(20_000_000))
    return tmp_path / "upload"


@pytest.mark.parametrize("status, body", [(200, b"taken"), (200, b""), (204, b"")])
def test_an_upload_that_is_accepted_early_arrives_whole(route, curl, upload, status, body):
    origin = route.raw_origin()
    client = curl(origin, "-T", upload)
    upstream = origin.accept()
    upstream.read_head()
    upstream.send(response(status, body=body))
    assert upstream.read(upload.stat().st_size) == upload.read_bytes()
    assert (client.communicate()[0], client.returncode) == (body, 0)


def test_an_upload_that_is_redirected_early_is_sent_again(route, curl, upload):
    origin, target = route.raw_origin(), route.http_origin(lambda seen: response(body=seen.body))
    client = curl(origin, "-L", "--data-binary", f"@{upload}")
    upstream = origin.accept()
    upstream.read_head()
    upstream.send(response(307, {"Location": target.url()}, "moved"))
    assert len(client.communicate()[0]) == upload.stat().st_size


def test_a_redirect_waits_for_the_upload_but_not_for_ever(route, connect):
    origin = route.raw_origin()
    stream = connect(origin).open("PUT", "/", {"content-length": 9})
    upstream = origin.accept()
    upstream.read_head()
    upstream.send(response(307, {"Location": "/b", "Connection": "close"}))
    route.proxy.wait_status(running=0)
    stream.client.sync()
    assert not stream.head
    assert stream.read_response().status == 307


def test_a_control_character_costs_only_its_field(route, curl):
    client = curl(route.http_origin(lambda seen: response(200, {"X-A": "a\1b"}, "body")))
    assert client.communicate()[0] == b"body"


def test_a_client_may_finish_an_upload_that_was_refused(route, connect):
    origin = route.raw_origin()
    stream = connect(origin).open("PUT", "/", {"content-length": 3_000_000})
    upstream = origin.accept()
    upstream.read_head()
    upstream.send(response(413, {"Connection": "close"}, "too large"))
    assert stream.read_response().status == 413 and stream.window >= 3_000_000
    stream.send(bytes(3_000_000), end=True).client.sync()
    assert stream.error is None


def test_each_piece_of_an_upload_is_acknowledged(route, connect):
    stream = connect(route.http_origin()).open("PUT")
    stream.client.wait(lambda: stream.window > 0)
    whole = stream.window
    stream.send("piece").client.wait(lambda: stream.window == whole)


def test_a_head_on_a_stream_that_has_been_passed_ends_the_connection(route, connect):
    client = connect(route.http_origin())
    client.h2.highest_outbound_stream_id = 1
    assert client.fetch().status == 200
    client.wire.send(b"\0\0\3\1\5\0\0\0\1\x82\x87\x84")  # a GET on stream 1
    client.wait(lambda: client.goaway)


def test_the_proxys_errors_are_answers(route, connect):
    route.start(max_requests=1, max_queued=1)
    client = connect(route.http_origin(held=True))
    client.request()
    client.request()
    client.fetch().assert_error(503, "connection_limit_reached")


@pytest.mark.parametrize("path, fields, status", [
    ("/", {"x-a": "a" * 33_000}, 431),
    ("/", [("x-a", "1")] * 401, 431),
    ("/" + "a" * 33_000, {}, 414),
], ids=["large", "many", "long path"])
def test_a_head_past_the_limits_is_refused_alone(route, connect, path, fields, status):
    origin = route.http_origin()
    client = connect(origin)
    client.fetch("GET", path, fields).assert_error(status)
    assert client.fetch("GET", "/", {"x-a": "a" * 32_000}).status == 200
    assert len(origin.requests) == 1


@pytest.mark.parametrize("fields", [
    {"x-a": "1\r\nx-b: 2"}, {"X-Upper": "1"}, {"transfer-encoding": "chunked"},
    {"content-length": 5},
], ids=repr)
def test_a_malformed_request_never_reaches_the_origin(route, connect, fields):
    origin = route.http_origin()
    client = connect(origin)
    with pytest.raises(StreamReset):
        client.fetch("GET", "/bad", fields)
    client.fetch("GET", "/good")
    assert origin.targets == ["/good"]


def test_streams_past_the_limit_are_refused(route, connect):
    client = connect(route.http_origin(held=True), is_hasty=True)
    streams = [client.request() for _ in range(1030)]
    client.sync()
    assert client.h2.remote_settings.max_concurrent_streams == 1024
    assert [stream.error for stream in streams] == [None] * 1024 + [7] * 6
    route.proxy.wait_status(running=5, queued=1019)


def test_a_flood_of_resets_ends_the_connection_but_giving_up_does_not(route, connect):
    route.start(max_requests=1)
    origin = route.http_origin(held=True)
    client = connect(origin)
    client.request()
    for _ in range(2000):
        client.request().cancel()
    client.sync()
    assert not client.goaway

    flood = bytearray()
    for _ in range(20_000):
        number = client.h2.get_next_available_stream_id()
        client.h2.send_headers(number, [
            (":method", "GET"), (":scheme", "https"), (":authority", "a"), (":path", "/")], True)
        client.h2.reset_stream(number)
        flood += client.h2.data_to_send()
    client.wire.send(flood)
    client.wait(lambda: client.goaway)
    assert len(origin.requests) == 1


def test_a_client_that_asks_and_never_reads_is_dropped(route, connect):
    client = connect(route.http_origin(held=True), is_hasty=True)
    with pytest.raises((ConnectionError, ssl.SSLError)):
        for first in range(1, 4_000_000, 20_000):
            client.wire.send(b"".join(
                b"\0\0\6\1\5" + number.to_bytes(4, "big") + b"\x82\x87\x84\1\1a"
                for number in range(first, first + 20_000, 2)))
    route.proxy.wait_idle()


def test_a_drain_sends_goaway_and_finishes_the_calls(route, connect):
    route.start(max_requests=1)
    origin = route.http_origin(held=True)
    client, idle = connect(origin), connect(origin)
    client.expects_goaway = True
    streams = [client.request(), client.request()]
    route.proxy.wait_status(running=1, queued=1)
    route.proxy.process.send_signal(signal.SIGTERM)
    for each in (client, idle):
        each.wait(lambda: each.goaway)
    assert (client.goaway.error_code, client.goaway.last_stream_id) == (0, streams[-1].number)
    origin.release_all()
    assert [stream.read_response().status for stream in streams] == [200, 200]
    assert client.wire.read_to_end() == b""
    route.proxy.wait_exit()


def test_a_drain_waits_for_a_slow_reader_to_take_what_was_sent(route, connect):
    body = bytes(1_000_000)
    origin = route.http_origin(lambda seen: response(body=body), held=True)
    client = connect(origin)
    client.wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    client.expects_goaway = True
    stream = client.request()
    client.h2.increment_flow_control_window(len(body), stream.number)
    client.sync()
    route.proxy.process.send_signal(signal.SIGTERM)
    client.wait(lambda: client.goaway)
    client.expects_goaway = False
    origin.release_all()
    with pytest.raises(subprocess.TimeoutExpired):
        route.proxy.process.wait(2)
    assert stream.read_response().body == body
    route.proxy.wait_exit()


def test_an_idle_connection_is_closed_but_not_one_whose_call_waits(route, connect):
    route.start(max_requests=1, timeouts={"idle": 0.3})
    origin = route.http_origin()
    route.proxy.command("pause")
    waiting, idle = connect(origin).request(), connect(origin)
    idle.wait(lambda: idle.seen[h2.events.ConnectionTerminated])
    route.proxy.command("resume")
    assert waiting.read_response().status == 200


def test_a_head_that_never_ends_meets_its_deadline(route, connect):
    route.start(timeouts={"request_head": 0.5})
    client = connect(route.http_origin())
    client.wire.send(b"\0\0\1\1\0\0\0\0\1\x82")  # HEADERS, to be continued
    client.wait(lambda: client.goaway)


@pytest.fixture
def doorway(route, raw_origin):
    """doorway(origin) is a URL for programs that know of no proxy, whose bytes go into a tunnel."""
    def pump(source, sink):
        while data := source.read_some():
            sink.send(data)
        sink.half_close()

    def open_doorway(origin):
        def script(wire):
            tunnel = route.proxy.tunnel(origin.authority)
            in_background(pump, tunnel, wire)
            pump(wire, tunnel)

        return f"https://{raw_origin(script).authority}"

    return open_doorway


def test_nghttp2s_clients_are_served(route, doorway, tmp_path):
    route.start()
    origin = route.http_origin(lambda seen: response(body=seen.body or seen.target))
    url = doorway(origin)
    (tmp_path / "body").write_bytes(body := random.Random(3).randbytes(1_000_000))
    echo = subprocess.run(["nghttp", "--padding=200", "--trailer=x-a: 1", "-d", "body", url],
                          cwd=tmp_path, capture_output=True)
    assert echo.stdout == body and origin.requests[-1].trailers == [("x-a", "1")]

    load = subprocess.check_output(["h2load", "-n2000", "-c4", "-m100", url], text=True)
    assert "2000 succeeded" in load and origin.peak <= 5

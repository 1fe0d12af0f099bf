"""gRPC, and whatever else asks for trailers over HTTP/2, through an inspected tunnel."""

import queue
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import h2.config
import h2.connection
import h2.events
import pytest
from h2.errors import ErrorCodes
from inspecting import EVERY_HOST

from harness import (PATIENCE, SANITIZER, Meter, chunked, free_port, in_background, response,
                     wait_until)
from harness.http2 import Http2Client, StreamReset

MIB = 1 << 20
BLOCK = bytes(range(256)) * 1024
BLOCKS = 128 if SANITIZER else 1024


class Server:
    """A service whose messages are bare bytes."""

    def __init__(self, ca, **options):
        self.meter, self.peers, self.sent = Meter(), set(), 0
        self.go_on, self.cancelled = threading.Event(), threading.Event()
        self._server = grpc.server(ThreadPoolExecutor(32), options=[
            (f"grpc.{name}", value) for name, value in options.items()])
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", {
            "echo": grpc.unary_unary_rpc_method_handler(self.echo),
            "refuse": grpc.unary_unary_rpc_method_handler(self.refuse),
            "hold": grpc.unary_unary_rpc_method_handler(self.hold),
            "pour": grpc.unary_stream_rpc_method_handler(self.pour),
            "count": grpc.stream_unary_rpc_method_handler(self.count),
            "converse": grpc.stream_stream_rpc_method_handler(lambda messages, _: messages),
        })])
        identity = ca.issue("grpc.test").read_bytes()
        port = self._server.add_secure_port(
            "127.0.0.1:0", grpc.ssl_server_credentials([(identity, identity)]))
        self.authority = f"grpc.test:{port}"
        self._server.start()

    def close(self):
        self.go_on.set()
        self._server.stop(0).wait()

    def echo(self, message, context):
        self.peers.add(context.peer())
        own = [item for item in context.invocation_metadata() if item.key.startswith("x-")]
        context.send_initial_metadata(own)
        context.set_trailing_metadata(own)
        return message

    def refuse(self, _, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing: \xe9")

    def hold(self, message, context):
        context.add_callback(self.cancelled.set)
        with self.meter:
            self.go_on.wait()
        return message

    def pour(self, *_):
        for self.sent in range(BLOCKS):
            yield BLOCK

    def count(self, messages, _):
        self.go_on.wait()
        return b"%d" % sum(message == BLOCK for message in messages)


class Channel:
    def __init__(self, proxy, authority):
        trust = grpc.ssl_channel_credentials(proxy.command("ca").stdout.encode())
        self._channel = grpc.secure_channel(authority, trust, [
            ("grpc.http_proxy", proxy.url), ("grpc.use_local_subchannel_pool", 1),
            ("grpc.http2.bdp_probe", 0)])  # or it would itself buffer all that is poured
        self.close = self._channel.close
        self.echo, self.refuse, self.hold = (
            self._channel.unary_unary(f"/test/{name}") for name in ("echo", "refuse", "hold"))
        self.pour = self._channel.unary_stream("/test/pour")
        self.count = self._channel.stream_unary("/test/count")
        self.converse = self._channel.stream_stream("/test/converse")


@pytest.fixture
def start(headgate, closing, ca, network):
    def start_all(server_options=(), **upstream):
        proxy = headgate(hosts=EVERY_HOST, workers=1, upstream={"ca_file": ca.file, **upstream})
        server = closing(Server(ca, **dict(server_options)))
        return proxy, server, closing(Channel(proxy, server.authority))

    return start_all


def wait_stalled(progress):
    def stalled():
        before = progress()
        time.sleep(0.2)
        return 0 < before == progress()

    wait_until(stalled, "the sender to stall")


def test_a_call_and_its_metadata_pass_both_ways(start):
    _, server, channel = start()
    metadata = (("x-text", "a"), ("x-text", "b"), ("x-data-bin", b"\0\xff"))
    for message in (b"", b"hello", BLOCK * 12):
        answer, call = channel.echo.with_call(message, metadata=metadata)
        assert answer == message
        assert tuple(item for item in call.initial_metadata() if item.key != "date") == metadata
        assert call.trailing_metadata() == metadata
    assert len(server.peers) == 1


def test_a_status_without_a_message_arrives(start):
    failure = start()[2].refuse.future(b"").exception(PATIENCE)
    assert (failure.code(), failure.details()) == (grpc.StatusCode.NOT_FOUND, "no such thing: \xe9")


def test_each_message_of_a_conversation_passes_at_once(start):
    messages = queue.Queue()
    answers = start()[2].converse(iter(messages.get, None))
    for message in (b"one", BLOCK, b"three"):
        messages.put(message)
        assert next(answers) == message
    messages.put(None)
    assert (list(answers), answers.code()) == ([], grpc.StatusCode.OK)


def test_calls_are_held_to_the_limit(start):
    proxy, server, channel = start()
    calls = [channel.hold.future(b"%d" % number) for number in range(20)]
    proxy.wait_status("grpc.test", running=5, queued=15)
    wait_until(lambda: server.meter.active == 5, "five calls")
    server.go_on.set()
    assert [call.result(PATIENCE) for call in calls] == [b"%d" % number for number in range(20)]
    assert server.meter.peak == 5


def test_a_cancelled_call_is_cancelled_at_the_server(start):
    proxy, server, channel = start()
    call = channel.hold.future(b"")
    wait_until(lambda: server.meter.active, "the call")
    call.cancel()
    assert server.cancelled.wait(PATIENCE)
    proxy.wait_idle()
    assert channel.echo(b"next") == b"next"


def test_stalled_streams_take_little_memory_and_delay_no_other_call(start):
    proxy, server, channel = start({"http2.bdp_probe": 0})
    channel.echo(b"")
    before, uploaded = proxy.memory(), []
    download = channel.pour(b"")
    assert next(download) == BLOCK
    upload = channel.count.future(uploaded.append(1) or BLOCK for _ in range(BLOCKS))
    wait_stalled(lambda: server.sent + len(uploaded))
    assert max(server.sent, len(uploaded)) < BLOCKS - 1
    assert channel.echo(b"beside", timeout=PATIENCE) == b"beside"

    server.go_on.set()
    assert sum(message == BLOCK for message in download) == BLOCKS - 1
    assert upload.result(PATIENCE) == b"%d" % BLOCKS
    assert len(server.peers) == 1 and (SANITIZER or proxy.memory("VmHWM") - before < 16 * MIB)


def test_a_server_that_allows_few_streams_gets_further_connections(start):
    _, server, channel = start({"max_concurrent_streams": 1})
    channel.echo(b"")
    calls = []
    for count in (1, 2, 3):
        calls.append(channel.hold.future(b""))
        wait_until(lambda: server.meter.active == count, "another call")


def test_a_server_that_stops_fails_its_calls(start):
    _, server, channel = start()
    download = channel.pour(b"")
    next(download)
    server.close()
    with pytest.raises(grpc.RpcError):
        list(download)
    assert channel.echo.future(b"").exception(PATIENCE).code() == grpc.StatusCode.UNAVAILABLE


def test_a_call_passes_a_parent(start, headgate):
    parent = headgate()
    assert start(proxy=parent.url)[2].echo(b"hello") == b"hello"
    parent.wait_status(tunnels=1)


def curl(proxy, tmp_path, *arguments):
    (trust := tmp_path / "proxy.pem").write_text(proxy.command("ca").stdout)
    return subprocess.run(["curl", "-sS", "-x", proxy.url, "--cacert", trust, "-H", "TE: trailers",
                           *arguments], check=True, stdout=subprocess.PIPE, timeout=PATIENCE).stdout


def test_an_origin_without_http2_gets_http1_and_its_trailers_pass(headgate, http_origin, ca,
                                                                  tmp_path):
    proxy = headgate(hosts=EVERY_HOST, workers=1, upstream={"ca_file": ca.file})
    origin = http_origin(lambda seen: response(200, {"Transfer-Encoding": "chunked"}, None)
                         + chunked(seen.body, trailers={"X-Sum": 1}), tls=ca.server_context())
    seen = curl(proxy, tmp_path, "-D-", "-d", "content", origin.url(), origin.url())
    assert [seen.count(part) for part in (b"HTTP/2 200", b"content", b"x-sum: 1")] == [2, 2, 2]
    assert [request.get("TE") for request in origin.requests] == ["trailers"] * 2
    assert origin.connections == 2  # the first showed what it lacks


def test_a_request_that_a_goaway_overtakes_is_sent_again(headgate, ca, tmp_path, closing):
    port, identity = free_port(), ca.issue()
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{ access_log off; keepalive_requests 3; client_body_temp_path {tmp_path};
                proxy_temp_path {tmp_path}; fastcgi_temp_path {tmp_path};
                scgi_temp_path {tmp_path}; uwsgi_temp_path {tmp_path};
                server {{ listen 127.0.0.1:{port} ssl http2; root {tmp_path}; dav_methods PUT;
                          ssl_certificate {identity}; ssl_certificate_key {identity}; }} }}""")
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as nginx:
        try:
            wait_until((tmp_path / "pid").exists, "nginx")
            proxy = headgate(hosts=EVERY_HOST, workers=1, upstream={"ca_file": ca.file})
            curl(proxy, tmp_path, "--fail", "--fail-early", "--parallel", "-XPUT", "-d", "content",
                 f"https://127.0.0.1:{port}/put[1-60]")
        finally:
            nginx.terminate()
    assert [path.read_text() for path in tmp_path.glob("put*")] == ["content"] * 60


class Http2Origin:
    """One connection of an origin, played frame by frame."""

    def __init__(self, origin):
        self.wire, self.events = origin.accept(), []
        self.h2 = h2.connection.H2Connection(
            h2.config.H2Configuration(client_side=False, header_encoding="latin-1"))
        self.h2.initiate_connection()

    def flush(self):
        self.wire.send(self.h2.data_to_send())

    def read_request(self):
        """Its stream's number, and its head, body and trailers."""
        while not any(isinstance(event, h2.events.StreamEnded) for event in self.events):
            self.flush()
            self.events += self.h2.receive_data(self.wire.read_some() or pytest.fail("closed"))
        events, self.events = self.events, []
        head, *trailers = (event for event in events if hasattr(event, "headers"))
        body = b"".join(getattr(event, "data", b"") for event in events)
        return head.stream_id, (head.headers, body, [event.headers for event in trailers])


@pytest.fixture
def by_frames(route, ca):
    """Sends a call, and gives it with the origin's connection and what read_request gave there."""
    route.start()
    context = ca.server_context()
    for side in (context, route.trust):
        side.set_alpn_protocols(["h2"])
    origin = route.raw_origin(tls=context)
    client = Http2Client(route.connect(origin), origin.authority)
    stream = client.open("POST", "/a/../b?%zz", [("te", "trailers"), ("x-a", "1")])
    sending = in_background(stream.send, "content", False, [("x-sum", "2")])
    server = Http2Origin(origin)
    request = server.read_request()
    sending.result()
    return stream, server, *request


@pytest.mark.routes("inspected")
def test_a_request_arrives_as_it_was_sent_and_trailers_pass_both_ways(by_frames):
    stream, server, number, seen = by_frames
    assert seen == ([(":method", "POST"), (":scheme", "https"),
                     (":authority", stream.client.authority), (":path", "/a/../b?%zz"),
                     ("x-a", "1"), ("te", "trailers")], b"content", [[("x-sum", "2")]])
    server.h2.send_headers(number, [(":status", "103"), ("link", "</a>")])
    server.h2.send_headers(number, [(":status", "200"), ("content-length", "2")])
    server.h2.send_data(number, b"ok")
    server.h2.send_headers(number, [("x-sum", "3")], end_stream=True)
    server.flush()
    answer = stream.read_response()
    assert [interim.status for interim in answer.interim] == [103]
    assert (answer.body, answer.trailers) == (b"ok", [("x-sum", "3")])


@pytest.mark.routes("inspected")
def test_a_refused_stream_is_sent_again_but_not_for_ever(by_frames):
    stream, server, number, first = by_frames
    for _ in range(3):
        server.h2.reset_stream(number, ErrorCodes.REFUSED_STREAM)
        number, again = server.read_request()
        assert again == first
    server.h2.reset_stream(number, ErrorCodes.REFUSED_STREAM)
    server.flush()
    stream.read_response().assert_error(502, cause="REFUSED_STREAM")


@pytest.mark.routes("inspected")
@pytest.mark.parametrize("ending", ["reset", "close"])
def test_a_response_that_breaks_off_does_not_look_complete(by_frames, ending):
    stream, server, number, _ = by_frames
    server.h2.send_headers(number, [(":status", "200")])
    server.h2.send_data(number, b"part")
    server.flush()
    assert stream.read(4) == b"part"
    server.h2.reset_stream(number)
    server.flush() if ending == "reset" else server.wire.end()
    with pytest.raises(StreamReset):
        stream.read_response()


@pytest.mark.routes("inspected")
def test_too_large_a_head_is_a_502(by_frames):
    stream, server, number, _ = by_frames
    server.h2.send_headers(number, [(":status", "200"), *[("x-a", "a" * 1000)] * 100])
    server.flush()
    stream.read_response().assert_error(502, "http_response_header_section_size")

"""A tunnel is a TCP connection to the origin: what either end does, the other sees."""

import contextlib
import random
import socket
import time

import pytest

from harness import free_port, in_background, request, response, wait_until

DATA = random.Random(0).randbytes(24_000_000)


@pytest.fixture(params=["requests", "connections"])
def proxy(headgate, request):
    return headgate(hosts=[{"match": "*", "count": request.param}])


@pytest.fixture
def origin(raw_origin):
    return raw_origin()


@pytest.fixture
def ends(proxy, origin):
    return proxy.tunnel(origin.authority), origin.accept()


@pytest.fixture(params=["up", "down"])
def sender_and_receiver(ends, request):
    return ends if request.param == "up" else ends[::-1]


def connect_head(authority):
    return request("CONNECT", authority, {"Host": authority})


def assert_both_ways(client, server):
    client.send("ping")
    assert server.read(4) == b"ping"
    server.send("pong")
    assert client.read(4) == b"pong"


def fill(wire):
    """Sends until every buffer on the way is full, and returns how much that took."""
    wire.socket.settimeout(0.3)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while True:
            sent += wire.socket.send(DATA[:1 << 20])
    return sent


@pytest.mark.parametrize("head", [
    "CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n",
    "CONNECT {0} HTTP/1.0\r\n\r\n",
    "CONNECT {0} HTTP/1.1\r\nHost: {0}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
], ids=["1.1", "1.0 without Host", "with a length of 0"])
def test_success_is_a_200_without_framing(proxy, origin, head):
    client = proxy.connect().send(head.format(origin.authority))
    answer = client.read_head()
    assert answer.status == 200
    assert answer.get("Content-Length") is None and answer.get("Transfer-Encoding") is None
    assert_both_ways(client, origin.accept())


def test_an_ipv6_target(proxy, raw_origin):
    origin = raw_origin(address="::1")
    assert_both_ways(proxy.tunnel(origin.authority), origin.accept())


@pytest.mark.parametrize("size", [1, 5000, 300_000])
def test_bytes_behind_the_head_reach_the_origin(proxy, origin, size):
    client = proxy.connect()
    sending = in_background(client.send, connect_head(origin.authority) + DATA[:size])
    assert origin.accept().read(size) == DATA[:size]
    sending.result()
    assert client.read_head().status == 200


def test_a_client_may_say_everything_before_the_200(proxy, origin):
    client = proxy.connect().send(connect_head(origin.authority) + b"question")
    client.half_close()
    server = origin.accept()
    assert server.read_to_end() == b"question"
    server.send("answer").close()
    assert client.read_head().status == 200
    assert client.read_to_end() == b"answer"


def test_connect_may_follow_a_request(proxy, origin, http_origin):
    first = http_origin(lambda _: response(body="first"))
    client = proxy.connect().send(
        request("GET", first.url(), {"Host": first.authority}) + connect_head(origin.authority))
    assert client.read_response().body == b"first"
    assert client.read_head().status == 200
    assert_both_ways(client, origin.accept())


def test_the_origin_may_speak_first(ends):
    client, server = ends
    server.send("220 ready\r\n")
    assert client.read_until(b"\n") == b"220 ready\r\n"
    assert_both_ways(client, server)


@pytest.mark.parametrize("early", [b"", DATA[:600]], ids=["alone", "with bytes behind"])
def test_a_closed_port_is_a_502(proxy, early):
    client = proxy.connect().send(connect_head(f"127.0.0.1:{free_port()}") + early)
    answer = client.read_response("CONNECT")
    assert answer.status == 502 and "connection_refused" in answer.get("Proxy-Status")
    assert client.read_to_end() == b""


def test_an_unknown_name_is_a_502(network, proxy):
    answer = proxy.connect().send(connect_head("nowhere.invalid:443")).read_response("CONNECT")
    assert answer.status == 502 and "dns_error" in answer.get("Proxy-Status")


@pytest.mark.parametrize("size", [0, 300_000, len(DATA)])
def test_a_half_close_passes_and_the_reply_comes_back(sender_and_receiver, size):
    sender, receiver = sender_and_receiver
    sending = in_background(lambda: sender.send(DATA[:size]).half_close())
    assert receiver.read_to_end() == DATA[:size]
    sending.result()
    sending = in_background(lambda: receiver.send(DATA[-300_000:]).close())
    assert sender.read_to_end() == DATA[-300_000:]
    sending.result()


def test_single_bytes_pass_after_bulk(sender_and_receiver):
    sender, receiver = sender_and_receiver
    for piece in (DATA, b"a", b"b", DATA[:3_000_001], b"c"):
        sending = in_background(sender.send, piece)
        assert receiver.read(len(piece)) == piece
        sending.result()


def test_both_ends_may_send_at_once(ends):
    sendings = [in_background(end.send, DATA) for end in ends]
    readings = [in_background(end.read, len(DATA)) for end in ends]
    assert all(reading.result() == DATA for reading in readings)
    for sending in sendings:
        sending.result()


def test_a_reset_passes_behind_what_was_sent(ends, sender_and_receiver):
    assert_both_ways(*ends)
    sender, receiver = sender_and_receiver
    sender.send("last words").reset()
    assert receiver.read(10) == b"last words"
    with pytest.raises(ConnectionResetError):
        receiver.read_some()


def test_a_reset_after_a_half_close_ends_the_tunnel(proxy, sender_and_receiver):
    sender, receiver = sender_and_receiver
    sender.half_close()
    assert receiver.read_to_end() == b""
    sender.reset()
    proxy.wait_status(tunnels=0)


def test_a_client_that_resets_is_noticed_though_the_origin_does_not_read(proxy, ends):
    fill(ends[0])
    ends[0].reset()
    proxy.wait_status(tunnels=0)


def test_a_half_close_towards_an_origin_that_has_failed_burns_no_processor(proxy, ends):
    client, server = ends
    fill(server)
    server.reset()
    assert proxy.status()["tunnels"] == 1
    client.half_close()
    before = proxy.cpu_seconds()
    time.sleep(1)
    assert proxy.cpu_seconds() - before < 0.1


def test_an_early_answer_reaches_a_client_that_is_still_sending(ends):
    client, server = ends
    fill(client)
    server.send("refused").close()
    assert client.wait_closed() == b"refused"


def test_a_slow_client_gets_all_that_was_sent_before_a_close(ends):
    """The client's late byte draws a reset from the origin, as a window update of HTTP/2 would."""
    client, server = ends
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 100_000)
    server.send(DATA[:600_000])
    server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\x0a\0\0\0")
    server.close()  # returns once the proxy has it all
    received = b""
    while piece := client.read_some():
        received += piece
        with contextlib.suppress(ConnectionError):
            client.send("x")
    assert received == DATA[:600_000]


def test_urgent_data_does_not_stall_a_splice(ends):
    client, server = ends
    reading = in_background(server.read, 2_000_000)
    client.send(DATA[:1_000_000]).socket.send(b"!", socket.MSG_OOB)
    client.send(DATA[1_000_000:2_000_000])
    assert reading.result() == DATA[:2_000_000]


def test_no_time_out_closes_a_silent_tunnel(headgate, origin):
    proxy = headgate(queue_timeout=0.1,
                     timeouts={"connect": 0.5, "idle": 0.1, "request_head": 0.5, "turn": 0.1})
    client, server = proxy.tunnel(origin.authority), origin.accept()
    client.send("unanswered")
    assert server.read(10) == b"unanswered"
    wait_until(lambda: proxy.status()["running"] == 0, "the turn to time out")
    assert client.is_silent(1)
    assert_both_ways(client, server)


@pytest.mark.slow
def test_a_tunnel_outlasts_the_minute_after_which_a_worker_ends(headgate, origin):
    client, server = headgate().tunnel(origin.authority), origin.accept()
    assert client.is_silent(65)
    assert_both_ways(client, server)

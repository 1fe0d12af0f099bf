"""Stopping."""

import signal
from pathlib import Path

import pytest

from harness import Wire, wait_until
from stand_ins import call, get, is_refused, stuck_worker

# Far beyond a test's patience: an exit proves that the drain did not run its course.
ENDLESS = {"drain": 3600}


def begin_drain(proxy, how=signal.SIGTERM):
    proxy.process.send_signal(how)
    proxy.wait_log(f"stopping on {how.name}")


def assert_told_to_retry(client):
    client.read_response().assert_error(503, cause="stopping")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_running_and_waiting_calls_finish_within_their_limit(headgate, http_origin, how):
    origin = http_origin(held=True)
    proxy = headgate(max_requests_per_host=2, timeouts=ENDLESS)
    clients = [call(proxy, origin.url(f"/{n}")) for n in range(6)]
    proxy.wait_status(running=2, queued=4)
    origin.wait_held(2)
    begin_drain(proxy, how)
    assert is_refused(proxy.address)
    origin.release_all()
    assert [client.read_response().text for client in clients] == [f"/{n}" for n in range(6)]
    proxy.wait_exit()
    assert origin.peak == 2


def test_what_outlasts_the_drain_is_answered_with_503(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(max_requests_per_host=1, timeouts={"drain": 0.2})
    clients = [call(proxy, origin.url()) for _ in range(3)]
    proxy.wait_status(running=1, queued=2)
    origin.wait_held(1)
    proxy.stop()
    for client in clients:
        assert_told_to_retry(client)
    assert len(origin.requests) == 1
    assert "timeouts.drain has passed: ending 1 running and 2 queued" in proxy.log


def test_a_response_that_is_cut_short_does_not_look_complete(headgate, raw_origin):
    origin = raw_origin()
    proxy = headgate(timeouts={"drain": 0.1})
    client = call(proxy, origin.url())
    server = origin.accept()
    server.read_request()
    server.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
    head = client.read_head()
    proxy.stop()
    with pytest.raises(ConnectionError):
        client.read_body(head)


def test_a_client_that_does_not_read_cannot_outlast_the_drain(headgate, http_origin):
    def endless(_):
        yield b"HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\n"
        while True:
            yield bytes(1 << 16)

    proxy = headgate(timeouts={"drain": 0.3})
    assert call(proxy, http_origin(endless).url()).read_head().status == 200
    proxy.stop()


def test_a_second_signal_ends_it_at_once(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(max_requests_per_host=1, timeouts=ENDLESS)
    clients = [call(proxy, origin.url()) for _ in range(2)]
    proxy.wait_status(running=1, queued=1)
    begin_drain(proxy)
    proxy.stop()
    for client in clients:
        assert_told_to_retry(client)


def test_idle_connections_and_tunnels_do_not_delay_it(headgate, http_origin, raw_origin):
    origin, far_end = http_origin(), raw_origin()
    proxy = headgate(timeouts=ENDLESS | {"request_head": 3600})
    silent, kept = proxy.connect(), call(proxy, origin.url())
    assert kept.read_response().status == 200
    tunnel = proxy.tunnel(far_end.authority)
    proxy.stop()
    assert [wire.wait_closed() for wire in (silent, kept, tunnel)] == [b""] * 3


def test_a_busy_connection_is_closed_after_its_call(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(timeouts=ENDLESS)
    client = call(proxy, origin.url())
    origin.wait_held(1)
    begin_drain(proxy)
    origin.release()
    assert client.read_response().status == 200
    assert client.wait_closed() == b""
    proxy.wait_exit()


def test_clients_in_the_backlog_are_served(headgate, http_origin, closing):
    origin = http_origin()
    proxy = headgate(timeouts=ENDLESS)
    with proxy.frozen():
        proxy.process.send_signal(signal.SIGTERM)
        clients = [closing(Wire.to(proxy.address)).send(get(origin.url(f"/{n}")))
                   for n in range(200)]
    assert [client.read_response().text for client in clients] == [f"/{n}" for n in range(200)]
    proxy.wait_exit()


def test_a_reload_is_refused_while_stopping(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(timeouts=ENDLESS)
    client = call(proxy, origin.url())
    origin.wait_held(1)
    begin_drain(proxy)
    proxy.process.send_signal(signal.SIGHUP)
    proxy.wait_log("reload failed.*stopping")
    assert is_refused(proxy.address)
    origin.release()
    assert client.read_response().status == 200
    proxy.wait_exit()


def test_a_stuck_worker_cannot_prevent_the_exit(headgate, http_origin):
    proxy = headgate(timeouts={"drain": 0.1})
    assert call(proxy, http_origin().url()).read_response().status == 200
    with stuck_worker(proxy) as thread:
        begin_drain(proxy)
        proxy.wait_log("a worker does not stop")
        wait_until(lambda: "zombie" in Path(f"/proc/{thread}/status").read_text(), "the exit")
    proxy.wait_exit(1)


@pytest.mark.parametrize("body", [b"x", bytes(1_000_000)], ids=["short", "long"])
def test_a_post_that_waits_at_the_stop_gets_503(route, body):
    proxy = route.start(max_requests=1, timeouts={"drain": 0.1})
    origin = route.http_origin(held=True)
    route.connect(origin).request()
    origin.wait_held(1)
    client = route.connect(origin).request("POST", "/", {"Content-Length": len(body)})
    client.send(body[:100_000])
    proxy.wait_status(queued=1)
    proxy.process.send_signal(signal.SIGTERM)
    client.read_response().assert_error(503, cause="stopping")
    proxy.wait_exit()

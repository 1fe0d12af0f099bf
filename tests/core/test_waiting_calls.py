"""What a waiting call costs, and the ways in which it can end."""

import time

import pytest

from harness import request, response, wait_until

DEPARTURES = ["close", "half_close", "reset"]


@pytest.fixture
def busy(route):
    """Starts the proxy, and returns an origin whose only slot is taken."""
    def start(**settings):
        route.start(max_requests_per_host=1, **settings)
        origin = route.http_origin(held=True)
        route.connect(origin).request("GET", "/first")
        origin.wait_held(1)
        return origin

    return start


def test_a_waiting_call_costs_no_thread_and_no_upstream_connection(route, busy):
    origin = busy()
    threads = route.proxy.threads()
    for _ in range(100):
        route.connect(origin).request("POST", body="content")
    route.proxy.wait_status(queued=100)
    assert route.proxy.threads() <= threads + 1  # the log's writer comes and goes
    assert origin.connections == 1


@pytest.mark.parametrize("body", [None, "content"])
@pytest.mark.parametrize("departure", DEPARTURES)
def test_a_call_whose_client_left_is_never_forwarded(route, busy, departure, body):
    origin = busy()
    leaver = route.connect(origin).request("POST", "/left", body=body)
    route.proxy.wait_status(queued=1)
    stayer = route.connect(origin).request("GET", "/stayed")
    route.proxy.wait_status(queued=2)
    getattr(leaver, departure)()
    route.proxy.wait_status(queued=1)
    origin.release_all()
    assert stayer.read_response().status == 200
    assert origin.targets == ["/first", "/stayed"]


def test_a_waiting_call_is_not_mistaken_for_gone_when_more_bytes_come(route, busy):
    origin = busy()
    client = route.connect(origin).request("POST", "/upload", {"Content-Length": 7})
    route.proxy.wait_status(queued=1)
    client.send("content").request("GET", "/pipelined")
    assert client.is_silent(0.05)
    origin.release_all()
    assert [client.read_response().text for _ in range(2)] == ["/upload", "/pipelined"]


@pytest.mark.parametrize("sent", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"],
                         ids=["before the head", "in the body"])
@pytest.mark.parametrize("departure", DEPARTURES)
def test_a_running_call_whose_client_left_is_aborted(route, link, departure, sent):
    proxy = route.start(max_requests=1)
    link.forward()
    link.upstream.send(sent)
    link.client.read_until(sent[-4:])
    waiting = route.connect(route.http_origin()).request()
    proxy.wait_status(running=1, queued=1)
    getattr(link.client, departure)()
    assert link.upstream.wait_closed() == b""
    assert waiting.read_response().status == 200


def test_a_full_queue_refuses_only_calls_that_would_wait(route, busy):
    origin = busy(max_queued=2)
    waiting = [route.connect(origin).request() for _ in range(2)]
    route.proxy.wait_status(queued=2)
    route.connect(origin).fetch().assert_error(503, cause="max_queued")
    route.connect(origin).fetch("POST", body=bytes(5_000_000)).assert_error(503)
    assert route.connect(route.http_origin()).fetch().status == 200

    origin.release()
    route.proxy.wait_status(queued=1)
    waiting.append(route.connect(origin).request())
    route.proxy.wait_status(queued=2)
    origin.release_all()
    assert [client.read_response().status for client in waiting] == [200] * 3


def test_queue_timeout_ends_a_wait_but_not_a_running_call(route, busy):
    origin = busy(queue_timeout=0.3)
    began = time.monotonic()
    route.connect(origin).fetch("POST", "/late", body="a").assert_error(503, cause="queue_timeout")
    assert time.monotonic() - began >= 0.29
    route.proxy.wait_status(running=1, queued=0)
    origin.release_all()
    route.proxy.wait_idle()
    assert origin.targets == ["/first"]


def test_no_other_timeout_ends_a_wait(route):
    timeouts = {"connect": 1, "idle": 1, "request_head": 1}
    proxy = route.start(max_requests=1, timeouts=timeouts)

    def drip(_):
        yield response(200, {"Content-Length": 25}, None)
        for _ in range(25):
            time.sleep(0.1)
            yield b"x"

    origin = route.http_origin(lambda seen: drip(seen) if seen.target == "/" else response())
    slow = route.connect(origin).request()
    proxy.wait_status(running=1)
    assert route.connect(origin).fetch("POST", "/waits", body="content").status == 200
    assert slow.read_response().body == b"x" * 25


def test_a_slow_look_up_delays_no_other_call(headgate, http_origin, network):
    proxy, origin = headgate(workers=1), http_origin()

    def call(name):
        authority = f"{name}:{origin.port}"
        return proxy.connect().send(request("GET", f"http://{authority}/", {"Host": authority}))

    names = [f"slow{number}.test" for number in range(40)]
    for name in names:
        network.stall(name)
    *patient, impatient = map(call, names)
    wait_until(lambda: set(names) <= set(network.queries), "every look-up")
    impatient.close()
    proxy.wait_status(running=len(patient))
    assert call("quick.test").read_response().status == 200

    for name in names:
        network.resume(name)
    assert {client.read_response().status for client in patient} == {200}
    assert len(origin.requests) == len(patient) + 1

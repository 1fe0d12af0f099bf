"""Clients that dawdle are dropped, and shortages fail single calls without harming the daemon."""

import contextlib
import resource
import time

import pytest

from harness import SANITIZER, request, response, wait_until


def call(proxy, origin, *args):
    return proxy.connect().send(request("POST" if args else "GET", origin.url(),
                                        {"Host": origin.authority}, *args))


def status_or_none(client):
    with client, contextlib.suppress(ConnectionError):
        return client.read_response().status


def assert_at_rest(proxy):
    before = proxy.cpu_seconds()
    time.sleep(0.5)
    assert proxy.cpu_seconds() - before < 0.15


@contextlib.contextmanager
def lowered(proxy, kind, limit):
    usual = resource.prlimit(proxy.pid, kind)
    resource.prlimit(proxy.pid, kind, (limit, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(proxy.pid, kind, usual)


@pytest.mark.parametrize("earlier_requests", [0, 1])
def test_a_dripped_head_meets_its_deadline(route, earlier_requests):
    route.start(timeouts={"request_head": 0.5})
    origin = route.http_origin()
    client = route.connect(origin)
    for _ in range(earlier_requests):
        client.fetch()
    with contextlib.suppress(ConnectionError):
        client.send(client.format()[:-2])
        for _ in range(200):
            if not client.send("X-A: 1\r\n").is_silent(0.05):
                break
        else:
            pytest.fail("the proxy is still reading the head")
    assert client.wait_closed()[:12] in (b"", b"HTTP/1.1 408")
    assert len(origin.requests) == earlier_requests


def test_a_dripped_request_line_meets_the_same_deadline(headgate):
    client = headgate(timeouts={"request_head": 0.5}).connect().send("GET /")
    with contextlib.suppress(ConnectionError):
        assert not all(client.send("x").is_silent(0.05) for _ in range(200))


def test_a_refused_client_cannot_linger_for_ever(headgate):
    client = headgate(timeouts={"request_head": 0.5}).connect().send("POST / HTTP/1.1\r\n\r\n")
    assert client.read_response().status == 400
    with pytest.raises(ConnectionError):
        for _ in range(200):
            client.send("x")
            time.sleep(0.02)


@pytest.mark.routes("plain", "inspected")
@pytest.mark.parametrize("ending", ["stays", "leaves"])
def test_an_endless_chunk_extension_is_no_burden(route, ending):
    proxy = route.start(timeouts={"idle": 1})
    client = route.connect(route.http_origin())
    client.request("POST", "/", {"Transfer-Encoding": "chunked"})
    proxy.wait_status(running=1)
    client.send("1;" + "x" * 70_000)
    assert_at_rest(proxy)
    if ending == "stays":
        assert client.read_response().status in (400, 413, 504)
    client.close()
    proxy.wait_status(clients=1)


def test_idle_client_connections_are_closed(route):
    proxy = route.start(timeouts={"request_head": 1, "idle": 1})
    silent, used = proxy.connect(), route.connect(route.http_origin())
    assert used.fetch().status == 200
    assert (silent.wait_closed(), used.wait_closed()) == (b"", b"")


def test_the_descriptor_limit_is_raised_at_start(headgate):
    proxy = headgate(wrapper=["prlimit", "--nofile=256:1000"])
    assert resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE) == (1000, 1000)


def test_a_flood_past_the_descriptor_limit_loses_no_waiting_call(headgate, http_origin):
    proxy = headgate(wrapper=["prlimit", "--nofile=400"], max_requests=8, workers=1)
    origin = http_origin(held=True)
    early = [call(proxy, origin) for _ in range(50)]
    proxy.wait_status(running=5, queued=45)
    late = [call(proxy, origin) for _ in range(450)]
    refused = wait_until(lambda: next((client for client in late if not client.is_silent(1e-6)),
                                      None), "a refusal")
    refused.read_response().assert_error(503)
    late.remove(refused)
    assert_at_rest(proxy)

    origin.release_all()
    assert {status_or_none(client) for client in early} == {200}
    assert {status_or_none(client) for client in late} == {200, 503}
    assert origin.peak == 5


def test_silent_clients_past_the_descriptor_limit_stop_no_admitted_call(headgate, http_origin):
    proxy = headgate(wrapper=["prlimit", "--nofile=400"], max_requests=1, workers=1)
    first, second = http_origin(held=True), http_origin()
    call(proxy, first)
    first.wait_held(1)
    waiting = call(proxy, second)
    proxy.wait_status(queued=1)
    silent = [proxy.connect() for _ in range(500)]
    assert_at_rest(proxy)
    first.release()
    assert waiting.read_response().status == 200

    for client in silent:
        client.close()
    assert call(proxy, second).read_response().status == 200


def test_descriptors_that_run_out_unforeseen_fail_single_calls(headgate, http_origin):
    proxy, origin = headgate(), http_origin()
    accepted = proxy.connect().send(request("GET", "/status", {"Host": proxy.authority}))
    accepted.read_response()
    with lowered(proxy, resource.RLIMIT_NOFILE, 8):
        unaccepted = call(proxy, origin)
        accepted.send(request("GET", origin.url(), {"Host": origin.authority}))
        accepted.read_response().assert_error(503, cause="descriptors")
        assert_at_rest(proxy)
    assert status_or_none(unaccepted) in (200, 503, None)
    assert call(proxy, origin).read_response().status == 200


def test_a_worker_that_lacks_any_of_its_descriptors_costs_one_client(headgate, http_origin):
    proxy, origin = headgate(), http_origin()
    at_rest, statuses = proxy.descriptors(), []
    for spare in range(2, 16):
        with lowered(proxy, resource.RLIMIT_NOFILE, at_rest + spare):
            statuses.append(status_or_none(call(proxy, origin)))
    assert (statuses[0], statuses[-1]) == (None, 200)


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer gives up when it cannot map memory")
@pytest.mark.parametrize("spare_kib", [0, 300, 3000])
def test_memory_that_runs_out_fails_single_calls(headgate, http_origin, spare_kib):
    proxy, body = headgate(max_requests_per_host=64, workers=1), bytes(100_000)
    origin = http_origin(lambda seen: response(body=seen.body))
    assert call(proxy, origin, body).read_response().body == body
    with lowered(proxy, resource.RLIMIT_DATA, proxy.memory("VmData") + spare_kib * 1024):
        clients, served = [], 0
        for _ in range(400):
            with contextlib.suppress(ConnectionError):
                clients.append(call(proxy, origin, body))
        for client in clients:
            with contextlib.suppress(ConnectionError):
                answer = client.read_response()
                assert answer.body == body if answer.status == 200 else answer.status in (502, 503)
                served += answer.status == 200
        assert served < 400, "memory did not run out"
        assert_at_rest(proxy)
    assert call(proxy, origin, body).read_response().body == body

"""No origin sees more than its limit, and no slot stands empty while a call could use it."""

import pytest

from harness import Meter, request, wait_until


def send(route, origin, count=1, path="/", listener=0):
    return [route.connect(origin, listener).request("GET", path) for _ in range(count)]


def assert_all_answered(clients):
    assert [client.read_response().status for client in clients] == [200] * len(clients)


def test_a_host_gets_five_at_once_by_default(route):
    origin = route.http_origin(held=True)
    clients = send(route, origin, 12)
    status = route.proxy.wait_status(running=5, queued=7, max_requests=64)
    assert [(host["host"], host["running"], host["queued"], host["limit"])
            for host in status["hosts"]] == [(origin.authority, 5, 7, 5)]
    for waiting in range(6, -1, -1):
        origin.release()
        route.proxy.wait_status(running=5, queued=waiting)
        origin.wait_held(5)
    origin.release_all()
    assert_all_answered(clients)
    assert (origin.peak, origin.connections) == (5, 5)


def test_all_hosts_together_get_64_by_default(route):
    meter = Meter()
    origins = [route.http_origin(held=True, meter=meter) for _ in range(20)]
    clients = [client for origin in origins for client in send(route, origin, 4)]
    route.proxy.wait_status(running=64, queued=16)
    wait_until(lambda: meter.active == 64, "64 requests at the origins")
    for origin in origins:
        origin.release_all()
    assert_all_answered(clients)
    assert meter.peak == 64


def test_the_oldest_call_goes_first_whatever_its_host(route):
    proxy = route.start(max_requests=1)
    origins = [route.http_origin(held=True) for _ in range(3)]
    order = [0, 2, 2, 1, 0, 1, 2, 0]
    for number, index in enumerate(order):
        send(route, origins[index], path=f"/{number}")
        proxy.wait_status(running=1, queued=number)
    for number, index in enumerate(order):
        origins[index].wait_held(1)
        assert origins[index].targets[-1] == f"/{number}"
        origins[index].release()


def test_a_full_host_delays_no_other(route):
    full, other = route.http_origin(held=True), route.http_origin()
    send(route, full, 100)
    route.proxy.wait_status(running=5, queued=95)
    assert route.connect(other).fetch().status == 200


def test_a_freed_slot_passes_over_an_older_call_whose_host_is_full(route):
    proxy = route.start(max_requests=2, max_requests_per_host=1)
    full, brief, late = (route.http_origin(held=True) for _ in range(3))
    send(route, full, 2) + send(route, brief)
    proxy.wait_status(running=2, queued=1)
    send(route, late)
    proxy.wait_status(running=2, queued=2)
    brief.release()
    late.wait_held(1)
    assert full.peak == 1


def test_a_call_holds_its_slot_until_its_body_has_ended(route, link):
    proxy = route.start(max_requests=1)
    link.forward()
    link.upstream.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na")
    link.client.read_until(b"\r\n\r\na")
    waiting = send(route, route.http_origin())
    proxy.wait_status(running=1, queued=1)
    link.upstream.send("b")
    assert_all_answered(waiting)


def test_idle_client_connections_hold_no_slot(route):
    route.start(max_requests=1)
    origin = route.http_origin()
    clients = [route.connect(origin) for _ in range(10)]
    assert [client.fetch().status for client in clients * 2] == [200] * 20


def test_a_name_is_one_host_however_it_is_spelt_and_whatever_the_port(
        headgate, http_origin, network, ca):
    proxy, meter = headgate(max_requests_per_host=2, upstream={"ca_file": ca.file}), Meter()
    origins = [http_origin(held=True, meter=meter, name=name, tls=tls) for name, tls in [
        ("a.test", None), ("A.TEST", None), ("a.test.", None),
        ("a.test", ca.server_context("a.test"))]]
    clients = [proxy.connect().send(request("GET", origin.url(), {"Host": origin.authority}))
               for origin in origins]
    proxy.wait_status("a.test", running=2, queued=2)
    wait_until(lambda: meter.active == 2, "two requests at the origins")
    for origin in origins:
        origin.release_all()
    assert_all_answered(clients)
    assert meter.peak == 2


def test_an_address_is_one_host_however_it_is_spelt(headgate, http_origin):
    proxy, origin = headgate(max_requests_per_host=1), http_origin(held=True)
    spellings = ["127.0.0.1", "2130706433", "0x7f.1", "0177.0.0.1", "127.1", "[::ffff:127.0.0.1]"]
    clients = [proxy.connect().send(request("GET", f"http://{name}:{origin.port}/", {"Host": name}))
               for name in spellings]
    proxy.wait_status(origin.authority, running=1, queued=len(spellings) - 1)
    origin.release_all()
    assert_all_answered(clients)
    assert origin.peak == 1


def test_local_services_that_call_each_other_do_not_deadlock(route):
    route.start(max_requests_per_host=1)
    back = route.http_origin()

    def call_the_back_end(_):
        answer = route.connect(back).fetch()
        return answer.head + answer.body

    assert route.connect(route.http_origin(call_the_back_end)).fetch().status == 200


def test_a_host_rule_sets_that_hosts_limit(route, network):
    proxy = route.start(hosts=[{"match": "wide.test", "max_requests": 8}])
    wide, usual = (route.http_origin(held=True, name=name) for name in ("wide.test", "usual.test"))
    clients = send(route, wide, 10) + send(route, usual, 10)
    proxy.wait_status(running=13, queued=7)
    for origin, limit in [(wide, 8), (usual, 5)]:
        origin.wait_held(limit)
        origin.release_all()
    assert_all_answered(clients)
    assert (wide.peak, usual.peak) == (8, 5)


@pytest.mark.parametrize("by", ["listener", "host rule"])
def test_unlimited_calls_are_counted_but_neither_wait_nor_use_up_a_limit(route, by):
    free, limited = route.http_origin(held=True), route.http_origin(held=True)
    if by == "listener":
        exemption = {"listen": ["127.0.0.1:0", {"address": "127.0.0.2:0", "unlimited": True}]}
    else:
        exemption = {"hosts": [{"match": free.authority, "unlimited": True}]}
    proxy = route.start(max_requests=2, **exemption)
    listener = len(proxy.addresses) - 1

    clients = send(route, free, 10, listener=listener)
    free.wait_held(10)
    clients += send(route, limited, 3)
    limited.wait_held(2)
    clients += send(route, free, 10, listener=listener)
    free.wait_held(20)
    proxy.wait_status(running=22, queued=1)
    free.release_all()
    proxy.wait_status(running=2, queued=1)
    limited.release_all()
    assert_all_answered(clients)
    assert limited.peak == 2

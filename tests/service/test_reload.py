"""SIGHUP."""

import signal

import pytest

from harness import free_port
from stand_ins import Crowd, call, fetch, get, is_refused, reload

ANYONE_NEARBY = {"clients": ["192.0.2.0/24"]}


def test_a_raised_limit_admits_waiters_at_once(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(max_requests_per_host=1)
    for _ in range(5):
        call(proxy, origin.url())
    proxy.wait_status(running=1, queued=4)
    reload(proxy, max_requests_per_host=4)
    origin.wait_held(4)
    proxy.wait_status(running=4, queued=1)


def test_lowered_limits_cancel_nothing(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(max_requests=3)
    clients = [call(proxy, origin.url()) for _ in range(6)]
    proxy.wait_status(running=3, queued=3)
    origin.wait_held(3)
    reload(proxy, max_requests=1, max_queued=1)
    proxy.wait_status(running=3, queued=3, max_requests=1)
    origin.release(2)
    proxy.wait_status(running=1, queued=3)
    origin.release_all()
    assert [client.read_response().status for client in clients] == [200] * 6


def test_rules_change_for_connections_that_are_open(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(max_requests_per_host=1)
    clients = [call(proxy, origin.url()) for _ in range(3)]
    proxy.wait_status(running=1, queued=2)
    reload(proxy, hosts=[{"match": origin.authority, "max_requests": 2}])
    proxy.wait_status(running=2, queued=1)
    origin.release_all()
    assert [client.read_response().status for client in clients] == [200] * 3

    reload(proxy, access={"deny": "*"})
    assert clients[0].send(get(origin.url())).read_response().status == 403


def test_flags_still_override_the_file(headgate):
    proxy = headgate(args=["--max-requests", "7"])
    reload(proxy, max_requests=9)
    assert proxy.status()["max_requests"] == 7


def test_a_tunnel_survives(headgate, raw_origin):
    origin = raw_origin()
    proxy = headgate()
    client = proxy.tunnel(origin.authority).send("before")
    server = origin.accept()
    assert server.read(6) == b"before"
    reload(proxy, max_requests=1)
    server.send("after")
    assert client.read(5) == b"after"


def test_listeners_come_and_go_but_their_calls_stay(headgate, http_origin):
    origin = http_origin(held=True)
    new = ("127.0.0.1", free_port())
    proxy = headgate(listen=["127.0.0.1:0", f"127.0.0.1:{free_port()}"])
    kept, old = proxy.addresses
    running = call(proxy, origin.url("/running"), listener=1)
    origin.wait_held(1)

    reload(proxy, listen=["127.0.0.1:0", "%s:%d" % new])
    assert proxy.addresses == [kept, old, new]
    assert is_refused(old)
    origin.release_all()
    assert running.read_response().text == "/running"
    assert [fetch(address, origin.url()).status for address in (kept, new)] == [200, 200]


def test_a_listener_s_settings_change(headgate, http_origin):
    origin = http_origin(held=True)
    address = f"127.0.0.1:{free_port()}"
    proxy = headgate(listen=address, max_requests=1)
    reload(proxy, listen=[{"address": address, "unlimited": True}], max_requests=1)
    for _ in range(3):
        call(proxy, origin.url())
    origin.wait_held(3)


def test_a_port_moves_between_one_address_and_all(network, headgate, http_origin):
    origin, nearby = http_origin(), network.add_address("192.0.2.1")
    proxy = headgate(listen=f"127.0.0.1:{free_port()}")
    for address in ("0.0.0.0", "127.0.0.1"):
        assert "reloaded" in reload(proxy, listen=f"{address}:{proxy.port}", access=ANYONE_NEARBY)
        assert is_refused((nearby, proxy.port)) == (address == "127.0.0.1")
        assert fetch(proxy.address, origin.url()).status == 200


@pytest.mark.parametrize("text, cause", [
    ("max_requests = 9; no_such_key = 1;", "headgate.conf:1: "),
    ("max_requests = 9;\nhosts = (", "headgate.conf:"),
    ('max_requests = 9;\n@include "/"', "headgate.conf:2: "),
    ('max_requests = 9; access_log = "/nonexistent/access.log";', "/nonexistent/access.log"),
])
def test_a_bad_file_changes_nothing(headgate, text, cause):
    proxy = headgate(max_requests=3)
    logged = reload(proxy, text)
    assert "reload failed" in logged and cause in logged
    assert proxy.status()["max_requests"] == 3


def test_a_file_that_has_vanished_changes_nothing(headgate):
    proxy = headgate(max_requests=3)
    proxy.config_path.unlink()
    proxy.process.send_signal(signal.SIGHUP)
    proxy.wait_log("reload failed.*No such file")
    assert proxy.status()["max_requests"] == 3


def test_a_port_that_is_taken_changes_nothing(headgate, held_socket):
    free, taken = ("127.0.0.1", free_port()), held_socket().getsockname()
    proxy = headgate(listen="127.0.0.1:0", max_requests=3)
    logged = reload(proxy, listen=["%s:%d" % free, "%s:%d" % taken], max_requests=9)
    assert "reload failed" in logged and "cannot listen on %s:%d" % taken in logged
    assert is_refused(free)
    assert proxy.status()["max_requests"] == 3


def test_settings_that_need_a_restart_are_named_until_it_happens(headgate):
    proxy = headgate(workers=1)
    for limit in (8, 9):
        logged = reload(proxy, workers=2, control_socket=proxy.home / "moved", max_requests=limit)
        assert "a restart is needed to change workers, control_socket\n" in logged
        assert proxy.status()["max_requests"] == limit
    assert "restart" not in reload(proxy, workers=1)


def test_reloads_under_load_lose_no_request_and_keep_no_descriptor(headgate, http_origin):
    proxy = headgate(listen="127.0.0.1:0")
    at_start = proxy.descriptors()
    for _ in range(5):
        reload(proxy, listen=["127.0.0.1:0", f"127.0.0.1:{free_port()}"])
    reload(proxy, listen="127.0.0.1:0")
    assert proxy.descriptors() == at_start

    with Crowd(proxy.address, http_origin()) as crowd:
        for _ in range(10):
            reload(proxy, listen=["127.0.0.1:0", "127.0.0.2:0"])
            reload(proxy, listen="127.0.0.1:0")
            crowd.wait_more(3)

"""Sockets that the daemon inherits."""

import functools
import signal
import socket

import pytest

from harness import Proxy, Wire, free_port, request, wait_until
from stand_ins import Crowd, call, fetch, fetch_through_tunnel, get, inheriting, is_refused, reload


def name(held):
    return "%s:%d" % held.getsockname()


def test_the_first_client_starts_it(new_home, manager, http_origin):
    address = ("127.0.0.1", free_port())
    proxy = Proxy(new_home(), listen=False, env=manager.env, wrapper=[
        "systemd-socket-activate", "--listen=%s:%d" % address, "--setenv=NOTIFY_SOCKET",
        "--setenv=XDG_RUNTIME_DIR"])
    try:
        proxy.wait_log("Listening on")
        assert manager.heard == []
        assert fetch(address, http_origin().url("/first")).text == "/first"
        manager.wait("READY=1")
    finally:
        proxy.stop()


def test_the_default_addresses_are_not_bound_as_well(activated, held_socket):
    held = held_socket()
    proxy = activated(held)
    proxy.stop()
    assert proxy.addresses == [held.getsockname()]


def test_each_socket_takes_the_settings_of_its_entry(activated, held_socket, http_origin):
    origin = http_origin(held=True)
    plain, unlimited = held_socket(), held_socket()
    proxy = activated(plain, unlimited, max_requests=1,
                      listen=[{"address": name(unlimited), "unlimited": True}, name(plain)])
    for listener in (0, 0, 1, 1, 1):
        call(proxy, origin.url(), listener)
    proxy.wait_status(running=4, queued=1)


def test_further_entries_are_bound_and_a_reload_keeps_the_inherited(activated, held_socket):
    held, own = held_socket(), ("127.0.0.1", free_port())
    proxy = activated(held, listen="%s:%d" % own)
    assert not is_refused(own)
    assert "reloaded" in reload(proxy)
    assert is_refused(own)
    assert proxy.address == held.getsockname()
    assert proxy.status()["running"] == 0


def test_a_socket_beyond_loopback_needs_access_rules(network, new_home, held_socket):
    held = held_socket(network.add_address("192.0.2.1"))
    proxy = Proxy(new_home(), listen=False, **inheriting(held))
    proxy.wait_exit(1)
    assert f"inherited socket {name(held)}" in proxy.log and "access.clients" in proxy.log


def test_access_rules_guard_it_and_cannot_be_reloaded_away(network, activated, held_socket):
    friend, stranger = network.add_address("192.0.2.1"), network.add_address("192.0.2.2")
    held = held_socket("0.0.0.0")
    proxy = activated(held_socket(), held, access={"clients": [friend]})

    def status_for(client):
        address = (friend, held.getsockname()[1])
        with Wire.to(address, source=client) as wire:
            page = request("GET", "/status", {"Host": "%s:%d" % address})
            return wire.send(page).read_response().status

    assert (status_for(friend), status_for(stranger)) == (200, 403)
    assert "reload failed" in reload(proxy)
    assert (status_for(friend), status_for(stranger)) == (200, 403)


@pytest.mark.parametrize("kind", ["udp", "unix", "not listening"])
def test_a_socket_of_the_wrong_kind_is_an_error(new_home, closing, kind):
    wrong = closing(socket.socket(socket.AF_UNIX if kind == "unix" else socket.AF_INET,
                                  socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM))
    wrong.bind(str(new_home() / "socket") if kind == "unix" else ("127.0.0.1", 0))
    if kind == "unix":
        wrong.listen()
    proxy = Proxy(new_home(), listen=False, **inheriting(wrong))
    proxy.wait_exit(1)
    assert "descriptor 3 is not a listening TCP socket" in proxy.log


def test_a_clash_with_the_socket_unit_is_explained(network, new_home, held_socket):
    held = held_socket()
    proxy = Proxy(new_home(), listen=f"0.0.0.0:{held.getsockname()[1]}",
                  access={"clients": ["192.0.2.0/24"]}, **inheriting(held))
    proxy.wait_exit(1)
    assert "the socket unit holds this port" in proxy.log


def test_clients_that_come_during_a_drain_wait_for_the_next_daemon(activated, held_socket,
                                                                   http_origin, closing):
    held, origin = held_socket(), http_origin(held=True)
    first = activated(held)
    early = call(first, origin.url("/early"))
    origin.wait_held(1)
    first.process.send_signal(signal.SIGTERM)
    first.wait_log("stopping on SIGTERM")
    late = closing(Wire.to(held.getsockname())).send(get(origin.url("/late")))
    origin.release_all()
    assert early.read_response().text == "/early"
    first.wait_exit()
    assert origin.targets == ["/early"]
    activated(held)
    assert late.read_response().text == "/late"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_no_request_fails_in_100_reloads_and_10_restarts(activated, held_socket, http_origin,
                                                         manager, ca, scheme):
    held = held_socket()
    if scheme == "https":
        origin = http_origin(name="localhost", tls=ca.server_context("localhost"))
        client = functools.partial(fetch_through_tunnel, ca.client_context())
    else:
        origin, client = http_origin(), fetch
    with Crowd(held.getsockname(), origin, client) as crowd:
        for _ in range(10):
            proxy = activated(held, env=manager.env)
            for limit in range(1, 11):
                assert "reloaded" in reload(proxy, max_requests_per_host=limit)
                crowd.wait_more(3)
            proxy.stop()
        activated(held)
        crowd.wait_more(3)
    wait_until(lambda: manager.heard.count("RELOADING=1") == 100, "100 reloads")
    assert manager.heard.count("STOPPING=1") == 10
    assert len(origin.requests) == crowd.answered > 300

"""exit_on_idle. Times are checked only from below, which a slow machine cannot upset."""

import random
import select
import subprocess
import time

import pytest

from harness import Proxy, Wire, in_background, wait_until
from stand_ins import call, fetch, get, inheriting, reload

SHORT = 0.3


def assert_stays(proxy):
    with pytest.raises(subprocess.TimeoutExpired):
        proxy.process.wait(3 * SHORT)
    assert "stopping" not in proxy.log


def assert_exits_after_a_full_period(proxy, finish):
    before = time.monotonic()
    finish()
    proxy.wait_exit()
    assert time.monotonic() - before >= SHORT


def test_an_unused_daemon_exits(new_home, manager):
    proxy = Proxy(new_home(), exit_on_idle=SHORT, env=manager.env)
    proxy.wait_exit()
    manager.wait("STOPPING=1")
    assert "idle for 0.3 s (exit_on_idle)" in proxy.log


def test_a_call_keeps_it_but_an_idle_connection_does_not(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate()
    client = call(proxy, origin.url())
    origin.wait_held(1)
    reload(proxy, exit_on_idle=SHORT)
    assert_stays(proxy)
    assert_exits_after_a_full_period(proxy, origin.release)
    assert client.read_response().status == 200


def test_a_quiet_tunnel_keeps_it(headgate, raw_origin):
    origin = raw_origin()
    proxy = headgate()
    tunnel, far_end = proxy.tunnel(origin.authority), origin.accept()
    proxy.wait_idle()
    reload(proxy, exit_on_idle=SHORT)
    assert_stays(proxy)
    assert_exits_after_a_full_period(proxy, lambda: (tunnel.close(), far_end.close()))


def test_a_reload_can_switch_it_off(headgate, http_origin):
    origin = http_origin(held=True)
    proxy = headgate()
    call(proxy, origin.url())
    origin.wait_held(1)
    reload(proxy, exit_on_idle=SHORT)
    reload(proxy, exit_on_idle=0)
    origin.release()
    assert_stays(proxy)


def test_a_client_that_has_yet_to_speak_is_not_lost(new_home, held_socket, http_origin):
    held, origin = held_socket(), http_origin()
    with Wire.to(held.getsockname()) as client:
        proxy = Proxy(new_home(), listen=False, exit_on_idle=0.01, **inheriting(held))
        proxy.wait_log("exit_on_idle")
        assert client.send(get(origin.url("/late"))).read_response().text == "/late"
    proxy.wait_exit()


def test_no_request_is_lost_around_the_moment_of_exit(new_home, held_socket, http_origin):
    held, origin = held_socket(), http_origin()
    chance = random.Random(6)

    def clients():
        for number in range(12):
            assert fetch(held.getsockname(), origin.url(f"/{number}")).text == f"/{number}"
            time.sleep(chance.uniform(0.15, 0.6))  # before, at and after the exit
            if number == 6:
                wait_until(lambda: starts > 0, "an exit")

    starts = 0
    work = in_background(clients)
    while wait_until(lambda: work.done() or select.select([held], [], [], 0)[0], "a client"):
        if work.done():
            break
        Proxy(new_home(), listen=False, exit_on_idle=0.01, **inheriting(held)).wait_exit()
        starts += 1
    work.result()
    assert starts > 1 and len(origin.requests) == 12

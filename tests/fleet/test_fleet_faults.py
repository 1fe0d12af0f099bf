"""Daemons and Redis die, freeze and lose each other, under load. No survivor loses a call."""

import pytest
from fleet_rig import Load, Relay, send, wait_fleet

from harness import request, response

LEASE = 1.5


@pytest.fixture
def loaded(slow_origin, closing):
    def load(proxies):
        loads = [closing(Load(proxy, slow_origin)) for proxy in proxies]
        flow(loads)
        return loads

    return load


def flow(loads):
    for load in loads:
        load.wait_for(4)


def finish(loads):
    flow(loads)
    for load in loads:
        load.finish()


def assert_all_slots_are_back(proxy, origin):
    origin.hold()
    for _ in range(6):
        send(proxy, origin)
    origin.wait_held(6)


def test_a_killed_daemons_slots_return(fleet, loaded, slow_origin):
    victim, *survivors = fleet(3, lease=LEASE, max_requests=6)
    loads = loaded([victim, *survivors])
    victim.kill()
    wait_fleet(survivors[0], members=2)
    finish(loads[1:])
    assert_all_slots_are_back(survivors[0], slow_origin)
    assert slow_origin.peak == 6


def test_a_frozen_daemon_loses_its_slots_and_rejoins(fleet, loaded, slow_origin):
    victim, *survivors = fleet(3, lease=LEASE, max_requests=6)
    loads = loaded([victim, *survivors])
    # With every slot's call at the origin, none is in the very act of being written.
    slow_origin.hold()
    slow_origin.wait_held(6)
    with victim.frozen():
        slow_origin.release_all()
        wait_fleet(survivors[0], members=2)
        flow(loads[1:])
    wait_fleet(survivors[0], members=3)
    finish(loads)
    assert slow_origin.peak == 6


@pytest.mark.parametrize("method, fields, body", [
    ("GET", {}, b""),
    ("POST", {"Content-Length": 4}, b"data"),
    ("GET", {"Connection": "Upgrade", "Upgrade": "websocket"}, b""),
])
def test_a_call_that_lost_its_slot_while_connecting_waits_again(fleet, raw_origin, ca,
                                                                method, fields, body):
    victim, other = fleet(2, lease=LEASE, max_requests=1)
    origin, tls = raw_origin(), ca.server_context()
    url = f"https://{origin.authority}/"
    client = victim.connect().send(request(method, url, {"Host": origin.authority, **fields}))
    client.send(body)
    stalled = origin.accept()
    with victim.frozen():
        send(other, origin)
        in_its_slot = origin.accept()
        in_its_slot.read_request()
    with pytest.raises(OSError):
        stalled.start_tls(tls).read_request()
    victim.wait_status(origin.authority, running=0, queued=1)

    in_its_slot.send(response())
    second_try = origin.accept().start_tls(tls)
    assert second_try.read_request().body == body
    second_try.send(response(body="at last"))
    assert client.read_response().body == b"at last"


def test_a_repeat_after_a_lost_connection_waits_again_too(fleet, raw_origin):
    victim, other = fleet(2, lease=LEASE, max_requests=1)
    origin = raw_origin()
    client, kept = send(victim, origin), origin.accept()
    kept.read_request()
    kept.send(response())
    client.read_response()
    client.send(request("GET", origin.url("/again"), {"Host": origin.authority}))
    kept.read_request()
    with victim.frozen():
        kept.close()
        send(other, origin)
        in_its_slot = origin.accept()
        in_its_slot.read_request()
    assert origin.accept().wait_closed() == b""
    victim.wait_status(origin.authority, running=0, queued=1)

    in_its_slot.send(response())
    repeat = origin.accept()
    assert repeat.read_request().target == "/again"
    repeat.send(response(body="at last"))
    assert client.read_response().body == b"at last"


def test_without_redis_each_takes_its_share_and_then_rejoins(fleet, redis, loaded, slow_origin):
    proxies = fleet(3, lease=LEASE, max_requests=6)
    loads = loaded(proxies)
    redis.close()
    for proxy in proxies:
        wait_fleet(proxy, state="degraded", members=3)
        proxy.wait_log("Redis is unreachable; going on with a share of 1/3")
        proxy.wait_status(slow_origin.authority, limit=2, held_by="fleet_share")
    assert "Redis is unreachable" in proxies[0].command("status").stdout
    flow(loads)

    redis.start()
    for proxy in proxies:
        wait_fleet(proxy, state="connected", members=3)
    finish(loads)
    assert_all_slots_are_back(proxies[0], slow_origin)
    assert slow_origin.peak == 6


@pytest.mark.parametrize("loss", ["restart", "flush"])
def test_an_emptied_redis_keeps_the_limit(fleet, redis, loaded, slow_origin, loss):
    loads = loaded(fleet(3, max_requests=6))
    if loss == "restart":
        redis.close()
        redis.start()
    else:
        redis.ask("FLUSHALL")
    flow(loads)
    finish(loads)
    assert slow_origin.peak == 6


def test_an_emptied_redis_waits_for_a_member_that_is_late(fleet, redis, http_origin):
    late, prompt = fleet(2, max_requests=2)
    origin = http_origin(held=True)
    send(late, origin)
    origin.wait_held(1)
    with late.frozen():
        redis.close()
        redis.start()
        wait_fleet(prompt, state="connected", members=1)
        wires = [send(prompt, origin) for _ in range(2)]
        assert wires[0].is_silent(0.6) and origin.held == 1
    prompt.wait_status(origin.authority, running=1, queued=1, fleet_running=2)


def test_a_daemon_that_is_cut_off_adds_only_its_share(fleet, redis, loaded, slow_origin, closing):
    relay = closing(Relay(redis))
    others = fleet(2, lease=LEASE, max_requests=6)
    [victim] = fleet(lease=LEASE, url=relay.redis_url, max_requests=6)
    loads = loaded([victim, *others])
    relay.is_cut = True
    wait_fleet(victim, state="degraded", members=3)
    wait_fleet(others[0], members=2)
    flow(loads)
    relay.is_cut = False
    wait_fleet(victim, state="connected", members=3)
    finish(loads)
    assert 6 <= slow_origin.peak <= 6 + 2


def test_a_long_call_keeps_its_slot_past_a_lease(fleet, http_origin):
    first, second = fleet(2, lease=1, max_requests=1)
    origin = http_origin(held=True)
    send(first, origin)
    origin.wait_held(1)
    assert send(second, origin).is_silent(1.5) and origin.held == 1

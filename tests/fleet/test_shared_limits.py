"""Several daemons keep one limit, rate and pause."""

import time

from fleet_rig import Load, send, wait_fleet

from harness import response, wait_until


def test_three_daemons_keep_to_one_limit(fleet, slow_origin, closing):
    loads = [closing(Load(proxy, slow_origin)) for proxy in fleet(3, max_requests=6)]
    for load in loads:
        load.wait_for(20)
    for load in loads:
        load.finish()
    assert slow_origin.peak == 6


def test_a_freed_slot_wakes_another_daemon_without_polling(fleet, redis, http_origin):
    first, second = fleet(2, max_requests=1)
    origin = http_origin(held=True)
    send(first, origin)
    origin.wait_held(1)
    waiting = send(second, origin)
    second.wait_status(origin.authority, held_by="fleet_limit", fleet_running=1, fleet_queued=1)

    def leaves_redis_alone():
        before = redis.script_calls()
        assert waiting.is_silent(0.3)
        return redis.script_calls() == before

    wait_until(leaves_redis_alone, "a time without claims")
    origin.release_all()
    assert waiting.read_response().status == 200


def test_a_busy_daemon_starves_no_other(fleet, http_origin):
    busy, quiet = fleet(2, max_requests=2)
    origin = http_origin(held=True)
    for _ in range(20):
        send(busy, origin, "/busy")
    origin.wait_held(2)
    send(quiet, origin, "/quiet")
    quiet.wait_status(origin.authority, fleet_running=2)
    origin.release()
    origin.wait_held(2)
    assert origin.targets == ["/busy", "/busy", "/quiet"]


def test_the_lowest_limit_holds(fleet, slow_origin, closing):
    [strict], [lax] = fleet(max_requests=2), fleet(max_requests=6)
    assert send(strict, slow_origin).read_response().status == 200
    load = closing(Load(lax, slow_origin))
    load.wait_for(10)
    load.finish()
    assert slow_origin.peak == 2
    assert lax.host_status(slow_origin.authority)["limit"] == 2


def test_a_group_is_shared_as_one(fleet, http_origin):
    first, second = fleet(2, max_requests=1, group="both")
    one, other = http_origin(held=True), http_origin()
    send(first, one)
    one.wait_held(1)
    waiting = send(second, other)
    second.wait_status(other.authority, held_by="fleet_limit", fleet_running=1)
    one.release()
    assert waiting.read_response().status == 200


def test_a_shared_rate_is_never_passed(fleet, http_origin):
    arrivals = []
    origin = http_origin(lambda _: arrivals.append(time.monotonic()) or response())
    proxies = fleet(3, rate="50/s")
    assert send(proxies[0], http_origin()).read_response().status == 200  # the fleet is open

    began = time.monotonic()
    for wire in [send(proxy, origin) for proxy in proxies * 15]:
        assert wire.read_response().status == 200
    assert all(arrival - began >= place / 50 for place, arrival in enumerate(sorted(arrivals)))


def refuse_one_call(proxy, http_origin, seconds):
    """Returns the origin once the fleet has been told."""
    origin = http_origin(lambda asked: response(429, {"Retry-After": seconds})
                         if asked.target == "/refused" else response())
    assert send(proxy, origin, "/refused").read_response().status == 429
    proxy.wait_status(origin.authority, fleet_running=0)
    return origin


def test_one_daemons_retry_after_pauses_all(fleet, http_origin):
    proxies = fleet(3)
    origin = refuse_one_call(proxies[0], http_origin, 60)
    for proxy in proxies:
        send(proxy, origin)
        assert proxy.wait_status(origin.authority, held_by="back_off", queued=1)["held_for"] > 30
    assert origin.targets == ["/refused"]


def test_after_a_pause_the_whole_fleet_starts_again_in_steps(fleet, http_origin):
    """Without answers, each step lasts a second: one call, then two, then four."""
    proxies, began = fleet(3), time.monotonic()
    origin = refuse_one_call(proxies[0], http_origin, 0.5)
    origin.hold()
    for proxy in proxies * 2:
        send(proxy, origin)
    for seconds, started_before in enumerate([0, 1, 3]):
        wait_until(lambda: origin.held > started_before, "the next step")
        assert time.monotonic() - began >= seconds


def test_a_shared_host_is_not_starved_of_the_global_limit(fleet, http_origin):
    [proxy] = fleet()
    assert proxy.command("limit", "1").returncode == 0
    local, shared = http_origin(held=True, name="localhost"), http_origin()
    send(proxy, local)
    local.wait_held(1)
    waiting = send(proxy, shared)
    proxy.wait_status(shared.authority, held_by="global_limit")
    send(proxy, local)
    proxy.wait_status(queued=2)
    local.release()
    assert waiting.read_response().status == 200


def test_a_paused_daemon_keeps_no_slot(fleet, http_origin):
    paused, other = fleet(2, max_requests=1)
    origin = http_origin(held=True)
    send(other, origin)
    origin.wait_held(1)
    send(paused, origin, "/paused")
    paused.wait_status(origin.authority, fleet_queued=1)
    assert paused.command("pause").returncode == 0
    later = send(other, origin)
    origin.release_all()
    assert later.read_response().status == 200
    assert "/paused" not in origin.targets


def test_a_reload_can_share_a_host_that_is_busy(fleet, redis, http_origin):
    [late], [other] = fleet(shared=False), fleet(max_requests=1)
    origin = http_origin(held=True)
    send(late, origin)
    origin.wait_held(1)
    late.config_path.write_text(late.config_path.read_text().replace("false", "true"))
    assert late.command("reload").returncode == 0
    late.wait_status(origin.authority, fleet_running=1)
    send(other, origin)
    other.wait_status(origin.authority, held_by="fleet_limit", fleet_running=1, fleet_queued=1)


def test_other_hosts_never_touch_redis(fleet, redis, http_origin):
    [proxy] = fleet()
    origin = http_origin(name="localhost")
    for _ in range(20):
        assert send(proxy, origin).read_response().status == 200
    assert redis.keys() == ["headgate:1:roster"]
    assert redis.script_calls() <= 2  # joining
    assert "shared" not in proxy.host_status(origin.authority)


def test_keys_carry_a_version_and_expire(fleet, redis, http_origin):
    [proxy] = fleet(lease=1)
    origin = http_origin(held=True)
    send(proxy, origin)
    origin.wait_held(1)
    assert redis.keys() == [f"headgate:1:host:{origin.authority}", "headgate:1:roster"]
    origin.release()
    proxy.stop()
    wait_until(lambda: not redis.keys(), "the keys to expire")


def test_status_and_metrics_show_the_fleet(fleet, http_origin):
    busy, idle = fleet(2, lease=3, max_requests=2)
    origin = http_origin(held=True)
    for _ in range(3):
        send(busy, origin)
    busy.wait_status(origin.authority, running=2, queued=1, fleet_running=2, fleet_queued=1)
    wait_fleet(idle, members=2, running=2, queued=1)

    counts = {int(daemon["name"].split("/")[1]): (daemon["running"], daemon["queued"])
              for daemon in idle.status()["fleet"]["daemons"]}
    assert counts == {busy.pid: (2, 1), idle.pid: (0, 0)}
    assert "Fleet of 2: 2 running, 1 queued" in idle.command("status").stdout
    assert "(fleet: 2 running, 1 queued)" in busy.command("status").stdout
    assert {"headgate_fleet_connected 1", "headgate_fleet_members 2",
            "headgate_fleet_calls_running 2", "headgate_fleet_calls_queued 1"} \
        <= set(idle.page("/metrics").text.splitlines())


def test_run_joins_the_fleet_and_leaves_no_slot_taken(fleet, http_origin, cli):
    [proxy] = fleet(max_requests=1)
    origin = http_origin()
    done = cli("run", "-c", proxy.config_path, "--", "sh", "-c",
               f'curl -sf {origin.url("/ran")} && curl -sf --noproxy "*" {proxy.url}/metrics')
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("/ran") and "headgate_fleet_members 2\n" in done.stdout
    wait_fleet(proxy, members=1)
    assert send(proxy, origin).read_response().status == 200

"""Several daemons keep one count of each quota."""

import re
import time

import pytest
from fleet_rig import Relay, send

from harness import ROOT, response, wait_until
from harness.providers import GitHub, Mute, OpenAi, use_up

ALICE, BOB = {"Authorization": "Bearer sesame"}, {"Authorization": "Bearer other"}


@pytest.mark.parametrize("api, rule, held_by", [
    (lambda: GitHub(20, 3600), {}, "announced_quota"),
    (lambda: Mute((20, 3600)), {"quota": "20/h"}, "quota"),
    (lambda: Mute((20, 3600)), {"quota": "20/h", "per": "credential"}, "quota"),
], ids=["window", "quota", "credential"])
def test_three_daemons_use_up_one_quota_exactly(fleet, http_origin, api, rule, held_by):
    proxies, origin = fleet(3, max_requests=8, max_pause=3600, **rule), http_origin(api())
    for proxy in proxies * 21:
        send(proxy, origin, "/r", ALICE)
    wait_until(lambda: len(origin.respond.accepted) >= 20, "the quota to be used up")
    for proxy in proxies:
        proxy.wait_status(origin.authority, held_by=held_by, running=0)
    assert (len(origin.respond.accepted), origin.respond.refused) == (20, 0)


@pytest.mark.parametrize("per", ["host", "credential"])
def test_a_shared_quota_comes_back_no_sooner_than_it_should(fleet, http_origin, per):
    proxies, origin = fleet(3, max_requests=8, quota="20/s", per=per), http_origin(Mute())
    assert send(proxies[0], http_origin()).read_response().status == 200  # the fleet is open
    began = time.time()
    use_up(proxies * 4, 60, lambda proxy, _: send(proxy, origin, "/r", ALICE).read_response())
    assert all(at - began >= place // 20 for place, at in enumerate(origin.respond.accepted))


@pytest.mark.parametrize("api, rule, most_refused", [
    (lambda: GitHub(20, 1), {}, 0),
    (lambda: OpenAi(20, 20), {"retries": 3}, 1),
], ids=["window", "steady"])
@pytest.mark.alone
def test_three_daemons_keep_to_one_announced_quota(fleet, http_origin, api, rule, most_refused):
    proxies, origin = fleet(3, max_requests=8, **rule), http_origin(api())
    use_up(proxies * 4, 60, lambda proxy, _: send(proxy, origin, "/r", ALICE).read_response())
    assert origin.respond.refused <= most_refused


@pytest.mark.parametrize("rule, respond, held_by", [
    ({}, lambda: GitHub(1, 50), "announced_quota"),
    ({}, lambda: lambda _: response(429, {"Retry-After": "50"}), "back_off"),
    ({"rate": "1/min", "per": "credential"}, lambda: None, "rate"),
], ids=["announced", "refused", "rate"])
def test_a_new_member_learns_what_one_that_left_had_spent(fleet, headgate, redis, http_origin, rule,
                                                          respond, held_by):
    [first], origin = fleet(**rule), http_origin(respond())
    send(first, origin, "/", ALICE).read_response()
    first.stop()
    second = headgate(first.config_path.read_text())
    send(second, origin, "/", ALICE)
    assert second.wait_status(origin.authority, held_by=held_by, queued=1)["held_for"] > 30
    send(second, origin, "/", BOB).read_response()
    assert len(origin.requests) == 2
    assert "sesame" not in redis.ask("EVAL", "return cjson.encode(cmsgpack.unpack(redis.call("
                                     "'HVALS', KEYS[1])[1]))", "1",
                                     f"headgate:1:host:{origin.authority}#records")


def test_abandoned_calls_keep_no_place_in_the_rate(fleet, http_origin):
    proxies, origin = fleet(2, rate="1/min"), http_origin()
    send(proxies[0], origin).read_response()
    for proxy in proxies * 10:
        with send(proxy, origin, "/abandoned"):
            proxy.wait_status(origin.authority, queued=1, fleet_queued=1)
        proxy.wait_idle()
    send(proxies[1], origin)
    waiting = proxies[1].wait_status(origin.authority, queued=1, fleet_queued=1, held_by="rate")
    assert 0 < waiting["held_for"] <= 60


def test_members_move_up_when_one_ahead_of_them_gives_up(fleet, http_origin):
    proxies, origin = fleet(3, rate="1/min"), http_origin()
    send(proxies[0], origin).read_response()
    calls = []
    for proxy in proxies:
        calls.append(send(proxy, origin))
        proxy.wait_status(origin.authority, fleet_queued=len(calls))
    calls[0].close()
    for proxy in proxies[1:]:
        proxy.wait_status(origin.authority, fleet_queued=2)
    calls[1].close()
    proxies[2].wait_status(origin.authority, fleet_queued=1)


def test_a_debt_is_paid_at_the_rate_that_a_reload_sets(fleet, http_origin):
    [proxy], origin = fleet(rate="1/h"), http_origin()
    send(proxy, origin).read_response()
    waiting = send(proxy, origin)
    proxy.wait_status(origin.authority, held_by="rate", fleet_queued=1)
    proxy.config_path.write_text(proxy.config_path.read_text().replace("1/h", "10/s"))
    assert proxy.command("reload").returncode == 0
    assert waiting.read_response().status == 200


@pytest.mark.parametrize("status", [429, 503], ids=["credential", "host"])
def test_no_other_members_pause_outlasts_max_pause(fleet, http_origin, status):
    [patient], [hasty] = fleet(max_pause=3600), fleet(max_pause=0.2)
    origin = http_origin(lambda _: response(status, {"Retry-After": "3600"}))
    send(patient, origin, "/", ALICE).read_response()
    patient.wait_status(origin.authority, fleet_running=0)
    assert send(hasty, origin, "/", ALICE).read_response().status == status


def test_a_late_answer_from_redis_does_not_misdate_a_pause(fleet, redis, http_origin, closing):
    relay = closing(Relay(redis))
    [distant] = fleet(url=relay.redis_url)
    relay.delay_of_answers = 1.5
    [near] = fleet()
    relay.delay_of_answers = 0

    origin, began = http_origin(lambda _: response(503, {"Retry-After": "50"})), time.monotonic()
    send(distant, origin).read_response()
    distant.wait_status(origin.authority, fleet_running=0)
    send(near, origin)
    left = near.wait_status(origin.authority, held_by="back_off")["held_for"]
    assert time.monotonic() - began + left > 49


@pytest.mark.parametrize("field, held_by", [("paid_at", "rate"), ("resume_at", "back_off")])
def test_what_the_first_release_stored_is_obeyed(fleet, redis, http_origin, field, held_by):
    [proxy], origin = fleet(rate="1/min"), http_origin()
    store = f"""
        local time = redis.call('TIME')
        local now = time[1] * 1000000 + time[2]
        local claim = {{held = 0, wanted = 0, queued = 0, limit = 5, interval = 60000000, burst = 1,
            expires = now + 60000000, turn = 1}}
        local gate = {{claims = {{old = claim}}, turns = 1, paid_at = 0, resume_at = 0,
            on_trial = true}}
        gate.{field} = now + 50000000
        return redis.call('SET', KEYS[1], cmsgpack.pack(gate))"""
    assert redis.ask("EVAL", store, "1", f"headgate:1:host:{origin.authority}") == "OK"
    send(proxy, origin)
    assert 30 < proxy.wait_status(origin.authority, held_by=held_by)["held_for"] <= 50


def test_the_manuals_acl_is_enough(fleet, redis, http_origin):
    acl = re.search(r"the ACL `(.*?)`", (ROOT / "docs/fleet.md").read_text())[1]
    assert redis.ask("ACL", "SETUSER", "gate", "on", ">word", *acl.split()) == "OK"
    proxies = fleet(2, url=f"redis://gate:word@127.0.0.1:{redis.port}/2", quota="1/100ms")
    origin = http_origin()
    for client in [send(proxy, origin) for proxy in proxies * 2]:
        assert client.read_response().status == 200
    assert not any("warning: fleet" in proxy.log for proxy in proxies)

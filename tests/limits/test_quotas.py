"""Several programs on one API key, as the origin sees them."""

import itertools
import random
import time

import pytest

from harness import SANITIZER, request, response, wait_until
from harness.providers import Anthropic, GitHub, Mute, OpenAi, use_up

ALICE, BOB = {"Authorization": "Bearer sesame-alice"}, {"x-api-key": "sesame-bob"}


def rule(**settings):
    return [{"match": "*", **settings}]


def fetch_repository(client, number):
    return client.fetch("GET", f"/repos/o/r{number}", ALICE)


def prompt(client, number):
    return client.fetch("POST", "/v1/messages", BOB, "x" * random.Random(number).randint(50, 1500))


def run(route, api, calls, fetch, **settings):
    """Returns the time that the calls took, less the CPU time, which is the machine's doing."""
    proxy, origin = route.start(hosts=rule(**settings)), route.http_origin(api)
    clients = [route.connect(origin) for _ in range(12)]
    cpu_before = time.process_time() + proxy.cpu_seconds()
    use_up(clients, calls, fetch)
    return api.took - (time.process_time() + proxy.cpu_seconds() - cpu_before)


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.routes("inspected")
@pytest.mark.parametrize("api, fetch, retries, refused, slower", [
    (lambda: GitHub(30, 2), fetch_repository, 0, 0, 1.1),
    (lambda: OpenAi(30, 20), prompt, 5, 0.02, 1.1),
    (lambda: Anthropic(8000, 4000), prompt, 5, 0.05, 1.15),
], ids=["window", "requests", "tokens"])
def test_an_announced_quota_is_used_up_and_not_passed(route, api, fetch, retries, refused, slower):
    api = api()
    took = run(route, api, 150, fetch, retries=retries)
    print(f"refused {api.refused}; {api.took / api.ideal(150):.3f} times the ideal")
    assert api.refused <= refused * 150
    assert took <= slower * api.ideal(150)


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.routes("inspected")
def test_configured_quotas_all_hold(route):
    """That they lose little time is shown on a fake clock, in test_allowances.c."""
    api, began = Mute(), time.time()
    run(route, api, 50, fetch_repository, quota=["10/s", "30/6s"], max_requests=10)
    print(f"{api.took / 7:.3f} times the ideal")
    assert all(at - began >= [0, 1, 2, 6, 7][place // 10] for place, at in enumerate(api.accepted))


def test_a_spent_quota_holds_no_other_key_or_bucket(route):
    proxy, origin = route.start(), route.http_origin(GitHub(1, 3600))
    assert route.connect(origin).fetch("GET", "/search/code", ALICE).status == 200
    route.connect(origin).request("GET", "/search/issues", ALICE)
    host = proxy.wait_status(origin.authority, held_by="announced_quota", queued=1)
    assert route.connect(origin).fetch("GET", "/user", ALICE).status == 200
    assert route.connect(origin).fetch("GET", "/search/code", {"Authorization": "b"}).status == 200
    assert [(quota["bucket"], quota["level"], quota["size"]) for quota in host["quotas"]] == \
        [("search", 0, 1)]
    assert "sesame" not in proxy.page("/status").text + proxy.command("status").stdout + proxy.log


@pytest.mark.routes("plain")
def test_announcements_can_be_ignored(route):
    route.start(hosts=rule(announced=False))
    client = route.connect(route.http_origin(GitHub(1, 3600)))
    assert [client.fetch().status for _ in range(2)] == [200, 403]


def signed(key, number):
    return {"Authorization": f"AWS4-HMAC-SHA256 Credential={key}/20270104/s3, Signature={number}"}


@pytest.mark.routes("plain")
@pytest.mark.parametrize("first, same, other", [
    (ALICE, ALICE, BOB), (BOB, BOB, {}), (signed("A", 1), signed("A", 2), signed("B", 1)),
])
@pytest.mark.parametrize("settings, status, held_by", [
    ({}, 429, "back_off"),
    ({"quota": "1/day", "per": "credential"}, 200, "quota"),
    ({"rate": "1 per day", "per": "credential"}, 200, "rate"),
])
def test_one_credential_holds_no_other(route, first, same, other, settings, status, held_by):
    proxy = route.start(hosts=rule(**settings))
    answers = iter([response(status, {"Retry-After": "60"}), response()])
    origin = route.http_origin(lambda _: next(answers))
    assert route.connect(origin).fetch("GET", "/", first).status == status
    route.connect(origin).request("GET", "/", same)
    proxy.wait_status(origin.authority, held_by=held_by, queued=1)
    assert route.connect(origin).fetch("GET", "/", other).status == 200


@pytest.mark.routes("plain")
def test_calls_start_again_in_growing_steps(route):
    proxy = route.start(max_requests_per_host=64)
    answers = itertools.chain([response(429, {"Retry-After": "0.3"})], itertools.repeat(response()))
    origin = route.http_origin(lambda _: next(answers))
    route.connect(origin).fetch()
    origin.hold()
    assert proxy.command("pause").returncode == 0
    for _ in range(20):
        route.connect(origin).request()
    proxy.wait_status(queued=20)
    began = time.monotonic()
    assert proxy.command("resume").returncode == 0

    def has_taken_three_steps():
        host = proxy.host_status(origin.authority)
        steps = [0, 1, 3, 7, 15, 20].index(host["running"])
        assert time.monotonic() - began >= steps - 1
        assert host["held_by"] == "probe" or steps in (0, 5)
        return steps >= 3

    wait_until(has_taken_three_steps, "three steps")
    proxy.wait_log("a pause of .* begins")


class SlowHandshake:
    """A server's SSLContext that takes its time."""

    def __init__(self, context):
        self._context = context

    def wrap_socket(self, *args, **options):
        time.sleep(0.6)
        return self._context.wrap_socket(*args, **options)


@pytest.mark.alone
@pytest.mark.routes("https", "inspected")
def test_a_rate_spaces_arrivals_although_connecting_takes_time(route, ca):
    route.start(hosts=rule(rate="2/s"))
    api = Mute((1, 0.25))
    origin = route.http_origin(api, tls=SlowHandshake(ca.server_context()))
    use_up([route.connect(origin) for _ in range(4)], 4, fetch_repository)


@pytest.mark.alone
def test_a_rate_spaces_arrivals_in_opaque_tunnels(headgate, http_origin, ca):
    proxy, api = headgate(hosts=rule(rate="2/s")), Mute((1, 0.25))
    origin = http_origin(api, tls=SlowHandshake(ca.server_context()))

    def fetch(_, number):
        tunnel = proxy.tunnel(origin.authority).start_tls(ca.client_context(), "127.0.0.1")
        return tunnel.send(request("GET", f"/{number}", {"Host": origin.authority})).read_response()

    use_up(range(4), 6, fetch)


@pytest.mark.slow
@pytest.mark.routes("plain")
def test_memory_stays_bounded_with_a_hundred_thousand_credentials(route):
    proxy = route.start()
    fields = {"X-RateLimit-Limit": 60, "X-RateLimit-Remaining": 59, "X-RateLimit-Reset": 3600}
    answer = response(200, fields)

    def serve(wire):
        while wire.read_head():
            wire.send(answer)

    client = route.connect(route.raw_origin(serve))
    for number in range(100_000):
        assert client.fetch("GET", "/", {"Authorization": f"Bearer {number}"}).status == 200
    print(f"at most {proxy.memory('VmHWM') >> 20} MiB; {proxy.cpu_seconds()} s of CPU")
    assert SANITIZER or proxy.memory("VmHWM") < 80 << 20
    assert sum(file.stat().st_size for file in proxy.home.glob("state/headgate/quotas*")) < 32 << 20


@pytest.mark.parametrize("written, meant", [
    ('rate = "10r/s"', 'rate = "10/s"'), ('rate = "30r/m"', 'rate = "30/min"'),
    ('rate = "60 RPM"', 'rate = "1/s"'), ('rate = "1/week"', 'rate = "1/7day"'),
    ('rate = "100/15min"', 'rate = "400/h"'),
    ('quota = "5,000 requests per hour"', 'quota = [ "5000/h" ]'),
    ('quota = [ "1000/day", "100 / 15 minutes", "3/1h30m" ]',
     'quota = [ "100/15min", "3/90min", "1000/day" ]'),
    ('quota = "2/s"; group = "g"; }, { match = "b"; group = "g"; quota = [ "9/min", "3/s" ]',
     'quota = [ "2/s", "9/min" ]'),
])
def test_periods_are_read_as_people_write_them(cli, tmp_path, written, meant):
    (tmp_path / "conf").write_text(f'hosts = ( {{ match = "a"; {written}; }} );')
    assert f"\n{meant};\n" in cli("check", "-c", tmp_path / "conf", "a").stdout

"""Origins whose announcements are odd, partial or untrue must not hold calls for nothing."""

import base64
import collections
import email.utils
import json
import math
import time

import pytest

from harness import request, response
from harness.providers import StandIn, use_up

pytestmark = pytest.mark.routes("plain")
KEY = {"Authorization": "Bearer sesame"}


def announce(size, left, reset):
    return {"X-RateLimit-Limit": size, "X-RateLimit-Remaining": left, "X-RateLimit-Reset": reset}


def statuses(client, *targets, fields=KEY):
    return [client.fetch("GET", target, fields).status for target in targets]


class Window(StandIn):
    """Eight calls in each second of the clock, announced by style(left, end, seconds to go)."""

    def __init__(self, style):
        super().__init__()
        self.style, self._used = style, collections.Counter()

    def judge(self, _, now):
        end = int(now) + 1
        self._used[end] += 1
        left = 8 - self._used[end]
        return 200 if left >= 0 else 429, self.style(max(0, left), end, end - now)


STYLES = {
    "gitlab": lambda left, end, _: {
        "RateLimit-Limit": 8, "RateLimit-Name": "throttle_api", "RateLimit-Observed": 8 - left,
        "RateLimit-Remaining": left, "RateLimit-Reset": end,
        "RateLimit-ResetTime": email.utils.formatdate(end, usegmt=True)},
    "reddit": lambda left, _, rest: {
        "x-ratelimit-used": 8 - left, "x-ratelimit-remaining": f"{left}.0",
        "x-ratelimit-reset": int(rest)},
    "discord": lambda left, end, rest: announce(8, left, f"{end}.0") | {
        "X-RateLimit-Reset-After": f"{rest + 0.001:.3f}", "X-RateLimit-Bucket": "abcd1234"},
    "ietf": lambda left, _, rest: {
        "RateLimit": f'"all";r={left};t={math.ceil(rest)}', "RateLimit-Policy": '"all";q=8;w=1'},
}


@pytest.mark.parametrize("style", STYLES)
def test_no_call_is_refused_however_a_window_is_announced(route, style):
    route.start()
    origin = route.http_origin(Window(STYLES[style]))
    use_up([route.connect(origin) for _ in range(6)], 16, lambda client, _: client.fetch())


def test_a_registrys_layers_do_not_wait_for_its_quota_of_manifests(route):
    left = iter([1, 0])

    def registry(asked):
        return response(200, {} if "/blobs/" in asked.target else {
            "ratelimit-limit": "100;w=21600", "ratelimit-remaining": f"{next(left)};w=21600"})

    route.start()
    pull = ["/v2/library/a/manifests/latest", "/v2/library/a/blobs/1", "/v2/library/a/blobs/2"]
    assert statuses(route.connect(route.http_origin(registry)), *pull, *pull) == [200] * 6


def test_endpoints_with_windows_of_one_size_do_not_hold_each_other(route):
    used, now = collections.Counter(), int(time.time())

    def api(asked):
        used[asked.target] += 1
        reset = now + {"/2/tweets": 500, "/2/users": 900}[asked.target]
        return response(200, announce(4, 4 - used[asked.target], reset))

    proxy, origin = route.start(), route.http_origin(api)
    targets = ["/2/users", *["/2/tweets"] * 2, "/2/users", *["/2/tweets"] * 2, "/2/users"]
    assert statuses(route.connect(origin), *targets) == [200] * 7
    route.connect(origin).request("GET", "/2/tweets", KEY)
    proxy.wait_status(origin.authority, held_by="announced_quota", queued=1)


@pytest.mark.parametrize("status, spent, other", [
    (429, ("/", {}), ("/", KEY)),
    (503, ("/", KEY), ("/", {"Authorization": "Bearer other"})),
    (200, ("/?api_key=one&page=1", {}), ("/?api_key=two&page=1", {})),
    (429, ("/?q=1&access_token=one", {}), ("/?q=1&access_token=two", {})),
])
def test_a_spent_quota_stops_no_other_key(route, status, spent, other):
    answers = iter([response(status, announce(60, 0, 50)), response()])
    proxy, origin = route.start(), route.http_origin(lambda _: next(answers))
    assert route.connect(origin).fetch("GET", *spent).status == status
    route.connect(origin).request("GET", *spent)
    proxy.wait_status(origin.authority, queued=1)
    assert route.connect(origin).fetch("GET", *other).status == 200


def test_a_stored_hash_confirms_no_guess_at_a_password(headgate, http_origin, tmp_path):
    proxy = headgate(env={"XDG_STATE_HOME": str(tmp_path)})
    origin = http_origin(lambda _: response(200, announce(60, 59, 3600)))
    client = proxy.connect()
    for login in [f"ann:guess{number}" for number in range(600)] + \
            [f"api:{number:032}" for number in range(300)]:
        fields = {"Host": origin.authority,
                  "Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
        client.send(request("GET", origin.url(), fields)).read_response()
    proxy.stop()
    lines = (tmp_path / "headgate/quotas").read_text().splitlines()[1:]
    hashes = {record["credential"] for line in lines for record in json.loads(line)["records"]}
    assert 300 + 100 < len(hashes) <= 300 + 256

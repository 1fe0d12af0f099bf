"""Origins that keep quotas as well-known APIs do, and programs that use them up."""

import collections
import datetime
import email.utils
import json
import math
import threading
import time

from .message import response
from .waiting import PATIENCE, in_background


class StandIn:
    """A responder for HttpOrigin. It counts a request as it arrives, and answers a moment later."""

    latency = 0.02
    body = {}

    def __init__(self):
        self._lock = threading.Lock()
        self.accepted = []
        self.refused = 0

    def __call__(self, request):
        with self._lock:
            now = time.time()
            status, fields = self.judge(request, now)
            if status == 200:
                self.accepted.append(now)
            else:
                self.refused += 1
        time.sleep(self.latency)
        fields |= {"Date": email.utils.formatdate(usegmt=True), "Content-Type": "application/json"}
        return response(status, fields, json.dumps(self.body if status == 200 else {}))

    @property
    def took(self):
        return self.accepted[-1] - self.accepted[0]


class GitHub(StandIn):
    """A fixed window for each token and resource, which begins with its first call."""

    body = {"login": "octocat"}

    def __init__(self, size, seconds):
        super().__init__()
        self.size, self.seconds = size, seconds
        self._windows = collections.defaultdict(lambda: (0, 0))

    def judge(self, request, now):
        resource = "search" if request.target.startswith("/search") else "core"
        key = request.get("Authorization"), resource
        reset, used = self._windows[key]
        if now >= reset:
            reset, used = int(now) + self.seconds, 0
        self._windows[key] = reset, min(used + 1, self.size)
        return 200 if used < self.size else 403, {
            "X-RateLimit-Limit": self.size, "X-RateLimit-Remaining": max(0, self.size - used - 1),
            "X-RateLimit-Reset": reset, "X-RateLimit-Resource": resource}

    def ideal(self, calls):
        return (math.ceil(calls / self.size) - 1) * self.seconds - self.accepted[0] % 1


class Refilling(StandIn):
    def __init__(self, size, per_second):
        super().__init__()
        self.size, self.per_second = size, per_second
        self._level, self._at = size, 0
        self.spent = 0

    def judge(self, request, now):
        self._level = min(self.size, self._level + (now - self._at) * self.per_second)
        self._at = now
        cost = self.cost(request)
        lack = cost - self._level
        if lack <= 0:
            self._level -= cost
            self.spent += cost
        fields = self.announce(int(self._level), (self.size - self._level) / self.per_second, now)
        return (200, fields) if lack <= 0 else (429, fields | self.wait(lack / self.per_second))

    def ideal(self, _):
        return (self.spent - self.size) / self.per_second


class OpenAi(Refilling):
    body = {"choices": [{"message": {"content": "hello"}}]}

    def cost(self, _):
        return 1

    def announce(self, level, full_in, _):
        return {"x-ratelimit-limit-requests": self.size, "x-ratelimit-remaining-requests": level,
                "x-ratelimit-reset-requests":
                    f"{full_in:.3f}s" if full_in >= 1 else f"{math.ceil(full_in * 1000)}ms"}

    def wait(self, seconds):
        return {"retry-after-ms": math.ceil(seconds * 1000)}


class Anthropic(Refilling):
    body = {"content": [{"type": "text", "text": "hello"}]}

    def cost(self, request):
        return 20 + len(request.body) // 4

    def announce(self, level, full_in, now):
        reset = datetime.datetime.fromtimestamp(math.ceil(now + full_in), datetime.timezone.utc)
        return {"anthropic-ratelimit-tokens-limit": self.size,
                "anthropic-ratelimit-tokens-remaining": level,
                "anthropic-ratelimit-tokens-reset": f"{reset:%Y-%m-%dT%H:%M:%SZ}"}

    def wait(self, seconds):
        return {"retry-after": math.ceil(seconds)}


class Mute(StandIn):
    """At most so many calls in any so many seconds, for each such pair. It announces nothing."""

    def __init__(self, *quotas):
        super().__init__()
        self.quotas = quotas

    def judge(self, _, now):
        is_full = any(len(self.accepted) >= size and now - self.accepted[-size] < seconds
                      for size, seconds in self.quotas)
        return 429 if is_full else 200, {}


def use_up(clients, calls, fetch):
    """The clients share the calls, each doing fetch(client, number). None of them may fail."""
    numbers = iter(range(calls))

    def work(client):
        return [fetch(client, number).status for number in numbers]

    jobs = [in_background(work, client) for client in clients]
    assert [status for job in jobs for status in job.result(3 * PATIENCE)] == [200] * calls

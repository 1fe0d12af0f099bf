import contextlib
import time

import pytest
from fleet_rig import Redis, wait_fleet

from harness import response


@pytest.fixture
def new_redis(new_home):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(Redis(new_home(), **options)))


@pytest.fixture
def redis(new_redis):
    return new_redis()


@pytest.fixture
def fleet(redis, headgate, ca):
    """
    fleet(3, max_requests=6) adds three daemons that share every loopback address under that rule,
    and returns them once all know of each other. The long lease keeps renewals out of the way.
    """
    members = []

    def join(count=1, lease=300, url=redis.url, **rule):
        members.extend(
            headgate(fleet={"url": url, "lease": lease}, upstream={"ca_file": ca.file},
                     hosts=[{"match": "127.0.0.1", "shared": True, **rule}]) for _ in range(count))
        for member in members:
            wait_fleet(member, state="connected", members=len(members))
        return members[-count:]

    return join


@pytest.fixture
def slow_origin(http_origin):
    def respond(_):
        time.sleep(0.05)
        return response()

    return http_origin(respond)

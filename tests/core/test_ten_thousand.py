"""Nearly ten thousand calls at once."""

import resource
import selectors

import pytest

from harness import PATIENCE, SANITIZER, request, response

CALLS = 2_000 if SANITIZER else 9_998
BATCH = 100
DESCRIPTORS = 2 * CALLS + 4

pytestmark = pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[1] < DESCRIPTORS,
                                reason=f"needs a hard limit of {DESCRIPTORS} descriptors")


def flood(proxy, origin):
    return [proxy.connect().send(
        request("GET", origin.url(f"/{number}"), {"Host": origin.authority}))
        for number in range(CALLS)]


def assert_each_gets_its_own_answer(clients):
    for number, client in enumerate(clients):
        with client:
            assert client.read_response().text == f"/{number}"


def test_all_are_answered_five_at_a_time(headgate, http_origin):
    proxy, origin = headgate(), http_origin(held=True)
    clients = flood(proxy, origin)
    proxy.wait_status(running=5, queued=CALLS - 5)
    origin.wait_held(5)
    origin.release_all()
    assert_each_gets_its_own_answer(clients)
    assert (len(origin.requests), origin.peak) == (CALLS, 5)


def test_as_many_unlimited_calls_on_top_run_or_are_refused(headgate, http_origin, raw_origin):
    proxy = headgate(wrapper=["prlimit", f"--nofile={DESCRIPTORS}"], workers=2,
                     listen=["127.0.0.1:0", {"address": "127.0.0.2:0", "unlimited": True}])
    limited, free = http_origin(held=True), raw_origin()
    waiting = flood(proxy, limited)
    proxy.wait_status(running=5, queued=CALLS - 5)

    # This process is short of descriptors too, so it lets go of refused calls as it goes.
    running, upstreams = [], []
    for first in range(0, CALLS, BATCH):
        batch = [proxy.connect(1).send(request("GET", free.url(), {"Host": free.authority}))
                 for _ in range(min(BATCH, CALLS - first))]
        with selectors.DefaultSelector() as events:
            events.register(free.listener, selectors.EVENT_READ)
            for client in batch:
                events.register(client.socket, selectors.EVENT_READ, client)
            running += batch
            while len(upstreams) < len(running):
                if refused := events.select(PATIENCE)[0][0].data:
                    events.unregister(refused.socket)
                    del running[running.index(refused, len(running) - len(batch))]
                    batch.remove(refused)
                    with refused:
                        refused.read_response().assert_error(503)
                else:
                    upstreams.append(free.accept())
    assert 0 < len(running) < CALLS
    proxy.wait_status(running=5 + len(running), queued=CALLS - 5)

    limited.release_all()
    assert_each_gets_its_own_answer(waiting)
    assert limited.peak == 5
    for upstream in upstreams:
        upstream.read_request()
        upstream.send(response())
    assert {client.read_response().status for client in running} == {200}

"""Workers start when needed and end when unused, and the limits are exact across them."""

import time

import pytest

from harness import Meter, request, wait_until

CLIENTS_PER_WORKER = 256


def call(proxy, origin):
    return proxy.connect().send(request("GET", origin.url(), {"Host": origin.authority}))


def test_the_first_worker_starts_with_the_first_client(headgate, http_origin):
    proxy = headgate(workers=4)
    assert proxy.worker_threads() == 0
    assert call(proxy, http_origin()).read_response().status == 200
    assert proxy.worker_threads() == 1


@pytest.mark.parametrize("workers", [1, 3])
def test_a_host_limit_is_exact_across_workers(headgate, http_origin, workers):
    proxy, origin = headgate(workers=workers), http_origin(held=True)
    clients = [call(proxy, origin) for _ in range(5)]
    origin.wait_held(5)
    clients += [call(proxy, origin) for _ in range(4 * CLIENTS_PER_WORKER)]
    proxy.wait_status(running=5, queued=len(clients) - 5, workers=workers)
    # Only waiting ones leave, since the origin would go on counting a call that was broken off.
    for client in clients[5::3]:
        client.close()
    del clients[5::3]
    proxy.wait_status(queued=len(clients) - 5)
    origin.release_all()
    assert {client.read_response().status for client in clients} == {200}
    assert origin.peak == 5


def test_the_global_limit_is_exact_across_workers(headgate, http_origin):
    proxy, meter = headgate(workers=3), Meter()
    origins = [http_origin(held=True, meter=meter) for _ in range(20)]
    clients = [call(proxy, origin) for origin in origins * 50]
    proxy.wait_status(running=64, queued=len(clients) - 64, workers=3)
    wait_until(lambda: meter.active == 64, "64 requests at the origins")
    for origin in origins:
        origin.release_all()
    assert {client.read_response().status for client in clients} == {200}
    assert meter.peak == 64


@pytest.mark.slow
def test_workers_end_after_a_minute_unused_and_start_again(headgate, http_origin):
    proxy, origin = headgate(workers=3), http_origin()
    descriptors = proxy.descriptors()
    clients = [call(proxy, origin) for _ in range(3 * CLIENTS_PER_WORKER)]
    assert {client.read_response().status for client in clients} == {200}
    assert proxy.worker_threads() == 3

    unused_since = time.monotonic()
    for client in clients:
        client.close()
    wait_until(lambda: proxy.worker_threads() < 3, "a worker to end", timeout=80)
    assert time.monotonic() - unused_since > 59
    wait_until(lambda: (proxy.worker_threads(), proxy.descriptors()) == (0, descriptors),
               "all workers to end and close their descriptors")
    assert call(proxy, origin).read_response().status == 200

"""What arrived in time is not taken for late because the daemon itself stood still."""

import time

import pytest
from harness import request, response

LIMIT = 1


def outlast_the_limit():
    time.sleep(LIMIT + 0.3)


def test_heads_that_arrived_meanwhile_are_served(route):
    proxy = route.start(timeouts={"request_head": LIMIT}, max_requests_per_host=64)
    origin = route.http_origin()
    clients = [route.connect(origin) for _ in range(8)]
    for client in clients:
        client.send(client.format()[:-2])
    proxy.status()
    with proxy.frozen():
        for client in clients:
            client.send("\r\n")
        outlast_the_limit()
    assert [client.read_response().status for client in clients] == [200] * len(clients)


def test_more_first_requests_than_one_poll_reports_are_served(headgate, http_origin):
    proxy, origin = headgate(timeouts={"request_head": LIMIT}), http_origin()
    clients = [proxy.connect() for _ in range(200)]
    proxy.status()
    with proxy.frozen():
        for client in clients:
            client.send(request("GET", origin.url(), {"Host": origin.authority}))
        outlast_the_limit()
    assert [client.read_response().status for client in clients] == [200] * len(clients)


@pytest.mark.routes("plain")
def test_an_answer_that_arrived_meanwhile_is_relayed_and_frees_its_slot(route):
    proxy = route.start(timeouts={"idle": LIMIT}, queue_timeout=LIMIT, max_requests_per_host=1)
    origin = route.raw_origin()
    first = route.connect(origin).request()
    upstream = origin.accept()
    upstream.read_request()
    second = route.connect(origin).request()
    proxy.wait_status(queued=1)
    with proxy.frozen():
        upstream.send(response(200))
        outlast_the_limit()
    assert first.read_response().status == 200
    upstream.read_request()
    upstream.send(response(200))
    assert second.read_response().status == 200


def test_a_head_that_did_not_arrive_is_still_late(headgate):
    proxy = headgate(timeouts={"request_head": LIMIT})
    client = proxy.connect().send("GET http://a.test/ HTTP/1.1\r\n")
    proxy.status()
    with proxy.frozen():
        outlast_the_limit()
    client.wait_closed()

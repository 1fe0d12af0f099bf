"""Which long answers keep their slots."""

import pytest

from harness import response, wait_until


def open_stream(route, origin, method, kind):
    client, upstream = route.connect(origin).request(method), origin.accept()
    upstream.read_request()
    upstream.send(response(200, {"Content-Type": kind, "Transfer-Encoding": "chunked"}, None))
    client.read_head()
    return upstream


@pytest.mark.routes("plain", "inspected")
def test_silent_streams_to_a_get_give_up_their_slots(route):
    proxy, origin = route.start(max_requests_per_host=3), route.raw_origin()
    open_stream(route, origin, "POST", "text/event-stream")
    events = open_stream(route, origin, "GET", "text/event-stream")
    paused = open_stream(route, origin, "GET", "application/json")
    route.connect(origin).request("POST", "/behind")
    assert origin.accept().read_request().target == "/behind"
    proxy.wait_status(running=4, unlimited=2)

    def stream_on():
        events.send("1\r\nx\r\n")
        paused.send("1\r\nx\r\n")
        return proxy.status().items() >= {"running": 4, "unlimited": 1}.items()

    wait_until(stream_on, "the answer that paused to take a slot again")
    events.send("0\r\n\r\n")
    proxy.wait_status(running=3)

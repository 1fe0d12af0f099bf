"""Bodies stream through at the pace of the slower side, which can hold up nobody else."""

import random
import time
import zlib
from concurrent.futures import wait

import pytest

from harness import SANITIZER, chunked, in_background, response, wait_until

MIB = 1 << 20
BLOCK = random.Random(0).randbytes(MIB - 8)
# A sanitizer keeps freed memory, so only the plain build is measured, at full size.
BLOCKS = 48 if SANITIZER else 512


class Flow:
    """A large body on its way from one wire to another."""

    def __init__(self, sender, in_chunks=False):
        self.sent = self.checksum = 0
        self.in_chunks = in_chunks
        self.sending = in_background(self._send, sender)

    def _send(self, sender):
        for number in range(BLOCKS):
            block = b"%08d" % number + BLOCK
            sender.send(chunked(block, end=False) if self.in_chunks else block)
            self.checksum = zlib.crc32(block, self.checksum)
            self.sent += 1
        sender.send(chunked() if self.in_chunks else b"")

    def wait_stalled(self):
        def stalled():
            before = self.sent
            time.sleep(0.2)
            return self.sent == before

        wait_until(stalled, "the sender to stall")
        assert not self.sending.done()

    def receive(self, receiver):
        checksum = size = 0
        while size < BLOCKS * MIB:
            data = receiver.read_chunk() if self.in_chunks else receiver.read_some()
            assert data
            checksum, size = zlib.crc32(data, checksum), size + len(data)
        assert not self.in_chunks or receiver.read(5) == chunked()
        self.sending.result()
        assert checksum == self.checksum


def framing(in_chunks):
    return {"Transfer-Encoding": "chunked"} if in_chunks else {"Content-Length": BLOCKS * MIB}


@pytest.mark.parametrize("in_chunks", [False, True], ids=["sized", "chunks"])
def test_512_mib_each_way_past_a_stalled_reader_takes_under_8_mib(route, link, in_chunks):
    proxy = route.start()
    bystander = route.connect(route.http_origin())
    link.relay(response())
    before = proxy.memory()

    def stream(sender, receiver):
        flow = Flow(sender, in_chunks)
        receiver.read_head()
        flow.wait_stalled()
        assert bystander.fetch().status == 200
        flow.receive(receiver)

    stream(link.client.request("PUT", "/", framing(in_chunks)), link.upstream)
    stream(link.upstream.send(response(200, framing(in_chunks), None)), link.client)
    assert SANITIZER or proxy.memory("VmHWM") - before < 8 * MIB


def test_a_waiting_upload_is_left_with_its_client(route, link):
    proxy = route.start(max_requests=1)
    link.forward()
    flow = Flow(route.connect(link.origin).request("PUT", "/", framing(False)))
    proxy.wait_status(queued=1)
    flow.wait_stalled()
    link.answer(response())
    link.upstream.read_head()
    flow.receive(link.upstream)


def test_a_client_that_stops_reading_loses_its_slot(route, link):
    proxy = route.start(timeouts={"idle": 1})
    link.forward()
    flow = Flow(link.upstream.send(response(200, framing(False), None)))
    proxy.wait_idle()
    assert isinstance(flow.sending.exception(), OSError)


def test_a_client_that_stops_writing_loses_its_slot(route, link):
    route.start(timeouts={"idle": 1})
    link.client.request("PUT", "/", framing(False)).send("part")
    link.upstream.read_head()
    assert link.upstream.wait_closed() == b"part"
    assert b"HTTP/1.1 2" not in link.client.wait_closed()


def test_an_origin_that_stops_reading_is_a_504(route, link):
    route.start(timeouts={"idle": 1})
    # More than the buffers hold, but so little that it is sent while the proxy still listens.
    sending = in_background(link.client.request("PUT", "/", framing(False)).send, bytes(40 * MIB))
    link.upstream.read_head()
    sending.result()
    link.client.read_response().assert_error(504)


@pytest.mark.parametrize("kind", ["sized", "chunks", "until closed"])
def test_a_slow_client_gets_all_of_a_body_whose_origin_has_closed(route, link, kind):
    body = BLOCK * 20
    data = {"sized": response(body=body), "until closed": response(body=None) + body,
            "chunks": response(200, framing(True), None) + chunked(*[BLOCK] * 20)}[kind]
    link.forward()
    sending = in_background(lambda: link.upstream.send(data).end())
    head = link.client.read_head()
    wait([sending], 0.3)  # time enough to read it all, for a proxy that would
    assert link.client.read_body(head).body == body


def test_an_abandoned_download_holds_up_no_later_request(route, link):
    bystander = route.connect(route.http_origin())
    link.forward()
    Flow(link.upstream.send(response(200, framing(False), None))).wait_stalled()
    link.client.close()
    route.proxy.wait_idle()
    assert [bystander.fetch("POST", body="content").text for _ in range(3)] == ["/"] * 3


def test_an_abandoned_upload_holds_up_no_later_request(route, link):
    bystander = route.connect(route.http_origin())
    link.client.request("PUT", "/", framing(False)).send("part")
    link.upstream.read_until(b"part")
    link.client.close()
    route.proxy.wait_idle()
    assert [bystander.fetch("POST", body="content").text for _ in range(3)] == ["/"] * 3

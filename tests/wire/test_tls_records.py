"""However a message is cut into TLS records and those into packets, none of it is left waiting."""

import random
import ssl

import pytest

from harness import chunked, in_background, response

pytestmark = pytest.mark.routes("https", "inspected")

RECORD = 16384
IN_CHUNKS = response(200, {"Transfer-Encoding": "chunked"}, None)


class Sealer:
    """An origin's end whose records are made first and sent afterwards."""

    def __init__(self, link):
        self.wire = link.origin.accept_without_tls()
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = link.origin.tls.wrap_bio(self._incoming, self._outgoing, server_side=True)
        while True:
            try:
                self._session.read()
                return
            except ssl.SSLWantReadError:
                self.wire.send(self._outgoing.read())
                self._incoming.write(self.wire.read_some())

    def seal(self, *pieces):
        for piece in pieces:
            self._session.write(piece)
        return self._outgoing.read()


def test_many_records_in_one_packet_all_come_through(link):
    link.client.request()
    origin = Sealer(link)
    message = IN_CHUNKS + chunked("one", "two", "three")
    origin.wire.send(origin.seal(*(bytes([byte]) for byte in message)))
    assert link.client.read_response().body == b"onetwothree"


def test_a_record_that_has_come_in_part_is_awaited_without_spinning(link, route):
    link.client.request()
    origin = Sealer(link)
    sealed = origin.seal(IN_CHUNKS, chunked("whole", end=False), chunked("partial"))
    origin.wire.send(sealed[:-5])
    link.client.read_until(b"whole\r\n")
    before = route.proxy.cpu_seconds()
    assert link.client.is_silent(0.5) and route.proxy.cpu_seconds() - before < 0.2
    origin.wire.send(sealed[-5:])
    assert link.client.read_chunk() == b"partial"


def test_small_records_outlast_the_pauses_for_a_slow_client(link):
    link.client.request()
    origin = Sealer(link)
    pieces = [bytes([number % 256]) * 1000 for number in range(12_000)]
    body = b"".join(pieces)
    head = response(200, {"Content-Length": len(body)}, None)
    in_background(origin.wire.send, origin.seal(head, *pieces))
    assert link.client.read_response().body == body


SIZES = [1, *(count * RECORD + off for count in (1, 2, 4, 5) for off in (-1, 0, 1))]


def test_a_whole_body_is_passed_on_whatever_its_size(link):
    for size in SIZES:
        body = random.Random(size).randbytes(size)
        assert link.relay(response(body=body)).body == body


def test_the_start_of_a_sized_body_does_not_wait_for_the_rest(link):
    link.forward()
    link.upstream.send(response(200, {"Content-Length": sum(SIZES) + 1}, None))
    link.client.read_head()
    for size in SIZES:
        sending = in_background(link.upstream.send, bytes(size))
        assert link.client.read(size) == bytes(size)
        sending.result()


def test_a_chunk_does_not_wait_for_the_next(link):
    link.forward()
    link.upstream.send(IN_CHUNKS)
    link.client.read_head()
    for size in SIZES:
        sending = in_background(link.upstream.send, chunked(bytes(size), end=False))
        while size:
            size -= len(link.client.read_chunk())
        sending.result()

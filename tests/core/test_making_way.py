"""With the usual limit of descriptors, one program's idle connections lock nobody out."""

import contextlib
import ssl

import pytest

from harness import request, wait_until
from harness.http2 import Http2Client

USUAL_LIMIT = ["prlimit", "--nofile=1024"]


def get(origin):
    return request("GET", origin.url(), {"Host": origin.authority})


def has_closed(wire):
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while not wire.is_silent(1e-6):
            if not wire.read_some():
                break
        else:
            return False
    return True


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("kind", [
    "silent", "half a head", "kept alive", "tunnel", "undecided", "HTTP/1.1", "HTTP/2"])
def test_the_longest_idle_make_way(headgate, http_origin, raw_origin, ca, kind, workers):
    origin, far_end = http_origin(), raw_origin()
    secure = http_origin(tls=ca.server_context())
    proxy = headgate(wrapper=USUAL_LIMIT, workers=workers, upstream={"ca_file": ca.file},
                     hosts=[{"match": secure.authority, "inspect": True},
                            {"match": far_end.authority, "max_requests": 1000}])
    trust = ssl.create_default_context(cadata=proxy.command("ca").stdout)
    trust.set_alpn_protocols(["h2" if kind == "HTTP/2" else "http/1.1"])

    def open_idle():
        if kind in ("silent", "half a head"):
            return proxy.connect().send("" if kind == "silent" else "GET / HT")
        if kind == "kept alive":
            wire = proxy.connect()
            assert wire.send(get(origin)).read_response().status == 200
            return wire
        if kind == "tunnel":
            wire = proxy.tunnel(far_end.authority)
            far_end.accept()
            return wire
        wire = proxy.tunnel(secure.authority)
        if kind == "HTTP/2":
            assert Http2Client(wire.start_tls(trust, secure.name), "a").fetch().status == 200
        elif kind == "HTTP/1.1":
            wire.start_tls(trust, secure.name).send(request("GET", "/", {"Host": "a"}))
            assert wire.read_response().status == 200
        return wire

    idle = [open_idle() for _ in range(350 if kind in ("tunnel", "undecided", "HTTP/1.1") else 600)]
    assert proxy.connect().send(get(origin)).read_response().status == 200
    proxy.tunnel(origin.authority).close()
    assert proxy.command("status").returncode == 0
    wait_until(lambda: all(map(has_closed, idle[:20])),
               lambda: f"the oldest to be closed, as {sum(map(has_closed, idle))} in all are")
    assert not has_closed(idle[-1])
    assert "closing idle connections" in proxy.log


def test_calls_that_wait_are_never_closed_and_the_pages_still_answer(headgate, http_origin):
    proxy, origin = headgate(wrapper=USUAL_LIMIT, workers=1), http_origin(held=True)
    clients = []
    while proxy.status()["queued"] + 5 >= len(clients):
        clients.append(proxy.connect().send(get(origin)))
        wait_until(lambda: proxy.status()["queued"] + 5 >= len(clients) or
                   not clients[-1].is_silent(1e-6), "the call to wait or be refused")
    clients.pop().read_response().assert_error(503, cause="descriptors")
    assert len(clients) > 400 and proxy.command("status").returncode == 0
    origin.release_all()
    assert {client.read_response().status for client in clients} == {200}

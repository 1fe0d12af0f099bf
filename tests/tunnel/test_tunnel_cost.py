"""What tunnels hold, and what happens when there is no more of it."""

import os
import random
import re
from pathlib import Path

import pytest

from harness import SANITIZER, in_background, request, wait_until

DATA = random.Random(0).randbytes(8_000_000)


def echo(wire):
    wire.socket.settimeout(None)
    while data := wire.read_some():
        wire.send(data)


def pipes(proxy):
    links = []
    for descriptor in Path(f"/proc/{proxy.pid}/fd").iterdir():
        try:
            links.append(os.readlink(descriptor))
        except FileNotFoundError:
            pass
    return sum(link.startswith("pipe:") for link in links)


def test_an_idle_tunnel_holds_two_descriptors_and_little_memory(headgate, raw_origin):
    proxy, origin = headgate(workers=1, max_requests_per_host=64), raw_origin(echo)

    def open_used_tunnels(count):
        for _ in range(count):
            assert proxy.tunnel(origin.authority).send(DATA[:20_000]).read(20_000)
        proxy.wait_idle()
        wait_until(lambda: pipes(proxy) == at_rest, "the pipes to be closed")
        return proxy.descriptors(), proxy.memory()

    at_rest = pipes(proxy)
    descriptors, memory = open_used_tunnels(100)
    _, more_memory = open_used_tunnels(500)
    wait_until(lambda: 0 <= descriptors + 1000 - proxy.descriptors() <= 1, "two for each tunnel")
    assert SANITIZER or (more_memory - memory) / 500 < 2048


def test_both_sockets_are_kept_alive(headgate, raw_origin):
    proxy, origin = headgate(), raw_origin()
    ends = proxy.tunnel(origin.authority), origin.accept()
    for end in ends:
        ports = end.socket.getpeername()[1], end.socket.getsockname()[1]
        keep_alive_timer = r":{:04X} \w+:{:04X} 01 \S+ 02:".format(*ports)
        wait_until(lambda: re.search(keep_alive_timer, Path("/proc/net/tcp").read_text()),
                   "a keep-alive timer")


@pytest.mark.parametrize("direction", ["up", "down"])
def test_bulk_tls_moves_through_a_pipe(headgate, raw_origin, ca, direction):
    proxy, origin = headgate(), raw_origin(tls=ca.server_context())
    at_rest = pipes(proxy)
    accepting = in_background(origin.accept)
    client = proxy.tunnel(origin.authority).start_tls(ca.client_context(), "localhost")
    server = accepting.result()
    client.send(DATA[:200])
    server.read(200)
    sender, receiver = (client, server) if direction == "up" else (server, client)
    sending = in_background(sender.send, DATA * 4)
    wait_until(lambda: pipes(proxy) == at_rest + 2, "a pipe")
    assert receiver.read(4 * len(DATA)) == DATA * 4
    sending.result()
    wait_until(lambda: pipes(proxy) == at_rest, "the pipe to be closed")


def test_busy_tunnels_past_the_budget_are_refused_and_the_others_work(headgate, raw_origin):
    proxy = headgate(wrapper=["prlimit", "--nofile=300"], hosts=[{"match": "*", "unlimited": True}])
    origin, tunnels = raw_origin(), []
    for _ in range(150):
        client = proxy.connect().send(request("CONNECT", origin.authority, {"Host": "a"}))
        if (answer := client.read_response("CONNECT")).status != 200:
            break
        tunnels.append((client.send(request("GET", "/")), origin.accept()))
        tunnels[-1][1].read_head()
    assert answer.status == 503 and answer.get("Retry-After") and "descriptor" in answer.text
    assert len(tunnels) > 10
    client, server = tunnels[0]
    sending = in_background(server.send, DATA)
    assert client.read(len(DATA)) == DATA
    sending.result()
    for client, _ in tunnels:
        client.reset()
    proxy.wait_status(tunnels=0)
    assert proxy.tunnel(origin.authority)


def test_more_stalled_downloads_than_pipes_all_arrive(headgate, raw_origin):
    proxy = headgate()
    origin = raw_origin(lambda wire: wire.send(DATA))
    at_rest = pipes(proxy)
    clients = [proxy.tunnel(origin.authority) for _ in range(56)]
    wait_until(lambda: pipes(proxy) == at_rest + 64, lambda: f"32 pipes in {pipes(proxy)} ends")
    assert all(client.read_to_end() == DATA for client in reversed(clients))

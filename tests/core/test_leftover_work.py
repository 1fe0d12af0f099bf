"""Work that outlives its call is bounded, and locks nobody out."""

import select
import socket
import subprocess

import pytest

from harness import SANITIZER, request, response, wait_until

USUAL_LIMIT = ["prlimit", "--nofile=1024:1024"]
BOTH_WAYS = pytest.mark.parametrize("method", ["GET", "CONNECT"])


def call(proxy, method, authority):
    target = authority if method == "CONNECT" else f"http://{authority}/"
    return proxy.connect().send(request(method, target, {"Host": authority}))


@BOTH_WAYS
def test_stalled_look_ups_take_few_threads_and_delay_no_other(headgate, http_origin, network,
                                                              method):
    proxy = headgate(wrapper=USUAL_LIMIT, workers=1)
    origin = http_origin(name="sound.test")
    network.set_name("missing.test")
    for batch in range(15):
        names = [f"stalled{batch}-{number}.test" for number in range(40)]
        for name in names:
            network.stall(name)
        wires = [call(proxy, method, f"{name}:80") for name in names]
        wait_until(lambda: set(names) <= set(network.queries), "the look-ups")
        for wire in wires:
            wire.reset()
        proxy.wait_status(clients=1, tunnels=0, running=0)

    assert proxy.threads() < 64 + 8 and proxy.descriptors() < 64 + 40
    assert call(proxy, method, origin.authority).read_response(method).status == 200
    call(proxy, method, "missing.test:80").read_response(method).assert_error(502, "dns_error")


@BOTH_WAYS
def test_tunnels_that_await_their_look_ups_lock_nobody_out(headgate, http_origin, network, method):
    proxy, origin = headgate(wrapper=USUAL_LIMIT, workers=1), http_origin(name="sound.test")
    for number in range(500):
        network.stall(name := f"stalled{number}.test")
        wire = call(proxy, "CONNECT", f"{name}:80")
        wait_until(lambda: name in network.queries or select.select([wire.socket], [], [], 0)[0],
                   "a look-up or a refusal")
    wait_until(lambda: call(proxy, method, origin.authority).read_response(method).status == 200,
               "room", timeout=3)


def test_a_name_server_that_answers_late_is_heard_while_the_threads_are_busy(headgate, http_origin,
                                                                             network):
    proxy, origin = headgate(max_requests=300), http_origin()
    names = [f"late{number}.test" for number in range(200)]
    wires = []
    for name in names:
        network.stall(name)
        wires.append(call(proxy, "GET", f"{name}:{origin.port}"))
        wait_until(lambda: network.queries.count(name) >= 2, "the look-up")
    for name, wire in reversed(list(zip(names, wires))):
        network.resume(name)
        assert wire.read_response().status == 200


@BOTH_WAYS
def test_calls_to_one_name_share_a_look_up(headgate, http_origin, network, method):
    proxy, origin = headgate(), http_origin(name="slow.test")
    network.stall("slow.test")
    wires = [call(proxy, method, origin.authority) for _ in range(5)]
    proxy.wait_status(**{"running" if method == "GET" else "tunnels": 5})
    wait_until(lambda: len(network.queries) >= 2, "the look-up")
    network.resume("slow.test")
    assert [wire.read_response(method).status for wire in wires] == [200] * 5
    assert len(network.queries) == 2  # for IPv4 and IPv6


def test_a_client_that_logs_in_everywhere_keeps_few_connections(headgate, http_origin, network):
    proxy, origin = headgate(workers=1), http_origin()
    client = proxy.connect()

    def log_in(number):
        authority = f"host{number}.test:{origin.port}"
        fields = {"Host": authority, "Authorization": "NTLM dXNlcg=="}
        assert client.send(request("GET", f"http://{authority}/", fields)).read_response().body

    log_in(0)
    at_first = proxy.descriptors()
    for number in range(1, 100):
        log_in(number)
    wait_until(lambda: proxy.descriptors() < at_first + 32, "the pool to be within its size")


def bytes_on_the_way_to(port):
    listing = subprocess.check_output(
        ["ss", "-Htn", "state", "established", f"sport = {port} or dport = {port}"], text=True)
    return sum(int(size) for line in listing.splitlines() for size in line.split()[:2])


def test_few_uploads_outlast_their_answers(headgate, raw_origin):
    proxy, origin = headgate(workers=1), raw_origin()
    # Small segments keep the sockets' buffers small, so that part of each body stays in the proxy.
    origin.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
    origin.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    body, servers = bytes(120_000), []
    for _ in range(40):
        with proxy.connect() as client:
            client.send(request("PUT", origin.url(), {"Host": origin.authority}, body))
            servers.append(origin.accept())
            head = servers[-1].read_head()
            wait_until(lambda: not bytes_on_the_way_to(proxy.port), "the proxy to take the body")
            servers[-1].send(response(202))
            assert client.read_response().status == 202
    assert [server.read_body(head).body == body for server in servers[-30:]] == [True] * 30
    with pytest.raises(ConnectionError):
        servers[0].read_body(head)


MIB = 1 << 20
MEASURES_MEMORY = pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer keeps freed memory")


@MEASURES_MEMORY
def test_connections_keep_no_roots_from_before_a_reload(headgate, http_origin, ca):
    proxy, context = headgate(workers=1, upstream={"ca_file": ca.file}), ca.server_context()
    sizes = []
    for _ in range(20):
        origin = http_origin(tls=context)
        wire = proxy.connect().send(request("GET", origin.url(), {"Host": origin.authority}))
        assert wire.read_response().status == 200
        assert proxy.command("reload").returncode == 0
        sizes.append(proxy.memory())
    assert sizes[-1] - sizes[2] < 6 * MIB


@MEASURES_MEMORY
def test_the_memory_of_former_settings_is_given_back(headgate):
    proxy = headgate()
    proxy.status()
    before = proxy.memory()
    proxy.configure(hosts=[{"match": f"h{number}.test", "rate": "1/s"} for number in range(10_000)])
    for _ in range(3):
        assert proxy.command("reload").returncode == 0
    assert proxy.memory("VmHWM") - before > 15 * MIB
    proxy.configure()
    assert proxy.command("reload").returncode == 0
    wait_until(lambda: proxy.memory() - before < 5 * MIB, lambda: proxy.memory() - before)

"""A tunnel's turns, or its whole life, are calls like any other."""

import signal

import pytest

from harness import Meter, request, wait_until

FOR_LIFE = [{"match": "*", "count": "connections"}]


def get(origin, path="/"):
    return request("GET", path, {"Host": origin.authority, "User-Agent": "more than upkeep"})


def connect(proxy, origin):
    return proxy.connect().send(request("CONNECT", origin.authority, {"Host": origin.authority}))


def assert_reset(wire):
    with pytest.raises(ConnectionResetError):
        wire.read_some()


@pytest.fixture
def one_slot_taken(headgate, http_origin):
    """Returns a proxy, an origin that holds its requests, and the tunnel that has the slot."""
    def start(**settings):
        proxy, origin = headgate(max_requests_per_host=1, **settings), http_origin(held=True)
        first = proxy.tunnel(origin.authority).send(get(origin, "/first"))
        origin.wait_held(1)
        return proxy, origin, first

    return start


def queue_turn(proxy, origin, path="/second"):
    queued = proxy.status()["queued"]
    client = proxy.tunnel(origin.authority).send(get(origin, path))
    proxy.wait_status(queued=queued + 1)
    return client


def test_an_idle_tunnel_gives_up_its_slot_and_stays_open(one_slot_taken):
    proxy, origin, first = one_slot_taken()
    waiting = [queue_turn(proxy, origin, f"/{number}") for number in range(3)]
    origin.release_all()
    for client in (first, *waiting):
        assert client.read_response().status == 200
    proxy.wait_idle()
    assert first.send(get(origin, "/again")).read_response().body == b"/again"
    assert origin.targets == ["/first", "/0", "/1", "/2", "/again"] and origin.peak == 1


def test_plain_requests_and_tunnels_share_a_hosts_limit(network, headgate, http_origin, ca):
    proxy, meter = headgate(), Meter()
    plain = http_origin(held=True, meter=meter, name="a.test")
    secure = http_origin(held=True, meter=meter, name="a.test", tls=ca.ticketless_context("a.test"))
    clients = []
    for count in range(2, 14, 2):
        clients.append(proxy.connect().send(request("GET", plain.url(), {"Host": "a.test"})))
        tunnel = proxy.tunnel(secure.authority).start_tls(ca.client_context(), "a.test")
        clients.append(tunnel.send(get(secure)))
        proxy.wait_status("a.test", running=min(count, 5), queued=max(count - 5, 0))
    wait_until(lambda: meter.active == 5, "five requests at the origins")
    assert plain.held and secure.held
    plain.release_all()
    secure.release_all()
    assert all(client.read_response().status == 200 for client in clients)
    assert meter.peak == 5


def test_tunnels_to_many_hosts_share_the_global_limit(network, headgate, http_origin, ca):
    names = [f"host{number}.test" for number in range(20)]
    proxy, origin = headgate(), http_origin(held=True, tls=ca.ticketless_context(*names))
    context = ca.client_context()
    clients = [proxy.tunnel(f"{name}:{origin.port}").start_tls(context, name).send(get(origin))
               for name in names * 4]
    proxy.wait_status(running=64, queued=16)
    origin.wait_held(64)
    origin.release_all()
    assert all(client.read_response().status == 200 for client in clients)
    assert origin.peak == 64


def test_the_origins_bytes_pass_while_a_turn_waits(headgate, raw_origin):
    proxy, origin = headgate(max_requests_per_host=1), raw_origin()
    proxy.tunnel(origin.authority).send("first")
    assert origin.accept().read(5) == b"first"
    client, server = proxy.tunnel(origin.authority).send("second"), origin.accept()
    proxy.wait_status(queued=1)
    server.send("news")
    assert client.read(4) == b"news" and server.is_silent()


def test_an_origin_that_speaks_again_counts_at_once(headgate, raw_origin):
    proxy, origin = headgate(max_requests_per_host=1), raw_origin()
    client, server = proxy.tunnel(origin.authority).send(get(origin)), origin.accept()
    server.read_head()
    server.send("head")
    proxy.tunnel(origin.authority).send(get(origin))
    origin.accept().read_head()
    server.send("body")
    assert client.read(8) == b"headbody"
    proxy.wait_status(origin.authority, peak=2)
    client.reset()
    proxy.wait_status(origin.authority, running=1, finished=1)


@pytest.mark.parametrize("leave", ["close", "half_close"])
def test_outside_tls_bytes_sent_before_a_close_are_delivered(one_slot_taken, leave):
    proxy, origin, _ = one_slot_taken()
    getattr(queue_turn(proxy, origin), leave)()
    assert proxy.status()["queued"] == 1
    origin.release(2)
    assert origin.targets == ["/first", "/second"]


@pytest.mark.parametrize("before", ["nothing", "a half-close", "more than is read"])
def test_a_reset_cancels_a_waiting_turn(one_slot_taken, before):
    proxy, origin, first = one_slot_taken()
    client = queue_turn(proxy, origin)
    if before == "a half-close":
        client.half_close()
    elif before == "more than is read":
        client.send(bytes(60_000))
    spent = proxy.cpu_seconds()
    assert client.is_silent(0.3) and proxy.cpu_seconds() - spent < 0.1
    client.reset()
    proxy.wait_status(queued=0, tunnels=1)
    proxy.wait_log(rf"{origin.authority}: .* gave up after waiting")
    origin.release_all()
    first.read_response()
    proxy.wait_idle()
    assert origin.targets == ["/first"]


@pytest.mark.parametrize("key, limit", [("max_requests_per_host", "host limit"),
                                        ("max_requests", "global limit")])
def test_an_origin_that_closes_on_a_waiting_turn_frees_it(headgate, raw_origin, key, limit):
    proxy, origin = headgate(**{key: 1}), raw_origin()
    proxy.tunnel(origin.authority).send("first")
    assert origin.accept().read(5) == b"first"
    client = proxy.tunnel(origin.authority).send("second")
    proxy.wait_status(queued=1)
    origin.accept().close()
    assert client.wait_closed() == b""
    proxy.wait_status(queued=0)
    proxy.wait_log(f"the origin closed a tunnel whose request had waited .*held by: {limit}")


@pytest.mark.parametrize("setting, value", [("queue_timeout", 0.2), ("max_queued", 1)])
def test_a_turn_that_cannot_wait_is_reset_and_logged(one_slot_taken, setting, value):
    proxy, origin, _ = one_slot_taken(**{setting: value})
    if setting == "max_queued":
        queue_turn(proxy, origin)
    assert_reset(proxy.tunnel(origin.authority).send(get(origin)))
    proxy.wait_log(f"{origin.authority}.*{setting}")


def test_cancel_resets_running_and_waiting_turns_but_no_idle_tunnel(headgate, http_origin):
    proxy, origin = headgate(max_requests_per_host=1), http_origin()
    idle = proxy.tunnel(origin.authority).send(get(origin))
    idle.read_response()
    origin.hold()
    running = proxy.tunnel(origin.authority).send(get(origin))
    origin.wait_held(1)
    waiting = queue_turn(proxy, origin)
    assert proxy.command("cancel", "--all").returncode == 0
    assert_reset(running)
    assert_reset(waiting)
    proxy.wait_status(origin.authority, finished=3, errors=2)
    origin.release_all()
    assert idle.send(get(origin)).read_response().status == 200


def test_dialling_runs_ahead_by_a_bounded_number(one_slot_taken):
    proxy, origin, _ = one_slot_taken()
    head = request("CONNECT", origin.authority, {"Host": origin.authority})
    clients = [proxy.connect().send(head + get(origin)) for _ in range(100)]
    proxy.wait_status(queued=100, tunnels=101)
    wait_until(lambda: origin.connections == 65, "64 connections beside the first")
    for client in clients:
        client.reset()
    proxy.wait_status(queued=0)


def test_a_tunnel_that_waited_to_be_dialled_keeps_its_place(one_slot_taken):
    proxy, origin, _ = one_slot_taken()
    for _ in range(64):
        queue_turn(proxy, origin)
    connect(proxy, origin).send(get(origin, "/earlier"))
    proxy.wait_status(queued=65)
    later = proxy.connect().send(request("GET", origin.url("/later"), {"Host": origin.authority}))
    proxy.wait_status(queued=66)
    origin.release(3)
    origin.wait_held(1)
    origin.release_all()
    later.read_response()
    assert origin.targets[-2:] == ["/earlier", "/later"]


def test_silent_tunnels_do_not_keep_others_from_being_dialled(headgate, http_origin):
    proxy, origin = headgate(), http_origin()
    clients = [connect(proxy, origin) for _ in range(200)]
    assert all(client.read_head().status == 200 for client in clients)


def test_counted_connections_hold_their_slot_until_they_close(one_slot_taken):
    proxy, origin, first = one_slot_taken(hosts=FOR_LIFE)
    origin.release_all()
    first.read_response()
    leaving, second = connect(proxy, origin), connect(proxy, origin)
    proxy.wait_status(running=1, queued=2)
    leaving.close()
    proxy.wait_status(running=1, queued=1)
    assert second.is_silent(0.7) and origin.connections == 1
    first.close()
    assert second.read_head().status == 200
    assert second.send(get(origin)).read_response().status == 200
    assert origin.connections == 2


def test_a_connect_that_cannot_wait_gets_a_503(one_slot_taken):
    proxy, origin, _ = one_slot_taken(hosts=FOR_LIFE, queue_timeout=0.1)
    answer = connect(proxy, origin).read_response("CONNECT")
    assert answer.status == 503 and answer.get("Retry-After") and "queue_timeout" in answer.text


@pytest.mark.parametrize("hosts, exact", [([], False), (FOR_LIFE, True)])
def test_status_says_whether_a_count_is_estimated(one_slot_taken, hosts, exact):
    proxy, origin, _ = one_slot_taken(hosts=hosts)
    assert proxy.host_status(origin.authority)["exact"] is exact


def test_a_drain_finishes_turns_and_closes_each_tunnel_when_idle(one_slot_taken, http_origin):
    proxy, origin, first = one_slot_taken(timeouts={"drain": 100})
    idle = proxy.tunnel(http_origin().authority)
    second = queue_turn(proxy, origin)
    proxy.process.send_signal(signal.SIGTERM)
    assert idle.read_to_end() == b""
    origin.release_all()
    for client in (first, second):
        assert client.read_response().status == 200
        assert client.read_to_end() == b""
    proxy.wait_exit()


def test_a_drain_does_not_wait_for_an_idle_counted_connection(one_slot_taken):
    proxy, origin, first = one_slot_taken(hosts=FOR_LIFE, timeouts={"drain": 100})
    proxy.process.send_signal(signal.SIGTERM)
    assert first.is_silent(0.7)
    origin.release_all()
    assert first.read_response().status == 200
    proxy.wait_exit()


def test_the_end_of_a_drain_resets_what_is_left(one_slot_taken):
    proxy, origin, first = one_slot_taken(timeouts={"drain": 0.2})
    second = queue_turn(proxy, origin)
    proxy.stop()
    assert_reset(first)
    assert_reset(second)

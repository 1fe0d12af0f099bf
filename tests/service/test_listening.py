"""Addresses, descriptors and the daemon's own log."""

import fcntl
import os
import resource
import signal
import time

from harness import Proxy, Wire, free_port, request
from harness.network import run
from stand_ins import call, fetch


def test_both_families_report_their_real_ports(network, headgate, http_origin):
    origin = http_origin()
    proxy = headgate(listen=["127.0.0.1:0", "[::1]:0"])
    assert [host for host, _ in proxy.addresses] == ["127.0.0.1", "::1"]
    assert [fetch(address, origin.url()).status for address in proxy.addresses] == [200, 200]


def test_only_the_default_tolerates_a_machine_without_ipv6(network, headgate, new_home):
    run("ip", "address", "del", "::1/128", "dev", "lo")
    try:
        proxy = headgate(listen=False)
        proxy.stop()
        assert proxy.addresses == [("127.0.0.1", 6405)]
        named = Proxy(new_home(), listen="[::1]:6405")
        named.wait_exit(1)
        assert "cannot listen on [::1]:6405" in named.log
    finally:
        run("ip", "address", "add", "::1/128", "dev", "lo", "nodad")


def test_an_address_can_be_listened_on_before_it_exists(network, headgate):
    addresses = ["127.0.0.1:0", "192.0.2.7:6405", "[2001:db8::7]:6405"]
    proxy = headgate(listen=addresses, access={"clients": ["192.0.2.0/24", "2001:db8::/32"]})
    assert proxy.log.count("once this machine has that address") == 2
    for address, authority in zip(proxy.addresses[1:], addresses[1:]):
        network.add_address(address[0])
        with Wire.to(address) as wire:
            assert wire.send(request("GET", "/status", {"Host": authority})).read_response() \
                .status == 200


def test_a_port_can_be_bound_again_at_once_but_not_twice(headgate, new_home, http_origin):
    address = f"127.0.0.1:{free_port()}"
    first = headgate(listen=address)
    assert call(first, http_origin().url()).read_response().status == 200
    Proxy(new_home(), listen=address).wait_exit(1)
    first.stop()
    assert headgate(listen=address).status()["running"] == 0


def test_the_descriptor_limit_is_raised_and_the_queue_fitted_to_it(headgate):
    proxy = headgate(wrapper=["prlimit", "--nofile=100:1000"])
    assert resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE) == (1000, 1000)
    assert 100 < int(proxy.wait_log(r"max_queued lowered from 20000 to (\d+)")[1]) < 1000
    assert "max_queued" not in headgate(max_queued=10).log


def test_without_descriptors_it_pauses_and_then_accepts_again(headgate, http_origin):
    origin = http_origin()
    proxy = headgate()
    assert call(proxy, origin.url()).read_response().status == 200
    limits = resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    client = call(proxy, origin.url())
    proxy.wait_log("new clients must wait: Too many open files")

    before = proxy.cpu_seconds()
    time.sleep(0.5)
    assert proxy.cpu_seconds() - before < 0.1, "it spins"
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, limits)
    assert client.read_response().status == 200


def test_a_log_reader_that_stalls_or_leaves_stops_nothing(new_home, manager, http_origin):
    origin, address = http_origin(), ("127.0.0.1", free_port())
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    proxy = Proxy(new_home(), listen="%s:%d" % address, env=manager.env, popen={"stderr": writer})
    os.close(writer)
    try:
        for ready, then in enumerate([lambda: None, lambda: os.close(reader), lambda: None], 1):
            manager.wait("READY=1", ready)
            assert fetch(address, origin.url()).status == 200
            then()
            proxy.process.send_signal(signal.SIGHUP)
    finally:
        proxy.stop()


def test_closed_standard_streams_never_become_sockets(new_home, manager):
    proxy = Proxy(new_home(), env=manager.env, wrapper=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    try:
        manager.wait("READY=1")
        assert {os.readlink(f"/proc/{proxy.pid}/fd/{fd}") for fd in range(3)} == {"/dev/null"}
    finally:
        proxy.stop()


def test_the_log_escapes_what_it_quotes(headgate, tmp_path):
    path = tmp_path / os.fsdecode(b"\x1b[2J\n\xff.conf")
    path.touch()
    assert r"/\x1b[2J\x0a\xff.conf" in headgate(args=["-c", path]).log

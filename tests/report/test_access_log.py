"""The access log."""

import datetime
import json
import os
import signal
import subprocess

import pytest
from harness import free_port, request, response, wait_until
from observing import Load, get, line_up, logged, metrics, statuses, succeeds


@pytest.fixture
def log(new_home):
    return new_home() / "access.log"


def test_a_line_tells_the_whole_call(route, log):
    proxy = route.start(access_log=log, max_requests_per_host=1)
    origin = route.http_origin(lambda _: response(201, body=b"d" * 700), held=True)
    began = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    route.connect(origin).request("GET", "/first")
    origin.wait_held(1)
    client = route.connect(origin).request("PUT", "/a/b?c=d", body=b"u" * 30)
    wait_until(lambda: proxy.host_status(origin.authority)["oldest_wait"] >= 0.05, "a wait")
    origin.release_all()

    first, second = sorted(logged(log, 2), key=lambda entry: entry["method"])
    assert first["upstream_time"] >= 0.05 and first["wait"] == 0
    assert second.pop("wait") >= 0.05 and second.pop("upstream_time") > 0
    ended = datetime.datetime.fromisoformat(second.pop("time"))
    assert began <= ended <= datetime.datetime.now(datetime.UTC)
    assert second == {
        "client": "%s:%d" % client.socket.getsockname(), "method": "PUT", "host": origin.authority,
        "path": "/a/b", "status": 201, "bytes_up": 30, "bytes_down": 700, "outcome": "ok"}
    assert log.stat().st_mode & 0o007 == 0


def test_every_ending_has_its_line(headgate, http_origin, log):
    proxy = headgate(access_log=log, max_requests_per_host=1, max_queued=1)
    origin = http_origin(held=True)
    line_up(proxy, origin, 1)
    [leaver] = line_up(proxy, origin, 1)
    assert statuses([get(proxy, origin)]) == [503]
    leaver.reset()
    proxy.wait_status(queued=0)
    dead = f"127.0.0.1:{free_port()}"
    proxy.connect().send(request("GET", f"http://{dead}/", {"Host": dead})).read_response()
    succeeds(proxy, "cancel", "--all")
    assert sorted((entry["outcome"], entry["status"]) for entry in logged(log, 4)) == [
        ("cancelled", 503), ("client_left", 0), ("connect_failed", 502), ("queue_full", 503)]


def test_a_tunnel_has_no_path(headgate, http_origin, log):
    proxy = headgate(access_log=log)
    origin = http_origin()
    with proxy.tunnel(origin.authority) as tunnel:
        tunnel.send(request("GET", "/inside", {"Host": origin.authority})).read_response()
    [entry] = logged(log, 1)
    assert (entry["method"], entry["host"], entry["path"]) == ("CONNECT", origin.authority, None)
    assert entry["bytes_up"] > 0 and entry["bytes_down"] > 0


def test_rotation_under_load_loses_no_line(headgate, http_origin, closing, log):
    proxy = headgate(access_log=log, workers=2)
    origin = http_origin()
    load = closing(Load(proxy, origin, 8))
    for number in range(4):
        wait_until(lambda: log.exists() and log.stat().st_size, "lines in the new file")
        log.rename(log.with_suffix(f".{number}"))
        if number % 2:
            succeeds(proxy, "reload")
        else:
            proxy.process.send_signal(signal.SIGHUP)
    answered = len(load.finish())
    proxy.stop()
    lines = [line for file in log.parent.iterdir() for line in file.read_text().splitlines()]
    assert [json.loads(line)["status"] for line in lines] == [200] * answered


def test_a_log_that_cannot_be_opened_is_an_error(headgate, http_origin, cli, log):
    proxy = headgate(access_log=log)
    proxy.configure(access_log=log / "below", max_requests=1)
    for result in (proxy.command("reload"),
                   cli("serve", "-c", proxy.config_path, "--listen", "127.0.0.1:0")):
        assert result.returncode == 1 and f"{log}/below: Not a directory" in result.stderr
    assert statuses([get(proxy, http_origin())]) == [200]
    logged(log, 1)
    assert proxy.status()["max_requests"] == 64


def test_a_full_disk_drops_lines_and_counts_them(headgate, http_origin):
    proxy = headgate(access_log="/dev/full")
    origin = http_origin()
    assert statuses([get(proxy, origin) for _ in range(20)]) == [200] * 20
    proxy.wait_status(access_log_dropped=20)
    assert metrics(proxy)["access_log_dropped_total"] == 20
    assert "dropped from the access log: 20" in succeeds(proxy, "status")


@pytest.mark.parametrize("kind", ["standard output", "named pipe"])
def test_a_stalled_reader_stalls_nothing(headgate, http_origin, closing, log, kind):
    if kind == "named pipe":
        os.mkfifo(log)
        reader = closing(open(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb"))
        os.set_blocking(reader.fileno(), True)
        proxy = headgate(access_log=log)
    else:
        proxy = headgate(access_log="-", popen={"stdout": subprocess.PIPE})
        reader = closing(proxy.process.stdout)
    origin = http_origin()
    wire, count = proxy.connect(), 1300
    message = request("GET", origin.url("/" + "p" * 2000), {"Host": origin.authority})
    for _ in range(count):
        assert wire.send(message).read_response().status == 200
    dropped = proxy.wait_status(finished=count)["access_log_dropped"]
    assert dropped > 0

    proxy.process.terminate()
    entries = [json.loads(line) for line in reader]
    proxy.wait_exit()
    assert count - dropped - 1 <= len(entries) <= count - dropped


def test_a_stalled_reader_cannot_hold_up_the_exit(headgate, http_origin, closing):
    proxy = headgate(access_log="-", popen={"stdout": subprocess.PIPE})
    closing(proxy.process.stdout)
    origin = http_origin()
    assert statuses([get(proxy, origin, "/" + "p" * 2000) for _ in range(100)]) == [200] * 100
    proxy.stop()

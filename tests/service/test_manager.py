"""What the daemon tells systemd and the journal."""

import re
import signal
import time
from pathlib import Path

import pytest

from harness import SANITIZER, Proxy, free_port, wait_until
from stand_ins import call, fetch, get, reload, stuck_worker


def test_it_is_ready_only_once_it_listens(manager, new_home, http_origin):
    address = ("127.0.0.1", free_port())
    proxy = Proxy(new_home(), listen="%s:%d" % address, env=manager.env)
    try:
        manager.wait("READY=1")
        assert fetch(address, http_origin().url()).status == 200
    finally:
        proxy.stop()


def test_a_failed_start_is_never_ready(manager, new_home, held_socket):
    port = held_socket().getsockname()[1]
    proxy = Proxy(new_home(), listen=f"127.0.0.1:{port}", env=manager.env)
    proxy.wait_exit(1)
    assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in proxy.log
    assert manager.heard == []


def test_the_status_line_follows_the_counts(headgate, manager, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(max_requests_per_host=2, env=manager.env)
    manager.wait_status("0 running, 0 queued")
    clients = [call(proxy, origin.url()) for _ in range(5)]
    manager.wait_status("2 running, 3 queued")
    origin.release_all()
    assert [client.read_response().status for client in clients] == [200] * 5
    manager.wait_status("0 running, 0 queued")


def test_the_status_line_wakes_for_a_kept_connection(headgate, manager, http_origin):
    origin = http_origin(held=True)
    client = headgate(env=manager.env).connect()
    for _ in range(2):
        client.send(get(origin.url()))
        manager.wait_status("1 running, 0 queued")
        origin.release()
        client.read_response()
        manager.wait_status("0 running, 0 queued")


@pytest.mark.parametrize("text", ["max_requests = 3;", "no_such_key = 1;"])
def test_a_reload_ends_in_readiness_whatever_its_result(headgate, manager, text):
    proxy = headgate(env=manager.env)
    before = time.monotonic_ns() // 1000
    reload(proxy, text)
    manager.wait("READY=1", 2)
    states = [line for line in manager.heard if line.endswith("=1")]
    assert states == ["READY=1", "RELOADING=1", "READY=1"]
    assert before <= int(manager.values("MONOTONIC_USEC")[0]) <= time.monotonic_ns() // 1000


def test_stopping_asks_for_the_time_that_the_drain_may_take(headgate, manager, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(timeouts={"drain": 600}, env=manager.env)
    call(proxy, origin.url())
    origin.wait_held(1)
    proxy.process.send_signal(signal.SIGTERM)
    manager.wait("STOPPING=1")
    manager.wait_status("Stopping: 1 running, 0 queued")
    assert int(wait_until(lambda: manager.values("EXTEND_TIMEOUT_USEC"), "more time")[0]) > 600e6
    origin.release()
    proxy.wait_exit()


def test_the_watchdog_starves_while_a_worker_is_stuck(headgate, manager, http_origin):
    proxy = headgate(env=manager.env | {"WATCHDOG_USEC": "200000"})
    manager.wait("WATCHDOG=1", 2)
    assert call(proxy, http_origin().url()).read_response().status == 200

    def wait_complaints(more):
        goal = proxy.log.count("a worker is stuck") + more
        wait_until(lambda: proxy.log.count("a worker is stuck") >= goal, "complaints")

    with stuck_worker(proxy):
        wait_complaints(3)
        fed = manager.heard.count("WATCHDOG=1")
        wait_complaints(5)
        assert manager.heard.count("WATCHDOG=1") == fed
    manager.wait("WATCHDOG=1", fed + 2)


def test_another_process_s_watchdog_is_not_fed(headgate, manager, http_origin):
    origin = http_origin(held=True)
    proxy = headgate(env=manager.env | {"WATCHDOG_USEC": "20000", "WATCHDOG_PID": "1"})
    call(proxy, origin.url())
    manager.wait_status("1 running, 0 queued")
    assert "WATCHDOG=1" not in manager.heard


@pytest.mark.skipif(SANITIZER == "thread", reason="the sanitizer has a thread that wakes")
def test_nothing_wakes_at_rest(headgate, manager, http_origin):
    proxy = headgate(env=manager.env)
    assert fetch(proxy.address, http_origin().url()).status == 200

    def switches():
        text = Path(f"/proc/{proxy.pid}/task/{proxy.pid}/status").read_text()
        return re.findall(r"ctxt_switches:\s*(\d+)", text)

    def rests():
        before = switches()
        time.sleep(1.2)  # longer than the status line's interval
        return switches() == before

    wait_until(rests, "the main thread to rest")


def test_the_journal_gets_priorities(headgate, new_home):
    script = 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"'
    proxy = headgate(wrapper=["sh", "-c", script, "sh"])
    assert reload(proxy, "no_such_key = 1;").startswith("<3>reload failed")
    assert "\n<6>listening on" in proxy.log

    failed = Proxy(new_home(), "no_such_key = 1;", wrapper=["sh", "-c", script, "sh"])
    failed.wait_exit(1)
    assert failed.log.startswith(f"<3>{failed.config_path}:1: ")


@pytest.mark.parametrize("env", [{}, {"JOURNAL_STREAM": "8:12345"}])
def test_any_other_stream_gets_plain_lines(headgate, env):
    logged = reload(headgate(env=env), "no_such_key = 1;")
    assert re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d error: reload failed", logged)

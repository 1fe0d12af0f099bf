"""fleet.url in each of its forms, and what happens when it is wrong."""

import pytest
from fleet_rig import send, wait_fleet

from harness import free_port

SHARED = [{"match": "*", "shared": True}]
PASSWORD, ENCODED = "sesame/@ %s", "sesame%2F%40%20%25s"


@pytest.mark.parametrize("form", [
    "redis://:{password}@127.0.0.1:{port}",
    "redis://default:{password}@localhost:{port}/3",
    "unix://:{password}@{socket}",
])
def test_redis_is_reached(new_redis, headgate, http_origin, form):
    redis = new_redis(password=PASSWORD)
    url = form.format(password=ENCODED, port=redis.port, socket=redis.socket)
    proxy = headgate(fleet={"url": url, "lease": 300}, hosts=SHARED)
    assert send(proxy, http_origin()).read_response().status == 200
    assert redis.ask("-n", "3" if url.endswith("/3") else "0", "DBSIZE") == "2"
    assert "warning: fleet" not in proxy.log


@pytest.mark.parametrize("credentials, cause", [
    (":sesame-wrong@", "it refuses the user or password"),
    ("", "NOAUTH"),
])
def test_a_refusal_is_logged_and_fails_no_call(new_redis, headgate, http_origin, credentials,
                                               cause):
    redis = new_redis(password=PASSWORD)
    proxy = headgate(fleet={"url": f"redis://{credentials}127.0.0.1:{redis.port}", "lease": 0.5},
                     hosts=SHARED)
    assert send(proxy, http_origin()).read_response().status == 200
    proxy.wait_log(f"cannot use Redis: {cause}")
    status = proxy.command("status").stdout
    assert "password" in status and "unreachable" not in status + proxy.log
    assert "sesame" not in proxy.log + proxy.page("/status").text


def test_only_shared_hosts_wait_for_a_missing_redis(headgate, http_origin):
    shared, other = http_origin(), http_origin()
    proxy = headgate(fleet={"url": f"redis://127.0.0.1:{free_port()}", "lease": 300},
                     hosts=[{"match": shared.authority, "shared": True}])
    send(proxy, shared)
    proxy.wait_status(shared.authority, held_by="redis")
    assert send(proxy, other).read_response().status == 200
    proxy.wait_log("cannot use Redis: Connection refused")


def test_a_server_that_is_not_redis_is_survived(headgate, raw_origin):
    impostor = raw_origin(lambda wire: wire.send(b"HTTP/1.1 400 Bad Request\r\n\r\n").wait_closed())
    proxy = headgate(fleet={"url": f"redis://{impostor.authority}", "lease": 0.5})
    wait_fleet(proxy, state="degraded")


def test_a_stalled_name_server_delays_neither_calls_nor_the_exit(network, headgate, http_origin):
    network.stall("redis.test")
    proxy = headgate(fleet={"url": "redis://redis.test", "lease": 0.2}, hosts=SHARED)
    assert send(proxy, http_origin()).read_response().status == 200
    proxy.stop()


@pytest.mark.parametrize("url, cause", [
    ("rediss://cache", "is not supported"),
    ("redis://", "must be like"),
    ("redis://cache:0", "must be like"),
    ("redis://:sesame@sesame@cache", "percent-encoded"),
    ("redis://cache?password=sesame", "must be like"),
    ("redis://sesame@cache", "must follow a colon"),
    ("redis://cache/first", "database's number"),
    ("unix://cache/path", "must be like"),
    ("unix:///" + "long" * 30, "path is too long"),
])
def test_a_bad_url_is_refused(cli, tmp_path, url, cause):
    (tmp_path / "conf").write_text(f'fleet = {{ url = "{url}"; }};')
    checked = cli("check", "-c", tmp_path / "conf")
    assert checked.returncode == 1 and cause in checked.stderr and "sesame" not in checked.stderr

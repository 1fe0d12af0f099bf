"""What goes wrong with a host shows in the status, the metrics, the log and the summary of run."""

import re

from harness import free_port, request, response, wait_until
from observing import announcing, get, get_with_key, line_up, metrics, statuses, succeeds, table


def refusing(status=429, **fields):
    return lambda request: response(status, {name.replace("_", "-"): value
                                             for name, value in fields.items()})


def troubles(proxy):
    return [row["TROUBLE"] for row in table(succeeds(proxy, "status"), "TROUBLE")]


def wait_a_moment(proxy):
    wait_until(lambda: proxy.status()["hosts"][0]["oldest_wait"] > 0.02, "a wait")


def test_a_healthy_host_shows_no_trouble(headgate, http_origin):
    proxy, origin = headgate(), http_origin(lambda request: response(404))
    assert statuses([get(proxy, origin)]) == [404]
    proxy.wait_status(origin.authority, finished=1, last_error=None, refused=0, gave_up=0,
                      multiplexed=False, troubled=None, troubles=None)
    assert "TROUBLE" not in succeeds(proxy, "status")
    assert "warning" not in proxy.log


def test_the_last_error_is_named_and_explained(headgate):
    proxy, dead = headgate(), f"127.0.0.1:{free_port()}"
    for method, target in ("GET", f"http://{dead}/"), ("CONNECT", dead):
        assert statuses([proxy.connect().send(request(method, target, {"Host": dead}))]) == [502]
    proxy.wait_status(dead, errors=2, last_error="connect_failed", troubled=True)
    [trouble] = troubles(proxy)
    assert re.fullmatch(r"last error, \S+ ago: connect_failed, the connection was refused", trouble)


def test_a_later_error_replaces_it_and_a_success_does_not(headgate, http_origin):
    proxy, origin = headgate(max_requests_per_host=1, max_queued=0), http_origin(held=True)
    line_up(proxy, origin, 1)
    assert statuses([get(proxy, origin)]) == [503]
    proxy.wait_status(origin.authority, last_error="queue_full")
    succeeds(proxy, "cancel", "--all")
    origin.release_all()
    proxy.wait_idle()
    assert statuses([get(proxy, origin)]) == [200]
    proxy.wait_status(origin.authority, finished=3, last_error="cancelled")


def test_refusals_are_counted_with_those_that_were_retried(headgate, http_origin):
    proxy = headgate(hosts=[{"match": "*", "retries": 1}])
    origin = http_origin(refusing(Retry_After="0"))
    assert statuses([get(proxy, origin)]) == [429]
    assert len(origin.requests) == 2
    proxy.wait_status(finished=1, errors=0, refused=2)
    proxy.wait_status(origin.authority, refused=2, refusals=2, last_error=None, troubled=True)
    text = succeeds(proxy, "status")
    assert text.splitlines()[0].endswith("0 failed, 2 refused")
    assert table(text)[0]["REFUSED"] == "2"
    assert metrics(proxy)[f'host_refusals_total{{host="{origin.authority}"}}'] == 2


def test_clients_that_give_up_are_counted_and_do_not_flood_the_log(route):
    proxy = route.start(max_requests_per_host=1)
    origin = route.http_origin(held=True)
    route.connect(origin).request()
    origin.wait_held(1)
    waiting = [route.connect(origin).request() for _ in range(12)]
    proxy.wait_status(queued=12)
    assert waiting[-1].is_silent(0.02)
    for client in waiting:
        client.reset()

    [host] = proxy.wait_status(queued=0, gave_up=12, errors=0)["hosts"]
    assert (host["gave_up"], host["troubles"]) == (12, ["12 clients gave up waiting"])
    assert metrics(proxy)[f'host_gave_up_total{{host="{host["host"]}"}}'] == 12
    origin.release_all()
    proxy.stop()
    assert len(re.findall(f"{host['host']}: a client gave up after waiting", proxy.log)) == 1


def test_a_client_that_leaves_a_running_call_has_not_given_up_waiting(headgate, http_origin):
    proxy, origin = headgate(max_requests_per_host=1), http_origin(held=True)
    [_, second] = line_up(proxy, origin, 1) + line_up(proxy, origin, 1)
    wait_a_moment(proxy)
    origin.release(1)
    wait_until(lambda: len(origin.requests) == 2, "the second request")
    second.reset()
    proxy.wait_status(origin.authority, finished=2, gave_up=0)
    proxy.stop()
    assert "gave up" not in proxy.log


def test_the_summary_names_refusals(cli, http_origin):
    origin = http_origin(refusing(503))
    summary = cli("run", "curl", "-s", origin.url("/[1-2]")).stderr.splitlines()
    assert re.fullmatch(r"headgate: 2 calls in \S+, 2 refused", summary[0])
    assert [line.split()[-1] for line in summary[1:]] == ["REFUSED", "2"]


def test_the_summary_names_clients_that_gave_up(cli, http_origin, new_home):
    settings = new_home() / "slow.conf"
    settings.write_text('hosts = ( { match = "*"; rate = "1/h"; } );\n')
    origin = http_origin()
    script = f"""
        await() {{ until curl -s --noproxy '*' $http_proxy/status | grep -q "$1"; do :; done; }}
        curl -s {origin.url()}
        curl -s {origin.url()} &
        await '"oldest_wait":[0.]*[1-9]'
        kill $!
        await '"gave_up":1'"""
    summary = cli("run", "-c", settings, "--", "sh", "-c", script).stderr
    assert re.search(r"^headgate: 2 calls in \S+, 1 gave up waiting$", summary, re.M)
    assert "GAVE UP" in summary and "REFUSED" not in summary and "warning" not in summary


def test_the_summary_of_a_good_run_warns_of_nothing(cli, http_origin):
    origin = http_origin()
    summary = cli("run", "curl", "--no-progress-meter", "-Zp", origin.url("/[1-20]")).stderr
    assert re.fullmatch(r"headgate: \d+ calls in \S+\n.*LONGEST WAIT\n.*\n", summary)


def test_the_summary_gives_advice_on_multiplexing_that_works(cli, tls_origin, ca, environment):
    origin = tls_origin("Go")
    environment["SSL_CERT_FILE"] = environment["CURL_CA_BUNDLE"] = str(ca.file)
    curl = ["curl", "--no-progress-meter", "--fail", "-Z", *[origin.url(delay=0.3)] * 10]

    warning = cli("run", "--no-inspect", *curl).stderr.splitlines()[-1]
    assert warning == ("headgate: multiplexed HTTP/2 may have exceeded the limit of "
                       f"{origin.authority}; use 'headgate run --inspect'")
    assert origin.take_counts()["peak"] > 5

    result = cli("run", "--inspect", *curl)
    assert result.returncode == 0 and "multiplexed" not in result.stderr
    assert origin.take_counts()["peak"] <= 5


def test_a_batch_that_times_out_at_once_has_given_up(headgate, http_origin):
    """The ends of the running calls admit others, whose clients have left too."""
    proxy, origin = headgate(), http_origin(held=True)
    running, waiting = line_up(proxy, origin, 5), line_up(proxy, origin, 10)
    assert waiting[-1].is_silent(0.02)
    with proxy.frozen():
        for wire in running + waiting:
            wire.close()
    assert proxy.wait_status(origin.authority, finished=15)["gave_up"] == 10


def test_a_pause_is_logged_with_its_cause(headgate, http_origin):
    proxy, origin = headgate(), http_origin(refusing(Retry_After="30"))
    assert statuses([get(proxy, origin)]) == [429]
    proxy.wait_log(f"warning: {origin.authority}: a pause of 30.0s begins for all calls: "
                   "the origin answered 429 and asked for a wait")


def test_short_pauses_are_no_warning_and_do_not_flood_the_log(headgate, http_origin):
    proxy, origin = headgate(), http_origin(refusing(Retry_After="0.01"))
    for _ in range(10):
        assert statuses([get(proxy, origin)]) == [429]
    proxy.stop()
    assert proxy.log.count("a pause of") == 1 and "warning" not in proxy.log


def test_a_spent_quota_is_logged_but_is_no_trouble(headgate, http_origin):
    proxy, origin = headgate(hosts=[{"match": "*", "quota": ["9/h"]}]), http_origin(announcing)
    assert statuses([get_with_key(proxy, origin, "0")]) == [200]
    proxy.wait_log("begins for the bucket core: the quota is spent")
    text = succeeds(proxy, "status")
    assert [(row["LEFT"], row["QUOTA"]) for row in table(text, "QUOTA")] == [
        ("0", "requests, bucket core, credential 1"), ("8", "requests (configured)")]
    assert "TROUBLE" not in text and "warning" not in proxy.log


def test_quotas_are_shown_for_each_credential_without_its_value(headgate, http_origin):
    proxy, origin = headgate(), http_origin(announcing)
    for key in ("4000", "17"):
        assert statuses([get_with_key(proxy, origin, key)]) == [200]

    quotas = proxy.host_status(origin.authority)["quotas"]
    assert [(quota["level"], quota["size"], quota["bucket"], quota["credential"])
            for quota in quotas] == [(17, 5000, "core", 2), (4000, 5000, "core", 1)]
    assert all(580 < quota["reset"] <= 602 for quota in quotas)
    text = succeeds(proxy, "status")
    row = table(text, "QUOTA")[0]
    assert (row["LEFT"], row["SIZE"], row["QUOTA"]) == (
        "17", "5000", "requests, bucket core, credential 2")
    assert "SECRET" not in text + proxy.page("/status").text + proxy.log

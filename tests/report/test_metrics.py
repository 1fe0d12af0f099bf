"""/metrics."""

import re
import subprocess

from harness import free_port, request, response, wait_until
from observing import get, line_up, metrics, statuses, succeeds


def check_with_promtool(proxy):
    page = proxy.page("/metrics")
    assert page.get("Content-Type").startswith("text/plain; version=0.0.4")
    result = subprocess.run(["promtool", "check", "metrics"], input=page.body, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_the_figures_agree_with_the_origin(headgate, http_origin):
    proxy = headgate(max_requests_per_host=2)
    check_with_promtool(proxy)
    origin = http_origin(lambda _: response(body=b"d" * 100_000), held=True)
    label = f'{{host="{origin.authority}"}}'
    upload = request("POST", origin.url(), {"Host": origin.authority}, b"u" * 30_000)
    wires = [proxy.connect().send(upload)]
    origin.wait_held(1)
    wires += line_up(proxy, origin, 4)

    wait_until(lambda: metrics(proxy)[f"host_oldest_wait_seconds{label}"] > 0.1, "a wait")
    assert metrics(proxy).items() >= {
        "calls_running": 2, "calls_queued": 3, "max_requests": 64, f"host_limit{label}": 2,
        f"host_calls_running{label}": 2, f"host_calls_queued{label}": 3}.items()

    origin.release_all()
    dead = f"127.0.0.1:{free_port()}"
    wires.append(proxy.connect().send(request("GET", f"http://{dead}/", {"Host": dead})))
    assert statuses(wires) == [200] * 5 + [502]
    proxy.wait_status(finished=6, running=0)
    after = metrics(proxy)
    assert after.items() >= {
        "calls_running": 0, 'calls_total{outcome="ok"}': 5, f"host_calls_total{label}": 5,
        'calls_total{outcome="connect_failed"}': 1, f'host_errors_total{{host="{dead}"}}': 1,
        'responses_total{class="2xx"}': 5, 'responses_total{class="5xx"}': 1,
        "up_bytes_total": 30_000, f"host_down_bytes_total{label}": 500_000,
        "queue_wait_seconds_count": 6, 'queue_wait_seconds_bucket{le="+Inf"}': 6,
        "upstream_seconds_count": 6, 'upstream_seconds_bucket{le="300"}': 6}.items()
    assert 3 <= after['queue_wait_seconds_bucket{le="0.1"}'] < 6
    assert after["queue_wait_seconds_sum"] > 0.1 and after["upstream_seconds_sum"] > 0.1
    check_with_promtool(proxy)


def test_host_labels_are_bounded_and_still_add_up(network, headgate, http_origin):
    proxy = headgate()
    origin = http_origin()
    succeeds(proxy, "pause")
    wires = []
    for number in range(300):
        origin.authority = f"host{number}.test:{origin.port}"
        wires.append(get(proxy, origin))
    proxy.wait_status(queued=300)

    def total(name):
        return sum(value for key, value in metrics(proxy).items() if key.startswith(name))

    assert total("host_calls_queued") == 300
    succeeds(proxy, "resume")
    assert statuses(wires) == [200] * 300
    proxy.wait_status(finished=300)
    assert total("host_calls_total") == 300
    labels = set(re.findall(r'host="(.*?)"', proxy.page("/metrics").text))
    assert len(labels) == 101 and "(other)" in labels
    check_with_promtool(proxy)

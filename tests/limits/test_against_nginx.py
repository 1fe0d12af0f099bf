"""curl, wget and requests at once, against an nginx that answers 429 past its limits."""

import collections
import contextlib
import socket
import subprocess
import sys
import time

import pytest

from harness import PATIENCE, free_port, wait_until

CONFIGURATION = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off;
master_process off;
user root root;  # in a user namespace there is no other
pid nginx.pid;
events {}
http {
    log_format brief $status;
    access_log access.log brief;
    client_body_temp_path .; fastcgi_temp_path .; proxy_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    limit_req_zone $server_port zone=rate:32k rate=50r/s;
    limit_conn_zone $server_port zone=slots:32k;
    limit_req_status 429;
    limit_conn_status 429;
    server {
        listen 127.0.0.1:%d;
        # Five calls may run at once, so a busy machine can deliver five together.
        location /rate { limit_req zone=rate burst=5 nodelay; echo ok; }
        location /slots { limit_conn slots 6; echo_sleep 0.02; echo ok; }
    }
}
"""

REQUESTS = """
import concurrent.futures, sys, requests
with concurrent.futures.ThreadPoolExecutor(12) as pool:
    for answer in pool.map(requests.get, [sys.argv[1]] * int(sys.argv[2])):
        print(answer.status_code)
"""


class Nginx:
    def __init__(self, home):
        self.port = free_port()
        self._log = home / "access.log"
        (home / "nginx.conf").write_text(CONFIGURATION % self.port)
        self._process = subprocess.Popen(["nginx", "-p", home, "-c", "nginx.conf", "-e", "errors"])
        wait_until(self._is_listening, "nginx to listen")

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        self._process.terminate()
        self._process.wait()

    def stop_and_count(self):
        self.close()
        return collections.Counter(self._log.read_text().split())


@pytest.fixture
def nginx(closing, tmp_path):
    return closing(Nginx(tmp_path))


@pytest.fixture
def three_clients(nginx, environment):
    """Each client asks `each` times, through the proxy or else directly. Counts their statuses."""
    def run(path, each, proxy=None):
        url = f"http://127.0.0.1:{nginx.port}{path}"
        commands = [
            ["curl", "-s", "--parallel", "--parallel-immediate", "--parallel-max", "16",
             "-o", "/dev/null", "-w", r"%{response_code}\n", f"{url}?[1-{each}]"],
            ["sh", "-c", f"yes {url} | head -n {each} | xargs -P 8 -n 10 wget -qS -O /dev/null "
                         r"2>&1 | grep -oP 'HTTP/1.1 \K\d+'"],
            [sys.executable, "-c", REQUESTS, url, str(each)],
        ]
        env = environment | ({"http_proxy": proxy.url} if proxy else {})
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(
                subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
                for command in commands]
            printed = [client.communicate(timeout=3 * PATIENCE)[0] for client in clients]
        return collections.Counter(" ".join(printed).split())

    return run


@pytest.mark.parametrize("path", ["/rate", "/slots"])
def test_without_the_proxy_the_clients_are_refused(three_clients, path):
    assert three_clients(path, 30)["429"] > 0


def test_at_the_servers_rate_nothing_is_refused(headgate, nginx, three_clients):
    proxy = headgate(hosts=[{"match": "*", "rate": "50/s"}])
    began = time.monotonic()
    assert three_clients("/rate", 40, proxy) == {"200": 120}
    assert time.monotonic() - began >= 119 / 50
    assert nginx.stop_and_count() == {"200": 120}


def test_a_hidden_limit_is_found_with_few_refusals(headgate, nginx, three_clients):
    proxy = headgate(hosts=[{"match": "*", "max_requests": 32, "adaptive": True}])
    seen = three_clients("/slots", 250, proxy)
    assert seen.total() == 750 and seen == nginx.stop_and_count()
    assert 0 < seen["429"] <= 0.03 * 750


def test_with_retries_the_clients_see_no_refusal(headgate, nginx, three_clients):
    proxy = headgate(hosts=[{"match": "*", "max_requests": 32, "adaptive": True, "retries": 3}])
    assert three_clients("/slots", 100, proxy) == {"200": 300}
    served = nginx.stop_and_count()
    assert served["200"] == 300 and served["429"] > 0

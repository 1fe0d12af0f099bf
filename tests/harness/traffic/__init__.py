"""
Real HTTPS clients and origins, each a program of its own. The benchmarks use them too.

An origin answers /?delay=S&pause=S with its head after `delay` and its body after `pause` more.
The OpenSSL one takes `events=N` as well, and sends as many before the body, a pause apart.
A client fetches one URL many times, and prints the body of each answer that it gets.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
BODY = "An answer that is too long to be mistaken for upkeep.\n"

ORIGINS = ("OpenSSL", "Go")
TLS_VERSIONS = ("1.2", "1.3")
CLIENTS = {"curl": 32, "xargs-curl": 32, "requests": 32, "aiohttp": 100, "undici": 32, "Go": 32}
HTTP2_CLIENTS = ("curl", "Go", "httpx")


def most_in_a_second(starts):
    return max(sum(0 <= other - start < 1 for other in starts) for start in starts)


class Origin:
    """`credentials` is a PEM file with a key and its certificate."""

    def __init__(self, command, credentials, name, tls_version, keep_alive, client_ca):
        self._process = subprocess.Popen(
            [*command, credentials, tls_version, str(keep_alive), client_ca], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.port = int(self._process.stdout.readline())
        self.authority = f"{name}:{self.port}"

    def url(self, path="/", **query):
        return f"https://{self.authority}{path}?" + "&".join(f"{k}={v}" for k, v in query.items())

    def take_counts(self):
        """
        What it saw since this was last asked: `requests`, their `peak`, the most connections that
        were `ahead` of their first request, and the `seconds` from the first connection or request
        to the last answer; and the moments of the requests' `starts`, in seconds.
        """
        print(file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate()


class Traffic:
    """Starts the programs. Those in Go are built in `directory`."""

    def __init__(self, directory):
        self._directory = Path(directory)
        for name in ("origin", "client"):
            subprocess.run(["go", "build", "-o", self._directory, HERE / f"{name}.go"], check=True,
                           env=os.environ | {"GOCACHE": f"{directory}/cache", "GOPROXY": "off"})

    def origin(self, kind, credentials, name="127.0.0.1", tls_version="1.3", keep_alive=300,
               client_ca=""):
        command = {"Go": [self._directory / "origin"],
                   "OpenSSL": [sys.executable, HERE / "origin.py"]}[kind]
        return Origin(command, credentials, name, tls_version, keep_alive, client_ca)

    def fetch(self, client, proxy_url, ca_file, url, count, width=None, http2=False):
        """Runs a client with `width` requests at a time. Returns how many failed, and why."""
        width = width or CLIENTS[client]
        curl = ["curl", "-qsS", "--no-progress-meter", "--http2" if http2 else "--http1.1",
                "--proxy", proxy_url, "--cacert", ca_file]
        task = [proxy_url, ca_file, url, count, width]
        command = {
            "curl": [*curl, "--parallel", "--parallel-max", width, *[url] * count,
                     *([] if http2 else ["--parallel-immediate"])],
            "xargs-curl": ["xargs", "-n1", f"-P{width}", *curl],
            "requests": [sys.executable, HERE / "with_requests.py", *task],
            "aiohttp": [sys.executable, HERE / "with_aiohttp.py", *task],
            "node": ["node", HERE / "with_node_agent.js", *task],
            "undici": ["node", HERE / "with_undici.js", *task],
            "Go": [self._directory / "client", *task, str(http2).lower()],
            "httpx": [sys.executable, HERE / "with_httpx.py", *task],
        }[client]
        result = subprocess.run(
            list(map(str, command)), input=f"{url}\n" * count, capture_output=True, text=True,
            env={"PATH": os.environ["PATH"], "NODE_PATH": "/usr/share/nodejs"}, timeout=150)
        return count - result.stdout.count(BODY), result.stderr

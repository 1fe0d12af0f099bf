"""The manual's recipes, run as they are printed."""

import re
import subprocess
import time

import pytest

from harness import BINARY, PATIENCE, ROOT, request, response


def blocks(title):
    recipe = (ROOT / "docs/recipes.md").read_text().split(f"## {title}")[1].split("\n## ")[0]
    return re.findall(r"```\w*\n(.*?)```", recipe, re.DOTALL)


@pytest.fixture
def shell(environment, tmp_path):
    def run(script, env=environment):
        return subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, check=True, text=True, stdout=subprocess.PIPE,
            env=env | {"PATH": f"{BINARY.parent}:{env['PATH']}"}, timeout=PATIENCE).stdout

    return run


def test_a_polite_crawl(shell, http_origin, tmp_path):
    sites = [http_origin(), http_origin()]
    (tmp_path / "urls.txt").write_text("".join(f"{site.url(path)}\n" for site in sites
                                               for path in ("/a", "/b")))
    began = time.monotonic()
    shell(*blocks("A polite crawl"))
    assert time.monotonic() - began >= 1
    assert [(tmp_path / site.authority / "b").read_text() for site in sites] == ["/b", "/b"]


def test_a_shared_quota(network, headgate, shell, http_origin, ca):
    settings, setup = blocks("An API quota")
    for name in ("api.example.com", "uploads.example.com"):
        network.set_name(name, "127.0.0.1")
    answers = [response(body="served"), response(429, {"Retry-After": "1"})]
    api = http_origin(lambda _: answers.pop(), name="api.example.com",
                      tls=ca.server_context("api.example.com"))
    proxy = headgate(settings, listen="127.0.0.1:6405", upstream={"ca_file": ca.file})
    assert shell(f"{setup} curl -sS {api.url()}", proxy.env) == "served"
    proxy.wait_status("api.example.com", group="example", refusals=1)


def test_a_batch_job_yields(network, headgate, http_origin):
    proxy = headgate(*blocks("A batch job"))
    proxy.wait_log("listening on 127.0.0.1:6406")
    origin = http_origin(held=True)
    for count, (listener, path) in enumerate([(1, "/batch")] * 7 + [(0, "/interactive")], 1):
        proxy.connect(listener).send(request("GET", origin.url(path), {"Host": origin.authority}))
        proxy.wait_status(running=min(count, 5), queued=max(count - 5, 0))
    origin.wait_held(5)
    origin.release()
    origin.wait_held(5)
    assert origin.targets[5] == "/interactive"

"""The manual's recipes, run as they are printed."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from harness import BINARY, PATIENCE, ROOT, request, response
from harness.programs import program
from harness.providers import Anthropic, GitHub, OpenAi


def blocks(title, page="recipes.md"):
    recipe = (ROOT / "docs" / page).read_text().split(f"## {title}")[1].split("\n## ")[0]
    return re.findall(r"```\w*\n(.*?)```", recipe, re.DOTALL)


SETUP = blocks("Scripts that share an LLM")[1]


@pytest.fixture
def shell(environment, tmp_path):
    def run(script, env=environment):
        return subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, check=True, text=True, stdout=subprocess.PIPE,
            env=env | {"PATH": f"{BINARY.parent}:{env['PATH']}"}, timeout=5 * PATIENCE).stdout

    return run


def test_a_polite_crawl(shell, http_origin, tmp_path):
    sites = [http_origin(), http_origin()]
    (tmp_path / "urls.txt").write_text("".join(f"{site.url(path)}\n" for site in sites
                                               for path in ("/a", "/b")))
    began = time.monotonic()
    shell(blocks("A polite crawl")[0])
    assert time.monotonic() - began >= 1
    assert [(tmp_path / site.authority / "b").read_text() for site in sites] == ["/b", "/b"]


@pytest.fixture
def example_com(network, http_origin, ca, environment):
    """Starts an origin that the user's file has headgate trust, but that no client does."""
    settings = Path(environment["XDG_CONFIG_HOME"]) / "headgate/headgate.conf"
    settings.parent.mkdir()
    settings.write_text(f'upstream = {{ ca_file = "{ca.file}"; }};')
    network.set_name("example.com", "127.0.0.1")
    return lambda respond=None: http_origin(respond, name="example.com", port=443,
                                            tls=ca.server_context("example.com"))


def test_a_polite_crawl_with_inspection(shell, example_com, tmp_path):
    example_com()
    (tmp_path / "urls.txt").write_text("https://example.com/a\n")
    shell(blocks("A polite crawl")[0].replace("-- ", "--inspect -- "))
    assert (tmp_path / "example.com/a").read_text() == "/a"


def test_headless_chromium(shell, example_com, environment):
    site = example_com(lambda _: response(200, {"Content-Type": "text/html"}, "<p>A page</p>"))
    recipe, = blocks("Headless Chromium", "run.md")
    recipe = recipe.replace("--headless", "--headless --no-sandbox --disable-dev-shm-usage")
    no_desktop = {f"DBUS_{bus}_BUS_ADDRESS": "disabled:" for bus in ("SYSTEM", "SESSION")}
    assert "<p>A page</p>" in shell(recipe, environment | no_desktop)
    assert "Chrome" in site.requests[0].get("User-Agent")


@pytest.mark.slow
@pytest.mark.parametrize("recipe, sdk, name, api, says, most_refused", [
    ("an LLM", "openai", "api.openai.com", lambda: OpenAi(16, 10), "hello", 1),
    ("an LLM", "anthropic", "api.anthropic.com", lambda: Anthropic(3000, 1500), "hello", 2),
    ("a GitHub", "pygithub", "api.github.com", lambda: GitHub(15, 2), "octocat", 0),
])
def test_scripts_share_a_key(network, headgate, shell, http_origin, ca, recipe, sdk, name, api,
                             says, most_refused):
    python = Path(program("uv")).with_name("python")
    if not python.exists():
        pytest.skip("the SDKs are not installed: run scripts/install-conda")
    network.set_name(name, "127.0.0.1")
    origin = http_origin(api(), name=name, port=443, tls=ca.server_context(name))
    proxy = headgate(blocks(f"Scripts that share {recipe}")[0], upstream={"ca_file": ca.file})
    script = f"{python} {Path(__file__).with_name('with_sdks.py')} {sdk} 20"
    said = shell(f"{SETUP} {script} >first & {script}; wait $!; cat first", proxy.env)
    assert said.split() == [says] * 40
    assert origin.respond.refused <= most_refused


def test_a_shared_quota(network, headgate, shell, http_origin, ca):
    settings, = blocks("An API that announces nothing")
    for name in ("api.example.com", "uploads.example.com"):
        network.set_name(name, "127.0.0.1")
    answers = [response(body="served"), response(429, {"Retry-After": "1"})]
    api = http_origin(lambda _: answers.pop(), name="api.example.com",
                      tls=ca.server_context("api.example.com"))
    proxy = headgate(settings, listen="127.0.0.1:6405", upstream={"ca_file": ca.file})
    assert shell(f"{SETUP} curl -sS {api.url()}", proxy.env) == "served"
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

"""Unmodified programs work through the proxy. The Via field at the origin shows that they did."""

import hashlib
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import in_background, ordinary, response, wait_until

CLIENTS = Path(__file__).parent / "clients"
CONTENT = random.Random(0).randbytes(3_000_000)


@pytest.fixture
def proxy(headgate):
    return headgate()


@pytest.fixture
def run(proxy, environment, tmp_path):
    """Runs a program that is told of the proxy as a user would tell it, and returns its output."""
    def run_program(*command, **options):
        variables = environment | {"http_proxy": proxy.url}
        result = subprocess.run(list(map(str, command)), capture_output=True, timeout=120,
                                **{"cwd": tmp_path, "env": variables} | options)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout

    return run_program


@pytest.fixture
def serve(http_origin):
    """Starts an origin, all of whose requests must come through the proxy."""
    origins = []

    def start(*args, **options):
        origins.append(http_origin(*args, **options))
        return origins[-1]

    yield start
    for origin in origins:
        assert origin.requests and all(seen.get("Via") for seen in origin.requests)


def files_in(directory):
    def respond(seen):
        path = directory / seen.target.split("?")[0].lstrip("/")
        return response(body=path.read_bytes()) if path.is_file() else response(404)

    return respond


@pytest.mark.parametrize("command", [
    ["curl", "-sS", "--parallel", "--parallel-immediate"],
    [sys.executable, ordinary.HERE / "fetch_with_requests.py"],
    [sys.executable, CLIENTS / "crawl.py"],
    ["go", "run", CLIENTS / "fetch.go", "{proxy}"],
    ["java", CLIENTS / "Fetch.java", "{proxy}"],
], ids=["curl", "requests", "Scrapy", "Go", "Java"])
def test_a_burst_is_held_to_five_and_fully_answered(proxy, run, serve, command):
    origin = serve(held=True)
    paths = [f"/{number:02}" for number in range(20)]
    command = [str(word).replace("{proxy}", proxy.url) for word in command]
    running = in_background(run, *command, *map(origin.url, paths))
    proxy.wait_status(running=5, queued=15, timeout=100)
    origin.wait_held(5)
    origin.release_all()
    assert sorted(re.findall(r"/\d\d", running.result().decode())) == paths
    assert origin.peak == 5


@pytest.mark.parametrize("source", ["file", "-"])
def test_curl_uploads(run, serve, tmp_path, source):
    (tmp_path / "file").write_bytes(CONTENT)
    origin = serve(lambda seen: response(body=seen.body))
    assert run("curl", "-sSf", "--expect100-timeout", 100, "--max-time", 20, "-T", source,
               origin.url("/file"), input=CONTENT) == CONTENT


def test_wget_mirrors_a_site(run, serve, tmp_path):
    pages = {"/": response(301, {"Location": "/index.html"}),
             "/index.html": response(200, {"Content-Type": "text/html"}, '<a href="file">a</a>'),
             "/file": response(body=CONTENT)}
    origin = serve(lambda seen: pages.get(seen.target, response(404)))
    run("wget", "--recursive", "--no-host-directories", origin.url())
    assert (tmp_path / "file").read_bytes() == CONTENT


def test_aria2_downloads_in_ranges(proxy, run, serve, tmp_path):
    content = CONTENT * 4

    def whole():
        yield response(200, {"Accept-Ranges": "bytes", "Content-Length": len(content)}, None)
        yield content[:1000]
        wait_until(lambda: len(origin.requests) > 1, "a request for a range")
        yield content[1000:]

    def respond(seen):
        if not seen.get("Range"):
            return whole()
        first, last = seen.get("Range").removeprefix("bytes=").split("-")
        first, last = int(first), int(last or len(content) - 1)
        span = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
        return response(206, span, content[first:last + 1])

    origin = serve(respond)
    run("aria2c", f"--all-proxy={proxy.url}", "--split=8", "--max-connection-per-server=8",
        "--min-split-size=1M", "--async-dns=false", "--max-tries=1", origin.url("/file"))
    assert (tmp_path / "file").read_bytes() == content
    assert any(seen.get("Range") for seen in origin.requests)


def test_git_clones_and_pushes(run, serve, tmp_path, environment):
    def git_backend(seen):
        path, _, query = seen.target.partition("?")
        variables = {"GIT_PROJECT_ROOT": str(tmp_path), "GIT_HTTP_EXPORT_ALL": "1",
                     "REMOTE_USER": "test", "REQUEST_METHOD": seen.method, "PATH_INFO": path,
                     "QUERY_STRING": query, "CONTENT_TYPE": seen.get("Content-Type") or ""}
        output = run("git", "http-backend", input=seen.body, env=environment | variables)
        head, _, body = output.partition(b"\r\n\r\n")
        return response(200, head.decode().split("\r\n"), body)

    url = serve(git_backend).url("/remote")
    run("git", "init", "--bare", "--initial-branch=main", "remote")
    run("git", "init", "--initial-branch=main", "first")
    (tmp_path / "first/file").write_bytes(CONTENT)
    run("git", "-C", "first", "add", "file")
    run("git", "-C", "first", "-c", "user.name=test", "-c", "user.email=test", "commit", "-m", "a")
    run("git", "-C", "first", "push", url, "main")
    run("git", "clone", url, "second")
    assert (tmp_path / "second/file").read_bytes() == CONTENT


def test_apt_updates_and_downloads(run, serve, tmp_path, environment, proxy):
    repository, root = tmp_path / "repository", tmp_path / "root"
    packages = {f"package{number}": CONTENT[number::12] for number in range(12)}
    for directory in (repository, root / "etc/apt", root / "var/lib/apt/lists/partial"):
        directory.mkdir(parents=True)
    with (repository / "Packages").open("w") as index:
        for name, content in packages.items():
            (repository / f"{name}.deb").write_bytes(content)
            index.write(f"Package: {name}\nVersion: 1\nArchitecture: all\nFilename: {name}.deb\n"
                        f"Size: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n\n")
    origin = serve(files_in(repository))
    (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] {origin.url()} ./\n")
    (root / "apt.conf").write_text(f'Dir "{root}"; APT::Sandbox::User "root";\n')

    variables = environment | {"http_proxy": proxy.url, "APT_CONFIG": str(root / "apt.conf")}
    run("apt-get", "update", env=variables)
    run("apt-get", "download", *packages, env=variables)
    for name, content in packages.items():
        assert (tmp_path / f"{name}_1_all.deb").read_bytes() == content


def test_npm_installs(run, serve, tmp_path, proxy):
    registry, package = tmp_path / "registry", tmp_path / "package"
    for directory in (registry, package):
        directory.mkdir()
    origin = serve(files_in(registry))
    manifest = {"name": "local", "version": "1.0.0"}
    (package / "package.json").write_text(json.dumps(manifest))
    (package / "file").write_bytes(CONTENT)
    run("tar", "czf", registry / "local.tgz", "package")
    (registry / "local").write_text(json.dumps({
        "name": "local", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": manifest | {"dist": {"tarball": origin.url("/local.tgz")}}}}))

    run("npm", "install", "--prefix", tmp_path, "--proxy", proxy.url, "--registry", origin.url(),
        "--no-audit", "--no-update-notifier", "local")
    assert (tmp_path / "node_modules/local/file").read_bytes() == CONTENT

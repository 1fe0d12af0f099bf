"""
Clients that learn of a proxy and of what to trust from their environment alone, as a user's
programs do under `headgate run`. The benchmarks use them too.
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from ..message import response
from ..programs import program

HERE = Path(__file__).parent
WIDTH = 32
# These make one request for each name, and WIDTH of them at once.
CLIENTS = ("curl", "requests", "aiohttp", "Node", "Go", "git", "npm")
EVERY_CLIENT = (*CLIENTS, "Node's fetch", "httpx", "wget", "apt", "pip", "micromamba", "cargo",
                "uv", "Deno", "Java")
VARIABLES = {"NODE_PATH": "/usr/share/nodejs"}
NAME = re.compile(r"name\d+")


def names(count):
    return [f"name{number:02}" for number in range(count)]


def variables_to_trust(roots, directory):
    """Those with which a user would tell each client, but for Java, of a private CA."""
    (directory / "wgetrc").write_text(f"ca_certificate = {roots}")
    (directory / "apt.conf").write_text(
        f'Acquire::https::CAInfo "{roots}"; APT::Sandbox::User root;')
    files = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "DENO_CERT",
             "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "MAMBA_SSL_VERIFY"]
    return {"WGETRC": f"{directory}/wgetrc", "APT_CONFIG": f"{directory}/apt.conf",
            **dict.fromkeys(files, str(roots))}


def content(request):
    target, agent = request.target, request.get("User-Agent") or ""
    name = found[0] if (found := NAME.search(target)) else target.split("/")[1]
    if target.endswith("git-upload-pack"):
        lines = ["# service=git-upload-pack\n", f"{'1' * 40} refs/heads/{name}\0\n"]
        return "application/x-git-upload-pack-advertisement", \
            "".join(f"{len(line) + 4:04x}{line}0000" for line in lines)
    if target.endswith(".metadata"):
        return "text/plain", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    if agent.startswith(("pip/", "uv/")):
        return "text/html", \
            f'<a href="/{name}-1.0-py3-none-any.whl" data-core-metadata="true">a</a>'
    if agent.startswith("cargo"):
        value = {"dl": "https://unused.test", "name": name, "vers": "1.0.0", "deps": [],
                 "cksum": "0" * 64, "features": {}}
    elif "repodata" in target:
        value = {"packages": {f"{name}-1-0.tar.bz2": {
            "name": name, "version": "1", "build": "0", "build_number": 0}}}
    else:
        value = {"name": name, "dist-tags": {"latest": "1.0.0"},
                 "versions": {"1.0.0": {"name": name, "version": "1.0.0"}}}
    return "application/json", json.dumps(value)


def answer(request):
    """The head and the body of a response that suits whichever of the clients asked."""
    if request.target.endswith(".zst"):  # micromamba does without
        return response(404), b""
    kind, body = content(request)
    return response(200, {"Content-Type": kind, "Content-Length": len(body)}, None), body.encode()


def respond(request):
    return b"".join(answer(request))


@functools.cache
def go_program():
    directory = tempfile.TemporaryDirectory()
    subprocess.run(["go", "build", "-o", directory.name, HERE / "fetch.go"], check=True,
                   env=os.environ | {"GOCACHE": f"{directory.name}/cache", "GOPROXY": "off"})
    return directory  # which lasts as long as it is cached


def cargo(base, wanted, directory):
    """rustup's stand-ins would look for the toolchain in the test's home."""
    program("cargo")
    tools = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip() + "/bin"
    (directory / "Cargo.toml").write_text(
        '[package]\nname = "a"\nedition = "2021"\n[lib]\npath = "a.rs"\n[dependencies]\n' +
        "".join(f'{name} = {{ version = "1", registry = "own" }}\n' for name in wanted))
    return ["env", f"CARGO_REGISTRIES_OWN_INDEX=sparse+{base}/", "sh", "-c",
            'cd "$0" && PATH=$1:$PATH cargo generate-lockfile && cat Cargo.lock', directory, tools]


def command(client, base, wanted, directory):
    """Asks base for each name, WIDTH or more at a time, and prints each name it gets."""
    urls = [f"{base}/{name}" for name in wanted]
    (directory / "names").write_text("\n".join(wanted))
    (directory / "package.json").write_text(
        json.dumps({"dependencies": dict.fromkeys(wanted, "*")}))
    each = ["xargs", "-a", directory / "names", "-I{}", f"-P{WIDTH}"]
    return list(map(str, {
        "curl": lambda: ["curl", "-sSf", "--no-progress-meter", "--parallel", *urls],
        "requests": lambda: [sys.executable, HERE / "fetch_with_requests.py", *urls],
        "aiohttp": lambda: [sys.executable, HERE / "fetch_with_aiohttp.py", *urls],
        "httpx": lambda: [sys.executable, HERE / "fetch_with_httpx.py", *urls],
        "Node": lambda: ["node", HERE / "get.js", *urls],
        "Node's fetch": lambda: ["node", HERE / "fetch.js", *urls],
        "Deno": lambda: ["env", "DENO_NO_UPDATE_CHECK=1", program("deno"), "run", "--allow-net",
                         HERE / "fetch.js", *urls],
        "Go": lambda: [f"{go_program().name}/fetch", *urls],
        "Java": lambda: ["java", "-XX:TieredStopAtLevel=1", HERE / "Fetch.java", *urls],
        "git": lambda: [*each, "git", "ls-remote", base + "/{}"],
        "wget": lambda: [*each, "wget", "--no-verbose", "--output-document=-", base + "/{}"],
        "apt": lambda: [*each, "sh", "-c", '"$@" >&2 && cat "$0"', directory / "{}",
                        "/usr/lib/apt/apt-helper", "download-file", base + "/{}", directory / "{}"],
        "pip": lambda: [*each, sys.executable, "-m", "pip", "--disable-pip-version-check", "index",
                        "versions", "--retries=0", f"--index-url={base}", "{}"],
        "micromamba": lambda: [*each, program("micromamba"), "search", "--override-channels",
                               "--channel", base + "/{}", "{}"],
        "uv": lambda: [program("uv"), "pip", "compile", "--python", sys.executable, "--index-url",
                       base, directory / "names"],
        "cargo": lambda: cargo(base, wanted, directory),
        "npm": lambda: ["sh", "-c", '"$@"; [ $? = 1 ]', "sh",  # 1 says that something is outdated
                        "npm", "outdated", "--prefix", directory, "--registry", base,
                        "--maxsockets", WIDTH, "--no-update-notifier", "--fetch-retries=0"],
    }[client]()))

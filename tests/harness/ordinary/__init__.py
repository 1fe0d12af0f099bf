"""
Clients that learn of a proxy and of what to trust from their environment alone, as a user's
programs do under `headgate run`. The benchmarks use them too.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from ..message import response

HERE = Path(__file__).parent
CLIENTS = ("curl", "requests", "aiohttp", "Node", "Go", "git", "npm")
WIDTH = 32
VARIABLES = {"NODE_PATH": "/usr/share/nodejs"}


def answer(request):
    """The head and the body of a response that suits whichever of the clients asked."""
    name = request.target.split("/")[1]
    kind, body = "application/json", json.dumps({
        "name": name, "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {"name": name, "version": "1.0.0"}}})
    if request.target.endswith("git-upload-pack"):
        kind = "application/x-git-upload-pack-advertisement"
        lines = ["# service=git-upload-pack\n", f"{'1' * 40} refs/heads/{name}\0\n"]
        body = "".join(f"{len(line) + 4:04x}{line}0000" for line in lines)
    return response(200, {"Content-Type": kind, "Content-Length": len(body)}, None), body.encode()


def command(client, base, names, directory):
    """Asks for base/NAME for each name, WIDTH or more at a time, and prints each name it gets."""
    urls = [f"{base}/{name}" for name in names]
    if client == "Go":
        subprocess.run(["go", "build", "-o", directory, HERE / "fetch.go"], check=True,
                       env=os.environ | {"GOCACHE": f"{directory}/cache", "GOPROXY": "off"})
    (directory / "urls").write_text("\n".join(urls))
    (directory / "package.json").write_text(json.dumps({"dependencies": dict.fromkeys(names, "*")}))
    return list(map(str, {
        "curl": ["curl", "-sSf", "--no-progress-meter", "--http2", "--parallel", *urls],
        "requests": [sys.executable, HERE / "fetch_with_requests.py", *urls],
        "aiohttp": [sys.executable, HERE / "fetch_with_aiohttp.py", *urls],
        "Node": ["node", HERE / "fetch.js", *urls],
        "Go": [directory / "fetch", *urls],
        "git": ["xargs", "-a", directory / "urls", "-n1", f"-P{WIDTH}", "git", "ls-remote"],
        "npm": ["sh", "-c", '"$@"; [ $? = 1 ]', "sh",  # 1 says that something is outdated
                "npm", "outdated", "--prefix", directory, "--registry", base,
                "--maxsockets", WIDTH, "--no-update-notifier"],
    }[client]))

"""The snippets, as they are, with the real programs and a daemon on the default port."""

import re
import shlex
import subprocess

import pytest

from harness import PATIENCE, ROOT, response

CONTRIB = ROOT / "contrib"


def unit_environment():
    lines = re.findall(r"^Environment=(.*)", (CONTRIB / "systemd-service.conf").read_text(), re.M)
    return shlex.split(" ".join(lines))


CLIENTS = {
    "shell": lambda url: ["sh", "-c", '. "$0" && curl -s "$1"', CONTRIB / "shell.sh", url],
    "service": lambda url: ["env", *unit_environment(), "curl", "-s", url],
    "apt": lambda url: ["/usr/lib/apt/apt-helper", "-c", CONTRIB / "apt.conf",
                        "-o", "APT::Sandbox::User=root", "download-file", url + "file", "file"],
    "git": lambda url: ["git", "-c", f"include.path={CONTRIB / 'gitconfig'}", "ls-remote", url],
    "npm": lambda url: ["npm", f"--userconfig={CONTRIB / 'npmrc'}", "--no-update-notifier",
                        f"--registry={url}", "ping"],
}


@pytest.mark.parametrize("client", CLIENTS)
def test_far_names_go_through_it_and_local_ones_do_not(network, headgate, http_origin, environment,
                                                       tmp_path, client):
    headgate(listen="127.0.0.1:6405")
    had_via = set()

    def respond(request):
        had_via.add(bool(request.get("Via")))
        return response(body="" if client == "git" else "{}")

    for address in ("127.0.0.1", "::1"):  # some clients try only one of localhost's
        http_origin(respond, address=address, port=80)
    for name, is_proxied in [("origin.test", True), ("localhost", False)]:
        had_via.clear()
        (tmp_path / "file").unlink(missing_ok=True)
        subprocess.run(CLIENTS[client](f"http://{name}/"), env=environment, cwd=tmp_path,
                       timeout=3 * PATIENCE, check=True)
        assert had_via == {is_proxied}

"""Which file is read, and what `run` takes from the system's."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE


@pytest.fixture
def with_system_file(network, environment):
    """Runs a command in a mount namespace in which the system's file has the given text."""
    path = re.search(rb"\0(/[^\0]*)/headgate/headgate\.conf\0", BINARY.read_bytes())[1].decode()
    if path == "/etc" or not Path(path).is_dir():
        pytest.skip(f"{path} cannot be covered")
    script = ('mount -t tmpfs none "$0" && mkdir "$0/headgate" && '
              'echo "$1" > "$0/headgate/headgate.conf" && shift && exec "$@"')

    def run(text, *args):
        return subprocess.run(
            ["unshare", "--mount", "sh", "-c", script, path, text, BINARY, *args],
            env=environment, text=True, capture_output=True, timeout=PATIENCE)

    return run


def test_a_named_file_comes_first_then_the_users_then_the_systems(with_system_file, environment,
                                                                  tmp_path):
    def limit(*args):
        output = with_system_file("max_requests = 11;", "check", *args).stdout
        return re.search(r"max_requests = (\d+)", output)[1]

    assert limit() == "11"
    environment["XDG_CONFIG_HOME"] = str(tmp_path)
    (tmp_path / "headgate").mkdir()
    (tmp_path / "headgate/headgate.conf").write_text("max_requests = 12;")
    assert limit() == "12"
    assert limit("-c", "/dev/null") == "64"


def test_run_leaves_the_services_own_files_alone(with_system_file, tmp_path):
    text = ('max_requests = 11; access_log = "/nowhere/log"; '
            'access = { password_file = "/nowhere/passwords"; };')
    fetch_status = ["--", "sh", "-c", 'curl -qs --noproxy "*" "$http_proxy/status"']
    assert '"max_requests":11' in with_system_file(text, "run", *fetch_status).stdout

    (tmp_path / "own.conf").write_text(text)
    assert "/nowhere/passwords" in with_system_file(text, "check").stderr
    assert "/nowhere/log" in with_system_file(text, "run", "-c", tmp_path / "own.conf",
                                              *fetch_status).stderr

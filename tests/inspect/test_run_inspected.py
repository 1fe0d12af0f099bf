"""Real programs under `headgate run --inspect`, and what they are given to trust."""

import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness import BINARY, Wire, in_background, ordinary, request, response, wait_until
from harness.proxy import config_text
from inspecting import EVERY_HOST, are_the_systems_roots, certificates_in

REPLACING = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE",
             "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"]
ADDING = ["NODE_EXTRA_CA_CERTS", "DENO_CERT", "HEADGATE_CA"]
SHOW_FILES = """import json, os, sys
print(json.dumps({name: open(os.environ[name]).read() for name in sys.argv[1:]}))"""


@pytest.fixture
def run(cli, environment, ca, tmp_path):
    """The test CA is known to the proxy but not to the command."""
    def run_command(*command, env={}, status=0, **settings):
        path = tmp_path / "headgate.conf"
        path.write_text(config_text({"upstream": {"ca_file": ca.file}} | settings))
        result = cli("run", "-c", path, "--inspect", "--", *command, cwd=tmp_path, timeout=150,
                     env=environment | ordinary.VARIABLES | env)
        assert result.returncode == status, result.stderr
        return result

    return run_command


@pytest.fixture
def site(http_origin, network, ca):
    return lambda respond=None: http_origin(respond, name="a.test", tls=ca.server_context("a.test"))


@pytest.fixture
def bundles(run):
    def read(**variables):
        shown = run(sys.executable, "-c", SHOW_FILES, *REPLACING, *ADDING, env=variables).stdout
        return {name: set(certificates_in(text)) for name, text in json.loads(shown).items()}

    return read


def waiting_calls(url_file):
    authority = url_file.read_text().strip().removeprefix("http://") if url_file.exists() else ""
    if not authority:
        return 0
    with Wire.to(("127.0.0.1", int(authority.partition(":")[2]))) as wire:
        wire.send(request("GET", "/status", {"Host": authority}))
        return json.loads(wire.read_response().body)["queued"]


@pytest.mark.parametrize("client", ordinary.CLIENTS)
def test_a_client_is_held_to_five_while_answers_pause(run, site, tmp_path, client):
    go_on = threading.Event()

    def respond(seen):
        head, body = ordinary.answer(seen)
        yield head + body[:2]
        go_on.wait()
        yield body[2:]

    origin = site(respond)
    names = [f"name{number:02}" for number in range(ordinary.WIDTH)]
    running = in_background(run, "sh", "-c", 'echo "$https_proxy" > url; exec "$@"', "sh",
                            *ordinary.command(client, origin.url(""), names, tmp_path))
    try:
        wait_until(lambda: running.done() or waiting_calls(tmp_path / "url") == len(names) - 5
                   and origin.peak >= 5, "all but five calls to wait", 60)
    finally:
        go_on.set()
    result = running.result()
    assert sorted(set(re.findall(r"name\d\d", result.stdout))) == names
    assert (origin.peak, len(origin.requests)) == (5, len(names))
    assert "certificate" not in result.stderr


def test_requests_that_would_share_one_http2_connection_are_held_too(run, tls_origin):
    origin = tls_origin("Go")
    run("curl", "-sSf", "--http2", "--parallel", *[origin.url(delay=0.1, pause=0.1)] * 32)
    counts = origin.take_counts()
    assert (counts["requests"], counts["peak"]) == (32, 5)


def test_a_429_is_retried_unseen(run, site):
    answers = iter([response(429, {"Retry-After": 0}), response(body="content")])
    origin = site(lambda _: next(answers))
    assert run("curl", "-sSf", origin.url(), hosts=[{"match": "*", "retries": 1}]).stdout == \
        "content"


def test_a_rule_exempts_a_host_whose_own_certificate_is_then_trusted_as_before(run, site, ca):
    shown = run("curl", "-sSfv", site().url(), env={"CURL_CA_BUNDLE": str(ca.file)},
                hosts=[{"match": "a.test", "inspect": False}]).stderr
    assert f"issuer: CN={ca.name}" in shown


@pytest.mark.parametrize("command, status", [
    (["curl", "-sS"], 60), (["git", "ls-remote"], 128), (["wget"], 5),
], ids=["curl", "git", "wget"])
def test_a_program_that_rejects_the_certificate_gets_advice(run, site, command, status):
    forget = [f"--unset={name}" for name in [*REPLACING, "SYSTEM_WGETRC"]]
    result = run("env", *forget, *command, site().url(), status=status)
    assert re.search(r"a\.test: a client .*\$HEADGATE_CA.* inspect = false", result.stderr)


def test_each_variable_gives_the_usual_roots_and_the_ca(bundles):
    seen = bundles()
    own, = seen["HEADGATE_CA"]
    system = seen["SSL_CERT_FILE"] - {own}
    assert are_the_systems_roots(system)
    assert seen == dict.fromkeys(REPLACING, system | {own}) | dict.fromkeys(ADDING, {own})
    assert bundles()["HEADGATE_CA"] != {own}


@pytest.mark.parametrize("variable, readers", [
    ("SSL_CERT_FILE", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "CARGO_HTTP_CAINFO"]),
    ("CURL_CA_BUNDLE", ["CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"]),
    ("GIT_SSL_CAINFO", ["GIT_SSL_CAINFO"]),
    ("NODE_EXTRA_CA_CERTS", ["NODE_EXTRA_CA_CERTS"]),
], ids=lambda value: value if isinstance(value, str) else "")
def test_roots_that_the_user_chose_are_kept(bundles, ca, variable, readers):
    seen = bundles(**{variable: str(ca.file)})
    expected = {*certificates_in(ca.file.read_text()), *seen["HEADGATE_CA"]}
    assert [name for name in seen if seen[name] == expected] == readers


def test_readers_that_ignore_the_users_choice_keep_the_systems_roots(bundles, ca):
    seen = bundles(SSL_CERT_FILE=str(ca.file))
    for name in ("REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE", "GIT_SSL_CAINFO"):
        assert seen[name] > seen["SSL_CERT_FILE"] and are_the_systems_roots(seen[name])


def test_so_are_roots_in_a_directory(bundles, ca, tmp_path):
    (tmp_path / "roots").mkdir()
    shutil.copy(ca.file, tmp_path / "roots")
    subprocess.run(["openssl", "rehash", tmp_path / "roots"], check=True)
    seen = bundles(REQUESTS_CA_BUNDLE=str(tmp_path / "roots"))
    assert seen["REQUESTS_CA_BUNDLE"] == {*certificates_in(ca.file.read_text()),
                                          *seen["HEADGATE_CA"]}


def test_no_inspect_beats_the_rules_and_leaves_the_variables_alone(cli, environment, site, ca,
                                                                   tmp_path):
    (tmp_path / "conf").write_text(config_text({"hosts": EVERY_HOST}))
    result = cli("run", "-c", tmp_path / "conf", "--no-inspect", "sh", "-c", 'env; curl -sSfv "$0"',
                 site().url(), env=environment | {"CURL_CA_BUNDLE": str(ca.file)})
    assert f"issuer: CN={ca.name}" in result.stderr
    assert [line for line in result.stdout.splitlines() if line.split("=")[0] in REPLACING + ADDING
            ] == [f"CURL_CA_BUNDLE={ca.file}"]
    assert cli("run", "--inspect", "--no-inspect", "true").returncode == 2


def test_the_key_is_in_no_file_and_nothing_is_left(run, site, environment, tmp_path):
    """The command looks into every file that the proxy has open or has written for it."""
    look = """curl -sSf "$0" >/dev/null && echo "${HEADGATE_CA%/*}" &&
        find -L /proc/$PPID/fd "${HEADGATE_CA%/*}" -maxdepth 1 -type f |
        xargs grep -ah -e ---BEGIN"""
    folder, files = run("sh", "-c", look, site().url(),
                        inspect={"ca_dir": tmp_path / "ca"}).stdout.split("\n", 1)
    assert set(files.splitlines()) == {"-----BEGIN CERTIFICATE-----"}
    assert not Path(folder).exists()
    assert not (tmp_path / "ca").exists()
    assert not [path for path in Path(environment["HOME"]).rglob("*") if path.is_file()]


def test_a_run_inside_a_run_trusts_the_outer_one(run, site):
    inner = [BINARY, "run", "--inspect", "--", "curl", "-sSf", site().url("/a")]
    result = run(*inner)
    assert result.stdout == "/a" and result.stderr.count("headgate: 1 call") == 2

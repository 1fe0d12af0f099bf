"""Node follows the proxy under `run`, also in releases that ignore the variables."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import free_port, response, wait_until
from harness.ordinary.users import User

BODY = "x" * 3_000_000
PRELUDE = """
    const url = process.argv[1], body = 'x'.repeat(3e6), web = require(url.split(':')[0]);
    const show = (response) => response.pipe(process.stdout);
    const print = (response) => response.text().then((text) => process.stdout.write(text));
"""
PROGRAMS = {
    "request": "web.request(url, {method: 'POST'}, show).end(body)",
    "own agent": "web.request(url, {method: 'POST', agent: new web.Agent({keepAlive: true})}, show)"
                 ".end(body)",
    "no agent": "web.request(url, {method: 'POST', agent: false}, show).end(body)",
    "listed fields": "web.request(url, {method: 'POST', agent: false, "
                     "headers: ['Host', new URL(url).host]}, show).end(body)",
    "expect": "const r = web.request(url, {method: 'POST', headers: {Expect: '100-continue'}}, "
              "show); r.end(body)",
    "fetch": "fetch(url, {method: 'POST', body}).then(print)",
    "fetch a Request": "fetch(new Request(url, {method: 'POST', body})).then(print)",
    "fetch a stream": "fetch(url, {method: 'POST', body: new Blob([body]).stream(), "
                      "duplex: 'half'}).then(print)",
    "child": "require('child_process').spawn(process.execPath, ['-e', `fetch('${url}', "
             "{method: 'POST', body: 'x'.repeat(3e6)}).then((r) => r.text())"
             ".then((t) => process.stdout.write(t))`], {stdio: 'inherit'})",
}


@pytest.fixture
def node(headgate, environment, tmp_path, network, ca):
    user = User("run", headgate, environment, tmp_path)
    return lambda program, url, **options: user.run(
        "node", "-e", PRELUDE + program, url, env={"NODE_EXTRA_CA_CERTS": str(ca.file)}, **options)


@pytest.fixture(params=["http", "https"])
def site(request, http_origin, ca):
    tls = ca.server_context("a.test") if request.param == "https" else None
    return lambda respond=None, **options: http_origin(respond, name="a.test", tls=tls, **options)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_request_goes_through_whole_and_the_program_ends(node, site, program):
    origin = site(lambda seen: response(body=seen.body))
    result = node(PROGRAMS[program], origin.url("/a?b=$&"))
    assert hashlib.md5(result.stdout.encode()).digest() == hashlib.md5(BODY.encode()).digest()
    assert "  a.test " in result.stderr
    assert (origin.targets, origin.requests[0].get("Host")) == (["/a?b=$&"], origin.authority)


def test_fetch_follows_a_redirect_through_it(node, site, http_origin):
    last = http_origin(name="last.test")
    first = site(lambda _: response(307, {"Location": last.url("/last")}))
    result = node("fetch(url, {method: 'POST', body: 'a'}).then(print)", first.url())
    assert (result.stdout, last.requests[0].body) == ("/last", b"a")
    assert "  last.test " in result.stderr


def test_time_outs_and_aborts_work(node, site):
    origin = site(held=True)
    result = node("""const r = web.get(url, {timeout: 100}).on('error', () => {});
        r.on('timeout', () => { console.log('timeout'); r.destroy(); });
        fetch(url, {signal: AbortSignal.timeout(200)}).catch((e) => console.log(e.name))""",
                  origin.url())
    assert sorted(result.stdout.split()) == ["TimeoutError", "timeout"]


def test_certificates_are_still_checked(node, http_origin, ca):
    origin = http_origin(name="a.test", tls=ca.server_context("other.test"))
    result = node("web.get(url).on('error', (e) => console.log(e.code));"
                  "fetch(url).catch((e) => console.log(e.cause.code))", origin.url())
    assert result.stdout.split() == ["ERR_TLS_CERT_ALTNAME_INVALID"] * 2


def test_a_tunnel_that_fails_is_an_error(node):
    result = node("web.get(url).on('error', () => console.log('failed'))",
                  f"https://a.test:{free_port()}/")
    assert result.stdout == "failed\n" and "connect_failed" in result.stderr


def test_other_connections_are_left_alone(node, http_origin, ca, tmp_path):
    origin = http_origin(name="a.test", tls=ca.server_context("a.test"))
    result = node(f"""const tls = require('tls').connect({origin.port}, 'a.test', () => tls.end());
        const server = require('http').createServer((_, r) => r.end('unix')).listen('socket', () =>
            require('http').get({{socketPath: 'socket', agent: false}}, (r) => {{
                show(r); server.close(); }}))""", origin.url())
    assert result.stdout == "unix" and "nothing came through" in result.stderr


def test_the_users_options_stay(cli, environment):
    assert cli("run", "node", "-p", "process.title",
               env=environment | {"NODE_OPTIONS": "--title=mine"}).stdout == "mine\n"


@pytest.fixture
def restricted():
    known = subprocess.check_output(["node", "--help"], text=True)
    flag = "--permission" if " --permission " in known else "--experimental-permission"
    if flag not in known:
        pytest.skip("this Node has no permissions")
    return f"node {flag} -p 6*7"


@pytest.mark.parametrize("way", ["directly", "by a shell", "by a script", "by npm"])
def test_a_program_that_may_read_no_files_still_runs(cli, restricted, tmp_path, way):
    (tmp_path / "package.json").write_text(json.dumps({"scripts": {"test": restricted}}))
    (tmp_path / "script").write_text(f"#!/bin/sh\n{restricted}\n")
    (tmp_path / "script").chmod(0o755)
    command = {"directly": restricted.split(), "by a shell": ["sh", "-c", restricted],
               "by a script": ["./script"],
               "by npm": ["npm", "--silent", "--no-update-notifier", "test"]}[way]
    assert cli("run", *command, cwd=tmp_path).stdout == "42\n"


def test_a_flag_that_only_begins_like_that_changes_nothing(headgate, environment, tmp_path,
                                                           network, http_origin):
    result = User("run", headgate, environment, tmp_path).run(
        "node", "-e", "fetch(process.argv[1])", http_origin(name="a.test").url(),
        "--permission-mode")
    assert "  a.test " in result.stderr


def test_a_process_that_outlives_the_run_keeps_its_files(cli, tmp_path):
    """And they are swept once it has gone."""
    os.mkfifo(tmp_path / "go")
    script = """(read go < go; test -s "$SSL_CERT_FILE" && node -p tls.connect.name >out) >&- 2>&- &
        echo "${HEADGATE_CA%/*}" """
    folder = Path(cli("run", "sh", "-c", script, cwd=tmp_path).stdout.strip())
    cli("run", "true")
    (tmp_path / "go").write_text("\n")
    wait_until(lambda: cli("run", "true") and not folder.exists(), "the sweep")
    assert (tmp_path / "out").read_text() == "connect\n"

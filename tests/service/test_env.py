"""headgate env."""

import contextlib
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BINARY, PATIENCE, ordinary, wait_until
from harness.ordinary.users import User
from harness.tls import Authority

EVERY_HOST = [{"match": "*", "inspect": True}]
LOCAL = "localhost,127.0.0.1,::1,.localhost,.local"
SHELLS = {"sh": 'eval "$("$headgate" env {})"', "bash": 'eval $("$headgate" env {})',
          "fish": "$headgate env --shell fish {} | source"}

pytestmark = pytest.mark.usefixtures("network")


def after(*options, env, shell="sh", wrapper=(), binary=BINARY):
    """The variables of a shell that has taken in `headgate env` with each of the options."""
    script = "; and " if shell == "fish" else " && "
    script = script.join([*map(SHELLS[shell].format, options), "env -0"])
    result = subprocess.run([*wrapper, shell, "-c", script], capture_output=True, text=True,
                            cwd="/", env=env | {"headgate": str(binary)}, timeout=3 * PATIENCE)
    assert (result.returncode, result.stderr) == (0, "")
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)


def test_it_names_the_daemon_and_marks_the_way_for_https(headgate):
    proxy = headgate(listen="0.0.0.0:0", access={"clients": "*"})
    variables = after("", env=proxy.env)
    assert variables["http_proxy"] == variables["HTTP_PROXY"] == f"http://127.0.0.1:{proxy.port}"
    assert variables["https_proxy"] == variables["HTTPS_PROXY"]
    assert re.fullmatch(rf"http://ca-[0-9a-f]{{8}}:x@127.0.0.1:{proxy.port}",
                        variables["https_proxy"])
    assert variables["no_proxy"] == variables["NO_PROXY"] == LOCAL
    assert Path(variables["HEADGATE_CA"]).read_text() == proxy.command("ca").stdout


def test_a_daemon_that_inspects_nothing_needs_no_trust(headgate):
    proxy = headgate(listen="[::1]:0", hosts=[{"match": "*", "inspect": False}])
    variables = after("", env=proxy.env)
    assert variables["https_proxy"] == proxy.url and "SSL_CERT_FILE" not in variables


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("hosts", [[], EVERY_HOST], ids=["auto", "inspecting"])
def test_twice_is_once_and_unset_undoes_it(headgate, ca, tmp_path, shell, hosts):
    odd = tmp_path / "it's \\ $(odd) `x` \"roots\""
    shutil.copy(ca.file, odd)
    own = headgate(hosts=hosts).env | {
        "no_proxy": "corp.example,localhost", "https_proxy": "http://parent.test:1",
        "CURL_CA_BUNDLE": str(odd), "JAVA_TOOL_OPTIONS": "-Xmx1g", "SSL_CERT_DIR": str(tmp_path)}
    once = after("", env=own, shell=shell)
    assert once["no_proxy"] == "corp.example," + LOCAL
    assert once == after("", "", env=own, shell=shell)
    assert after("", "", "--unset", env=own, shell=shell) == after(env=own, shell=shell) != once


def test_what_the_user_changes_afterwards_is_the_users(headgate, ca):
    changed = after("", env=headgate().env) | {"SSL_CERT_FILE": str(ca.file)}
    assert Path(after("", env=changed)["SSL_CERT_FILE"]).read_text().count("BEGIN") == 2
    assert after("--unset", env=changed)["SSL_CERT_FILE"] == str(ca.file)


def test_unset_needs_no_daemon_and_also_removes_what_was_set_by_hand(environment):
    by_hand = {"http_proxy": "http://127.0.0.1:6405", "NO_PROXY": LOCAL}
    assert after("--unset", env=environment | by_hand) == after(env=environment)


def test_failures_print_nothing_for_the_shell(cli):
    for options, status, complaint in [([], 1, "no daemon is running"),
                                       (["--shell", "csh"], 2, "--shell must be")]:
        result = cli("env", *options)
        assert (result.returncode, result.stdout) == (status, "") and complaint in result.stderr


def test_it_finds_the_daemon_that_a_file_names(headgate, new_home, environment):
    proxy = headgate(control_socket=new_home() / "control")
    assert after(f"-c {proxy.config_path}", env=environment)["http_proxy"] == proxy.url


def test_a_login_is_kept(headgate, tmp_path):
    subprocess.run(["htpasswd", "-cbB", tmp_path / "passwords", "al@ice", "p:w"], check=True)
    proxy = headgate(access={"password_file": tmp_path / "passwords"})
    assert "wants a password" in proxy.command("env").stderr
    own = proxy.env | {"https_proxy": f"http://al%40ice:p:w@localhost:{proxy.port}"}
    once = after("", env=own)
    assert once["http_proxy"] == f"http://al%40ice:p:w@{proxy.authority}"
    assert re.fullmatch(rf"http://al%40ice\+ca-\w{{8}}:p:w@{proxy.authority}", once["https_proxy"])
    again = after("", env=proxy.env | {"https_proxy": once["https_proxy"]})
    assert again["https_proxy"] == once["https_proxy"]
    proxy.stop()


@pytest.mark.parametrize("change", ["rewritten", "replaced", "while stopped"])
def test_the_files_outlive_the_daemon_and_follow_the_roots(headgate, ca, tmp_path, change):
    roots, new = tmp_path / "roots.pem", Authority(tmp_path)
    shutil.copy(ca.file, roots)
    proxy = headgate(env={"SSL_CERT_FILE": str(roots)}, hosts=EVERY_HOST)
    variables = after("", env=proxy.env)
    bundle, own = Path(variables["SSL_CERT_FILE"]), Path(variables["HEADGATE_CA"]).read_text()
    assert bundle.read_text() == ca.file.read_text() + own

    added = new.file.read_text()
    expected = added + own
    if change == "while stopped":
        proxy.stop()
    (Path.rename if change == "replaced" else shutil.copy)(new.file, roots)
    if change == "while stopped":
        proxy = headgate(env=proxy.env)
    wider = Path(variables["REQUESTS_CA_BUNDLE"])
    wait_until(lambda: bundle.read_text() == expected and added in wider.read_text(), "new roots")
    proxy.stop()
    assert bundle.read_text() == expected


def test_a_folder_that_others_can_write_is_not_used(headgate):
    folder = Path(after("", env=headgate().env)["HEADGATE_CA"]).parent
    folder.chmod(0o777)
    try:
        assert Path(after("", env=headgate().env)["HEADGATE_CA"]).parent != folder
    finally:
        folder.chmod(0o755)


@pytest.mark.parametrize("name", ["a b", "o'brien", 'a"b', "a:b"])
def test_java_starts_whatever_the_home_is_called(headgate, name):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as parent:
        Path(parent).chmod(0o755)
        proxy = headgate(hosts=EVERY_HOST, env={"XDG_STATE_HOME": f"{parent}/{name}"})
        variables = after("", env=proxy.env | {"no_proxy": "it's.test", "SSL_CERT_DIR": parent})
        assert all(Path(path).is_dir() for path in variables["SSL_CERT_DIR"].split(":"))
        subprocess.run(["java", "-version"], env=variables, check=True)


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="needs systemd-tmpfiles")
def test_the_files_are_not_cleared_away_for_others_to_replace(headgate):
    roots = Path(after("", env=headgate().env)["SSL_CERT_FILE"])
    (roots.parent / "litter").touch()
    subprocess.run(["systemd-tmpfiles", "--clean", "-"], input=f"e {roots.parent} - - - 0",
                   text=True, check=True)
    assert roots.exists() and not (roots.parent / "litter").exists()


def test_with_a_home_that_cannot_be_written_it_says_why_and_gives_no_mark(headgate, new_home):
    home = new_home()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "none", home], check=True)
    try:
        proxy = headgate(env={"XDG_STATE_HOME": f"{home}/state"})
        assert after("", env=proxy.env)["https_proxy"] == proxy.url
        assert "cannot be opened: Read-only file system" in proxy.log
    finally:
        subprocess.run(["umount", home], check=True)


@pytest.fixture
def service(headgate):
    """The system's, in directories that are empty and this test's own."""
    with contextlib.ExitStack() as stack:
        for directory in ("/run", "/var/lib"):
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", directory],
                           check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", directory], check=True)
        proxy = headgate(env={"RUNTIME_DIRECTORY": "/run/headgate",
                              "STATE_DIRECTORY": "/var/lib/headgate"})
        proxy.status()
        yield proxy


def test_a_user_who_may_not_steer_the_service_gets_its_files(service):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    if subprocess.run([*nobody, "true"]).returncode != 0:
        pytest.skip("only root can change its user")
    variables = after("", env={"PATH": service.env["PATH"], "HOME": "/nonexistent"}, wrapper=nobody,
                      binary=shutil.copy(BINARY, "/run/program"))
    assert variables["http_proxy"] == service.url
    for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
        assert variables[name].startswith("/var/lib/headgate/clients/")


def test_but_not_from_a_folder_that_is_not_the_services(service):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    if subprocess.run(["chown", "1", "/var/lib/headgate/clients"]).returncode != 0:
        pytest.skip("only root can give a folder away")
    variables = after("", env={"PATH": service.env["PATH"], "HOME": "/nonexistent"}, wrapper=nobody,
                      binary=shutil.copy(BINARY, "/run/program"))
    assert variables["SSL_CERT_FILE"].startswith("/var/tmp/headgate-65534/")


def test_a_service_that_rests_counts_while_its_socket_is_open(service, cli, environment):
    service.stop()
    assert "no daemon is running" in cli("env").stderr
    with socket.create_server(service.address):
        assert after("", env=environment)["http_proxy"] == service.url


@pytest.mark.parametrize("client", [each for each in ordinary.EVERY_CLIENT
                                    if each != "Java" and not each.startswith("Node")])
def test_the_mark_troubles_no_client(headgate, environment, http_origin, ca, new_home, client):
    origin = http_origin(ordinary.respond, name="a.test", tls=ca.server_context("a.test"))
    user = User("env", headgate, environment, new_home())
    result = user.run(*ordinary.command(client, origin.url(""), ["name00"], user.directory),
                      env=ordinary.variables_to_trust(ca.file, new_home()))
    assert "name00" in result.stdout and user.daemon.host_status("a.test")
    assert not any(seen.get("Authorization") for seen in origin.requests)
    # These repeat any login for a proxy inside the tunnel, which is why the mark is no secret.
    assert client in ("apt", "Deno") or not origin.requests[0].get("Proxy-Authorization")

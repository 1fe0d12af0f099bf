"""Under `run` and after `env`, real programs trust the CA, and all that they trusted before."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ordinary
from harness.ordinary.users import WAYS, User
from harness.tls import Authority

EXEMPT = [{"match": "own.test", "inspect": False}]


@pytest.fixture(params=WAYS)
def new_user(request, headgate, environment, new_home, network, ca):
    """The test CA is known to the proxy but not to the commands."""
    def make(upstream={"ca_file": ca.file}, inspect=True, **settings):
        return User(request.param, headgate, environment, new_home(), inspect, upstream=upstream,
                    **settings)

    return make


@pytest.fixture(scope="module")
def own_ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("own"))


@pytest.fixture
def inspected(http_origin, ca):
    return http_origin(ordinary.respond, name="a.test", tls=ca.server_context("a.test"))


@pytest.fixture
def private(http_origin, own_ca):
    """An origin whose CA only the user knows."""
    return http_origin(ordinary.respond, name="own.test", tls=own_ca.server_context("own.test"))


@pytest.fixture
def hashed(own_ca, tmp_path):
    (tmp_path / "hashed").mkdir()
    shutil.copy(own_ca.file, tmp_path / "hashed")
    subprocess.run(["openssl", "rehash", tmp_path / "hashed"], check=True)
    return tmp_path / "hashed"


def fetch(user, client, origin, **variables):
    """Node 20 follows the proxy variables only under `run`."""
    if client.startswith("Node") and hasattr(user, "daemon"):
        command = ["node", ordinary.HERE / "fetch_with_undici.js", origin.url("/name00")]
    else:
        name = "name01" if origin.name == "own.test" else "name00"
        command = ordinary.command(client, origin.url(""), [name], user.directory)
    result = user.run(*command, env={name: str(value) for name, value in variables.items()})
    assert ordinary.NAME.search(result.stdout) and origin.requests, result.stderr
    assert "goes without" not in result.stderr
    return result


@pytest.mark.parametrize("client", ordinary.EVERY_CLIENT)
def test_a_client_needs_no_glue(new_user, inspected, client):
    fetch(new_user(), client, inspected)


SETTINGS = {
    "npm": (".npmrc", "; mine\r\ncafile = {}\r\n"),
    "git": (".gitconfig", '[http "https://own.test:{port}"]\n\tsslCAInfo = "{}"\n'),
    "wget": (".wgetrc", "ca-certificate={}\n"),
    "pip": (".pip/pip.conf", "[global]\nclient-cert =\ncert = {}\n"),
    "cargo": (".cargo/config.toml", "http.cainfo = '{}' # mine\n"),
    "micromamba": (".condarc", "ssl_verify: {}\n"),
    "apt": ("apt.conf", 'Acquire::https::CaInfo "{}";\nAPT::Sandbox::User "root";\n'),
}


@pytest.mark.parametrize("client", SETTINGS)
def test_roots_in_a_clients_settings_are_kept(new_user, inspected, private, own_ca, client):
    user = new_user(hosts=EXEMPT)
    home = Path(user.environment["HOME"])
    name, text = SETTINGS[client]
    (home / name).parent.mkdir(exist_ok=True)
    (home / name).write_text(text.format(own_ca.file, port=private.port))
    for origin in (inspected, private):
        fetch(user, client, origin, APT_CONFIG=home / "apt.conf")


def test_so_are_those_in_a_file_that_git_includes(new_user, private, own_ca):
    user = new_user(hosts=EXEMPT)
    home = Path(user.environment["HOME"])
    shutil.copy(own_ca.file, home / "my roots.pem")
    (home / ".gitconfig").write_text("[include]\n\tpath = work\n")
    (home / "work").write_text("[http]\n\tsslcainfo = ~/my roots.pem\n")
    fetch(user, "git", private)


@pytest.mark.parametrize("kind", ["JKS", "PKCS12"])
def test_so_are_those_in_javas_store(new_user, inspected, private, own_ca, tmp_path, kind):
    subprocess.run(["keytool", "-importcert", "-noprompt", "-file", own_ca.file, "-storetype", kind,
                    "-keystore", tmp_path / "store", "-storepass", "secret"], check=True)
    options = f"-Djavax.net.ssl.trustStore={tmp_path}/store " \
        "-Djavax.net.ssl.trustStorePassword=secret"
    user = new_user(hosts=EXEMPT)
    for origin in (inspected, private):
        fetch(user, "Java", origin, JAVA_TOOL_OPTIONS=options)


@pytest.mark.parametrize("client, variable", [
    ("requests", "REQUESTS_CA_BUNDLE"),
    *((client, "SSL_CERT_DIR") for client in ["curl", "Go", "cargo", "uv", "httpx"])])
@pytest.mark.parametrize("inspect", [True, False], ids=["asked for", "automatic"])
def test_so_are_those_in_a_hashed_folder(new_user, inspected, private, hashed, client, variable,
                                         inspect):
    is_inspected = inspect or client not in ("requests", "httpx")
    user = new_user(hosts=EXEMPT, inspect=inspect)
    for origin in [inspected] * is_inspected + [private]:
        fetch(user, client, origin, **{variable: hashed})


@pytest.mark.parametrize("new_user", ["run"], indirect=True)
def test_the_proxy_of_a_run_trusts_what_its_command_does(new_user, inspected, private, hashed):
    user = new_user()
    for origin in (inspected, private):
        fetch(user, "requests", origin, REQUESTS_CA_BUNDLE=hashed)


@pytest.mark.parametrize("new_user", ["run"], indirect=True)
def test_but_not_what_a_project_says(new_user, private, own_ca):
    user = new_user()
    (user.directory / ".npmrc").write_text(f"cafile={own_ca.file}\n")
    assert "502" in user.run("curl", "-sSf", private.url(), status=22).stderr


@pytest.mark.parametrize("owner", ["the user", "another"])
def test_a_project_counts_for_one_command_of_its_owner(new_user, own_ca, owner):
    user = new_user()
    (user.directory / ".git").mkdir()
    (user.directory / ".git/config").write_text(f"[http]\nsslCAInfo = {own_ca.file}\n")
    give_away = ["chown", "65534", user.directory / ".git"]
    if owner == "another" and subprocess.run(give_away).returncode != 0:
        pytest.skip("only root can give a file away")
    roots = user.run("sh", "-c", 'cat "$GIT_SSL_CAINFO"').stdout
    counts = owner == "the user" and not hasattr(user, "daemon")
    assert (own_ca.file.read_text() in roots) == counts


def test_the_password_of_a_private_java_store_cannot_be_guessed_at(new_user, own_ca, tmp_path):
    subprocess.run(["keytool", "-importcert", "-noprompt", "-file", own_ca.file,
                    "-keystore", tmp_path / "store", "-storepass", "secret"], check=True)
    (tmp_path / "store").chmod(0o600)
    options = f"-Djavax.net.ssl.trustStore={tmp_path}/store " \
        "-Djavax.net.ssl.trustStorePassword=secret"
    script = 'store=${JAVA_TOOL_OPTIONS##*trustStore=}; stat -c %a "${store%% *}"'
    assert new_user().run("sh", "-c", script, env={"JAVA_TOOL_OPTIONS": options}).stdout == "1600\n"


def test_wget_keeps_the_users_settings_to_the_user(new_user, inspected, own_ca):
    user = new_user()
    path = Path(user.environment["HOME"], ".wgetrc")
    for more in ("", f"ca_certificate = {own_ca.file}"):
        path.write_text(f"header = X-Token: SECRET\n{more}")
        fetch(user, "wget", inspected)
        assert inspected.requests.pop().get("X-Token") == "SECRET"
        shown = user.run("sh", "-c", 'grep -I . $(find "${HEADGATE_CA%/*}" -type f -perm /077)')
        assert "CERTIFICATE" in shown.stdout and "SECRET" not in shown.stdout


@pytest.mark.parametrize("umask", ["022", "077"])
def test_the_files_stay_readable_when_a_command_changes_its_user(new_user, inspected, umask):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    if subprocess.run([*nobody, "true"]).returncode != 0:
        pytest.skip("only root can change its user")
    former = os.umask(int(umask, 8))
    try:
        user = new_user()
        for command in (["curl", "-sSf"], ["wget", "-O-"]):
            assert "name00" in user.run(*nobody, *command, inspected.url("/name00")).stdout
    finally:
        os.umask(former)


def test_a_key_beside_a_certificate_is_not_copied(new_user, ca):
    result = new_user(inspect=False).run("sh", "-c", 'cat "$CURL_CA_BUNDLE"',
                                         env={"CURL_CA_BUNDLE": str(ca.issue("a.test"))})
    assert result.stdout.count("BEGIN CERTIFICATE") == result.stdout.count("BEGIN") == 2


@pytest.mark.parametrize("save", [
    lambda pem: "\ufeff" + pem.replace("\n", "\r\n"), str.strip,
    lambda pem: f"# Ünïcode - and -----BEGIN nothing\n{pem}{pem}trailing text",
], ids=["Windows", "no last line break", "with comments and twice"])
def test_roots_are_read_however_they_were_saved(new_user, own_ca, tmp_path, save):
    pem = own_ca.file.read_text()
    (tmp_path / "roots").write_bytes(save(pem).encode())
    bundle = new_user(inspect=False).run("sh", "-c", 'cat "$PIP_CERT"',
                                         env={"PIP_CERT": str(tmp_path / "roots")}).stdout
    assert bundle.startswith(pem) and bundle.count("BEGIN") == 2


def test_roots_that_cannot_be_read_stay_as_they_are(new_user, tmp_path):
    (tmp_path / "der").write_bytes(b"\x30\x82\x00")
    result = new_user(inspect=False).run("printenv", "PIP_CERT",
                                         env={"PIP_CERT": str(tmp_path / "der")})
    assert result.stdout == f"{tmp_path}/der\n" and "PIP_CERT goes without" in result.stderr


def test_and_then_a_client_that_lacks_the_ca_is_not_inspected(new_user, tls_origin, ca, tmp_path):
    (tmp_path / "roots").write_bytes(ca.file.read_bytes() + b"\0")
    user = new_user(inspect=False)
    result = user.run("curl", "-sSfv", tls_origin("Go").url(),
                      env={"CURL_CA_BUNDLE": str(tmp_path / "roots")})
    assert "stays opaque" in result.stderr and f"issuer: CN={ca.name}" in result.stderr


def test_by_default_only_harmless_variables_are_added(new_user, own_ca):
    user = new_user(inspect=False)
    shown = user.run("env", env={"GIT_SSL_CAINFO": str(own_ca.file)}).stdout
    variables = dict(line.split("=", 1) for line in shown.splitlines())
    assert {name for name in variables.keys() - user.environment.keys() - {"PWD", "NODE_OPTIONS"}
            if "proxy" not in name.lower() and not name.startswith("HEADGATE")} == \
        {"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "DENO_CERT", "GIT_SSL_CAINFO"}
    assert variables["GIT_SSL_CAINFO"] != str(own_ca.file)

"""The daemon's CA on disk, and `headgate ca`."""

import contextlib
import datetime
import shutil
import ssl
import stat
import subprocess
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from harness import in_background
from harness.proxy import config_text, private_environment
from inspecting import EVERY_HOST, are_the_systems_roots, certificates_in

# In the format of the first release, which every later one must go on reading. Good until 2126.
STORED = Path(__file__).parent / "stored_ca"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "state/ca"


@pytest.fixture
def settings(store):
    return {"hosts": EVERY_HOST, "inspect": {"ca_dir": store}}


@pytest.fixture
def command(cli, settings, tmp_path):
    """Runs a command with a file that names the store."""
    path = tmp_path / "headgate.conf"
    path.write_text(config_text(settings | {"listen": "127.0.0.1:0"}))
    return lambda *args, **options: cli(*args, "-c", path, **options)


def contents(store):
    return {path.name: path.read_bytes() for path in store.iterdir()}


def assert_signs_for(proxy, pem):
    context = ssl.create_default_context(cadata=pem)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    proxy.tunnel(proxy.authority).start_tls(context, "127.0.0.1").close()


@pytest.mark.parametrize("umask", [0, 0o077], ids=oct)
def test_the_key_is_for_its_owner_and_the_certificate_for_all(headgate, settings, store, umask):
    headgate(**settings, popen={"umask": umask})
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in store.iterdir()} == \
        {"ca.key": 0o600, "ca.crt": 0o644}
    assert not store.stat().st_mode & 0o022
    assert "PRIVATE" not in (store / "ca.crt").read_text()


def test_the_default_place_is_the_state_directory(headgate, tmp_path):
    for variables, place in [({}, "state/headgate"),
                             ({"XDG_STATE_HOME": ""}, ".local/state/headgate"),
                             ({"STATE_DIRECTORY": str(tmp_path)}, tmp_path)]:
        proxy = headgate(hosts=EVERY_HOST, env=variables)
        assert_signs_for(proxy, (proxy.home / place / "ca.crt").read_text())


def test_ca_prints_what_the_daemon_will_use_and_never_the_key(headgate, command, settings, store):
    printed = command("ca").stdout
    assert printed == (store / "ca.crt").read_text()
    before = contents(store)
    for _ in range(2):
        proxy = headgate(**settings)
        assert_signs_for(proxy, printed)
        proxy.stop()
    assert contents(store) == before


@pytest.mark.parametrize("hosts", [EVERY_HOST, []], ids=["inspecting", "not yet"])
def test_ca_without_a_file_asks_the_running_daemon(headgate, settings, store, hosts):
    proxy = headgate(**settings | {"hosts": hosts})
    assert proxy.command("ca").stdout == (store / "ca.crt").read_text()
    assert not list(proxy.home.rglob("ca.*"))


@pytest.fixture
def service_variables(network):
    """Those of the system service, whose directories are empty and this test's own."""
    with contextlib.ExitStack() as stack:
        for directory in ("/run", "/var/lib"):
            subprocess.run(["mount", "-t", "tmpfs", "none", directory], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", directory], check=True)
        yield {"RUNTIME_DIRECTORY": "/run/headgate", "STATE_DIRECTORY": "/var/lib/headgate"}


def test_ca_finds_the_system_services(service_variables, headgate, cli, new_home):
    own = cli("ca").stdout
    service = headgate(hosts=EVERY_HOST, env=service_variables)
    printed = cli("ca").stdout
    assert_signs_for(service, printed)
    service.stop()

    assert cli("ca", env=private_environment(new_home())).stdout == printed
    result = cli("ca")
    assert result.stdout == own and "another in /var/lib/headgate" in result.stderr


def test_the_bundle_is_the_systems_roots_and_the_ca(command):
    *roots, last = certificates_in(command("ca", "--bundle").stdout)
    assert are_the_systems_roots(set(roots)) and [last] == certificates_in(command("ca").stdout)


def test_a_bundle_without_its_roots_is_an_error(command, environment):
    result = command("ca", "--bundle", env=environment | {"SSL_CERT_FILE": "/nonexistent"})
    assert (result.returncode, result.stdout) == (1, "") and "/nonexistent" in result.stderr


def test_programs_that_start_together_agree_on_one_ca(headgate, command, settings, store):
    printing = [in_background(command, "ca") for _ in range(6)]
    proxies = [in_background(lambda: headgate(**settings)) for _ in range(2)]
    printed, = {each.result().stdout for each in printing}
    for proxy in proxies:
        assert_signs_for(proxy.result(), printed)
    assert sorted(contents(store)) == ["ca.crt", "ca.key"]


def test_a_ca_from_an_earlier_release_is_used_unchanged(headgate, settings, store):
    shutil.copytree(STORED, store)
    (store / "ca.key").chmod(0o600)
    assert_signs_for(headgate(**settings), (STORED / "ca.crt").read_text())
    assert contents(store) == contents(STORED)


def test_a_start_that_was_cut_short_is_completed(command, store):
    command("ca")
    before = contents(store)
    (store / "ca.crt").rename(store / ".ca.new")
    assert command("ca").stdout.encode() == before["ca.crt"]
    assert contents(store) == before


def edit(path, change):
    path.write_text(change(path.read_text()))


def change_a_letter(text, mark, distance):
    at = text.index(mark) + distance
    at += text[at] == "\n"
    return text[:at] + ("B" if text[at] == "A" else "A") + text[at + 1:]


def expire(store):
    text = (store / "ca.key").read_text()
    key_text = text[text.index("-----BEGIN PRIVATE"):]
    key = serialization.load_pem_private_key(key_text.encode(), None)
    old, = certificates_in(text)
    builder = x509.CertificateBuilder(
        old.issuer, old.subject, old.public_key(), old.serial_number,
        datetime.datetime(2001, 1, 1), datetime.datetime(2011, 1, 1), list(old.extensions))
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    (store / "ca.crt").write_text(pem)
    (store / "ca.key").write_text(pem + key_text)


def swap_key(store):
    other = (STORED / "ca.key").read_text()
    edit(store / "ca.key", lambda text: text[:text.index("-----BEGIN PRIVATE")]
         + other[other.index("-----BEGIN PRIVATE"):])


FAULTS = {
    "empty key": (lambda store: edit(store / "ca.key", lambda _: ""), "is damaged: ca.key"),
    "key cut short": (lambda store: edit(store / "ca.key", lambda text: text[:-60]),
                      "is damaged: ca.key"),
    "changed key": (lambda store: edit(store / "ca.key", lambda text: change_a_letter(
        text, "-----BEGIN PRIVATE", 90)), "is damaged: ca.key"),
    "changed signature": (lambda store: edit(store / "ca.key", lambda text: change_a_letter(
        text, "-----END CERT", -20)), "is damaged: ca.key"),
    "another key": (swap_key, "is damaged: ca.key"),
    "garbled copy": (lambda store: edit(store / "ca.crt", str.lower), "is damaged: ca.crt"),
    "another copy": (lambda store: shutil.copy(STORED / "ca.crt", store), "is damaged: ca.crt"),
    "no key": (lambda store: (store / "ca.key").unlink(), "has lost its ca.key"),
    "open key": (lambda store: (store / "ca.key").chmod(0o640), "chmod 600"),
    "expired": (expire, "has expired"),
}


@pytest.mark.parametrize("spoil, complaint", FAULTS.values(), ids=FAULTS)
def test_a_faulty_ca_is_an_error_and_is_left_alone(command, store, spoil, complaint):
    command("ca")
    spoil(store)
    before = contents(store)
    for name in ("serve", "ca"):
        result = command(name)
        assert (result.returncode, result.stdout) == (1, "")
        assert complaint in result.stderr and str(store) in result.stderr
    assert contents(store) == before


def test_a_reload_that_meets_a_faulty_ca_changes_nothing(headgate, command, settings, store):
    command("ca")
    expire(store)
    proxy = headgate(inspect=settings["inspect"])
    proxy.configure(max_requests=7, **settings)
    result = proxy.command("reload")
    assert result.returncode == 1 and "has expired" in result.stderr
    assert proxy.status()["max_requests"] == 64


def test_a_place_that_is_no_directory_is_an_error(command, store):
    store.parent.touch()
    result = command("serve")
    assert result.returncode == 1 and "Not a directory" in result.stderr

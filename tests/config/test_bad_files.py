"""Every mistake is an error that says where it is and what to change."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def error(cli, tmp_path):
    def run(text):
        (tmp_path / "bad.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
        result = cli("check", "-c", "bad.conf", cwd=tmp_path)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    return run


def rule(keys):
    return f'hosts = ({{ match = "a.example"; {keys} }});'


PRIORITIES = ", ".join(f'{{ address = "[::1]:{n}"; priority = {n}; }}' for n in range(1, 9))

# The fault is on the line that is marked with a "!", or else on the first.
MISTAKES = [
    ("max_request = 1;", "max_request: unknown key; the nearest known one is max_requests"),
    ("Workers = 1;", "the nearest known one is workers"),
    ("timeouts = {\n!conect = 1; };", "timeouts.conect: unknown key; the nearest known one is con"),
    (rule("rat = 1;"), "hosts.rat: unknown key; the nearest known one is rate"),
    ('ca_file = "x";', "it belongs in upstream"),
    ('rate = "1/s";', "unknown key here; it belongs in hosts = ( { ... } )"),
    ('rate_per_host = "1/s";', "the nearest known one is rate, which belongs in hosts"),
    (rule("priority = 1;"), "it belongs in listen"),
    (rule("max_queued = 1;"), "it belongs at the top level"),
    ("timeouts = { dns = 1; };", "the known ones here are connect, idle, request_head, drain, "),
    ("workers = 1;\n!workers = 1;", "duplicate"),
    *((f"max_requests = {number};", "max_requests: must be a whole number from 1 to 1000000")
      for number in ("4294967297", "4294967297L", "0x100000001", "-4294967295", "9" * 30, "0",
                     "1.5", "true", "[1]", "1e999")),
    ("max_pause = 4294967297;", "max_pause: must be a number of seconds"),
    ("max_pause = -1;", "max_pause: must be a number of seconds"),
    ("timeouts = { connect = 0; };", "timeouts.connect: must be a number of seconds from 0.001"),
    ('max_requests = "5";', "without quotes"),
    ("max_pause = 5m;", "times are in seconds"),
    ("max_pause = .;", "a number"),
    ("max_pause = 1,5;", "syntax error"),
    ("timeouts.idle = 5;", "written timeouts = { idle"),
    ("timeouts = 5;", "timeouts: must be a section"),
    ('hosts = "a.example";', "hosts: must be a section, as in { match"),
    ('hosts = [ { match = "a.example"; } ];', "lists of sections in ( )"),
    ('access = { deny = ( "a.example"\n!"b.example" ); };', "a comma is missing"),
    ('access = { deny = [\n!"a.example",\n]; };', "remove the comma"),
    ("/* open\nmax_requests = 1;", "comment is never closed"),
    ('access_log = "open;\nworkers = 1; # "', "quote is not closed"),
    ("timeouts = {\nidle = 1;", "never closed with }"),
    ("hosts = ({\n!));", "does not match"),
    ("hosts = " + "(" * 100, "too deeply"),
    ("access_log = \u201cx\u201d;", "typographic quote"),
    ("access_log = 'x';", "double quotes"),
    ("access_log = x;", "double quotes"),
    ('access_log "x";', 'must follow "key ="'),
    ('access_log = "a\\x00b";', "x00"),
    ('access_log = "a\\nb";', "control character"),
    ('access_log = "";', "must not be empty"),
    ('access_log = "~/log";', "not expanded"),
    (f'control_socket = "/{"x" * 107}";', "at most 107 bytes"),
    ('@include "."', "cannot include .: Is a directory"),
    ('@include "missing"', "cannot include missing: No such file"),
    ('@include "bad.conf"', "include itself"),
    ("hosts = ({ max_requests = 1; });", "needs a match"),
    ("hosts = ({ match = []; });", "needs a match"),
    ('hosts = ({ match = [ "a.example",\n!"https://b.example/"\n]; });', "this is a URL"),
    ('hosts = ({ match = "a.example:443"; });', "leave out the port"),
    ('hosts = ({ match = "443"; });', "this is a port"),
    ('hosts = ({ match = "*"; burst = 2; },\n!{ match = "*"; burst = 3; });', "an earlier rule"),
    *((rule(f"rate = {rate};"), 'hosts.rate: must be a rate above zero such as "10/s"')
      for rate in ("10", '"10"', '"0/s"', '"-1/s"', '"nan/s"', '"10/x"', '"1,5/s"',
                   '"0,500/s"', '"1.5,000/s"', '"1000,250/h"')),
    *((rule(f"quota = {quota};"), "a whole number of calls in a period")
      for quota in ("10", '"1.5/s"', '"0/s"', '[ "1/s", "2/fortnight" ]', '"0,125/s"')),
    (rule('quota = "1/2 years";'), "from a millisecond to a year"),
    (rule('quota = [ "1/s", "1/2s", "1/3s", "1/4s", "1/5s", "1/6s", "1/7s" ];'), "at most 6"),
    (rule('per = "key";'), '"host" or "credential"'),
    (rule('rate = "inf/s";'), "to 1000000/s"),
    (rule('count = "tunnels";'), '"requests" or "connections"'),
    (rule("unlimited = 1;"), "true or false"),
    (rule('group = "<b>";'), "only ASCII letters"),
    ("listen = 6405;", "an address and a port"),
    ("listen = ();", "must not be empty"),
    *((f'listen = "{address}";', "write an IP address and a port")
      for address in ("6405", ":6405", "*:6405", "127.0.0.1", "::1:6405", "a.example:1", "[::1]")),
    ('listen = "127.0.0.1:65536";', "from 0 to 65535"),
    ('listen = "http://127.0.0.1:1";', "this is a URL"),
    ('listen = ("localhost:1",\n!"[::1]:1");', "[::1]:1 is listed twice"),
    ('listen = ("127.0.0.1:1",\n!"0.0.0.0:1");', "0.0.0.0:1 overlaps"),
    ("listen = { priority = 1; };", "has no address"),
    (f"listen = ({PRIORITIES});", "at most 8 different priorities"),
    *((f'listen = "{address}:1"; access = {{ clients = []; allow = "*"; }};',
       "needs access.clients or access.password_file")
      for address in ("0.0.0.0", "[::]", "192.0.2.1")),
    ('access = { clients = "a.example"; };', "by address, not by name"),
    ('access = { clients = "10.0.0.1:80"; };', "no port"),
    ('access = { password_file = "missing"; };', "cannot read missing"),
    ('upstream = { no_proxy = "a.example,b.example"; };', "quotes of its own"),
    ('upstream = { ca_file = "missing"; };', "No such file"),
    ('upstream = { ca_file = "."; };', "Is a directory"),
    ('upstream = { ca_file = "bad.conf"; };', "no PEM certificate"),
    *((f'upstream = {{ proxy = "{scheme}://u:sesame@parent:1"; }};', "must be http, https, socks4")
      for scheme in ("ftp", "socks6")),
    *((f'upstream = {{ proxy = "{url}"; }};', "upstream.proxy: must be like")
      for url in ("", "http://u:sesame@", "http://u:sesame/x@parent", "http://u:1#sesame@parent",
                  "http://u:sesame@x@parent", "http://parent/proxy.pac", "parent:99999")),
    ('fleet = { url = "rediss://:sesame@cache"; };', "fleet.url: TLS to Redis"),
    ('fleet = { url = "http://:sesame@cache"; };', "fleet.url: must be like"),
    ('access = { deny = "http://u:sesame@a.example"; };', "this is a URL"),
]


@pytest.mark.parametrize("text, cause", MISTAKES, ids=[text[:50] for text, _ in MISTAKES])
def test_mistake(error, text, cause):
    line = 3 + text[:max(text.find("!"), 0)].count("\n")
    message = error("/* two\r\nlines */\n" + text.replace("!", ""))
    assert message.startswith(f"headgate: bad.conf:{line}: ")
    assert cause in message
    assert "sesame" not in message


def test_a_mistake_is_placed_in_or_after_an_included_file(error, tmp_path):
    (tmp_path / "more.conf").write_text("\n\n\nmax_pause = 4294967297;\n")
    assert "more.conf:4: max_pause" in error('@include "more.conf"')
    (tmp_path / "more.conf").write_text("\n\n\nmax_pause = 1;\n")
    assert "bad.conf:2: workers" in error('@include "more.conf"\nworkers = -1;')


def test_files_that_are_not_text(error, cli, tmp_path):
    assert "save it as UTF-8" in error("workers = 1;".encode("utf-16"))
    assert "larger than 16 MiB" in error(b" " * (16 << 20 | 1))
    for path, cause in (tmp_path, "Is a directory"), (tmp_path / "missing", "No such file"):
        result = cli("check", "-c", path)
        assert result.returncode == 1 and f"{path}: cannot read it: {cause}" in result.stderr


def test_a_pipe_without_a_writer_is_not_an_empty_file(error, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "a pipe with nothing in it" in error('@include "pipe"')


def test_a_damaged_certificate(error, ca, tmp_path):
    good = Path(ca.file).read_text()
    (tmp_path / "ca.pem").write_text(good + good[:200])
    assert "damaged" in error('upstream = { ca_file = "ca.pem"; };')


@pytest.mark.parametrize("method, cause", [("m", "$apr1$"), ("s", "{SHA}"), ("p", "hash that")])
def test_hashes_that_cannot_be_checked(error, tmp_path, method, cause):
    for options, user in ("-cbB", "first"), ("-b" + method, "second"):
        subprocess.run(["htpasswd", options, tmp_path / "users", user, "sesame"], check=True)
    message = error('access = { password_file = "users"; };')
    assert "users:2: " in message and cause in message and "htpasswd -B" in message
    assert "sesame" not in message


@pytest.mark.parametrize("args, cause", [
    (["--max-requests", "4294967297"], "--max-requests: must be a whole number"),
    (["--max-requests-per-host", "5x"], "--max-requests-per-host: must be a whole number"),
    (["--rate-per-host", "10"], "--rate-per-host: must be a rate"),
    (["--listen", "6405"], "--listen: "),
    (["https://a.example/"], "not a URL"),
    (["a..example"], "empty label"),
])
def test_usage_errors(cli, args, cause):
    result = cli("check", *args)
    assert result.returncode == 2 and cause in result.stderr

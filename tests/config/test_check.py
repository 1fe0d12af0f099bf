"""`headgate check`: what valid files mean."""

import re
import socket
import subprocess
from pathlib import Path

import pytest
from harness import ROOT


@pytest.fixture
def check(cli, tmp_path):
    def run(text, *args):
        path = tmp_path / "headgate.conf"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        result = cli("check", "-c", path, *args)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


def values(output):
    return dict(re.findall(r"^ *(\w+) = (.*);$", output, re.M))


def notes(output):
    return re.findall(r"^# Note: (.*)", output, re.M)


def sample_part(title):
    """A part of the sample file, with its settings uncommented."""
    part = (ROOT / "etc/headgate.conf").read_text().split(f"## {title}")[1].split("##")[0]
    return re.sub(r"^#(?! \S|   )", "", part, flags=re.M)


def test_defaults(check):
    output = check("")
    assert re.findall(r'"(.*:6405)"', output) == ["127.0.0.1:6405", "[::1]:6405"]
    assert values(output) == dict(
        max_requests="64", max_requests_per_host="5", max_queued="20000", queue_timeout="0",
        max_pause="60", workers="0", exit_on_idle="0", connect="30", idle="900",
        request_head="30", drain="30", turn="180", lease="10")


def test_the_sample_file_changes_nothing_and_shows_the_defaults(check):
    assert check((ROOT / "etc/headgate.conf").read_text()) == check("")
    assert values(sample_part("Defaults") + "\n").keys() >= {"listen", "max_requests"}
    assert check(sample_part("Defaults")) == check("")


def test_the_samples_examples_are_valid_and_the_output_reads_back(check, ca, tmp_path):
    (tmp_path / "corp-ca.pem").write_bytes(Path(ca.file).read_bytes())
    (tmp_path / "passwords").touch()
    output = check(sample_part("Examples"))
    assert values(output)["ca_file"] == f'"{tmp_path}/corp-ca.pem"'
    assert notes(output) == []
    assert check(output) == output


@pytest.mark.parametrize("page", ["configuration.md", "access.md"])
def test_the_manuals_examples_are_valid(check, page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    examples = [text for language, text in blocks if not language and not text.startswith("$")]
    assert examples
    for example in examples:
        assert check(example) != check("")


CLEAN = '# limits\nmax_requests = 7;\nhosts = ({ match = "a.example"; burst = 2; }); # last\n'


@pytest.mark.parametrize("text", [
    "\ufeff" + CLEAN,
    CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "\r"),
    CLEAN.rstrip(),
    CLEAN.replace("# limits", '/* a " and\n@include "/" */ // more'),
    CLEAN.replace("# limits", "# caf\xe9").encode("latin-1"),
    CLEAN.replace("a.example", "A.Example."),
    CLEAN.replace('"a.example"', '["a.example"]'),
    CLEAN.replace('"a.example"', '("a.example", "a.example")'),
    CLEAN.replace("({", "{").replace("})", "}"),
    CLEAN.replace(" = ", ":").replace(";", ""),
    *(CLEAN.replace("7", seven) for seven in ("7.0", "7L", "0x7", "007", "+7")),
])
def test_ways_of_writing_one_file(check, text):
    assert values(check(CLEAN))["max_requests"] == "7"
    assert check(text) == check(CLEAN)


@pytest.mark.parametrize("written, shown", [("2", "2"), ("2.0", "2"), (".25", "0.25"),
                                            ("010", "10"), ("1e-12", "1e-09")])
def test_times(check, written, shown):
    assert values(check(f"queue_timeout = {written};"))["queue_timeout"] == shown


@pytest.mark.parametrize("written, shown", [("10/s", "10/s"), ("0.5/s", "30/min"), ("7/h", "7/h"),
                                            ("120/min", "2/s"), ("3000/s", "3000/s")])
def test_rates(check, written, shown):
    assert values(check("", "--rate-per-host", written, "a.example"))["rate"] == f'"{shown}"'


RULES = [
    '{ match = "*"; max_requests = 1; retries = 1; rate = "1/s"; }',
    '{ match = ".example"; max_requests = 2; }',
    '{ match = "*.a.example"; max_requests = 3; retries = 3; }',
    '{ match = ["x.a.example", "Bücher.example"]; max_requests = 4; rate = "none"; }',
    '{ match = "x.a.example"; retries = 0; }',
    '{ match = "10.0.0.0/8"; max_requests = 5; }',
    '{ match = "10.1.0.0/16"; retries = 6; }',
    '{ match = ["localhost", "::1"]; max_requests = 7; }',
    '{ match = "localhost:81"; retries = 8; }',
]


@pytest.mark.parametrize("host, expected", [
    ("other.test", '1 1 "1/s"'),
    ("example", '2 1 "1/s"'),
    ("a.example", '2 1 "1/s"'),
    ("y.x.a.example", '3 3 "1/s"'),
    ("X.a.example.:443", '4 0 "none"'),
    ("xn--bcher-kva.example", '4 1 "none"'),
    ("10.1.0.1", '5 6 "1/s"'),
    ("[0::1]:80", '7 1 "1/s"'),
    ("localhost:80", '7 1 "1/s"'),
    ("localhost:81", '7 8 "1/s"'),
])
def test_each_key_comes_from_the_most_specific_rule(check, host, expected):
    for rules in RULES, RULES[::-1]:
        policy = values(check(f"hosts = ({', '.join(rules)});", host))
        assert "{max_requests} {retries} {rate}".format(**policy) == expected


def test_flags_replace_the_file_and_its_rule_for_every_host(check):
    text = f'listen = "[::1]:1"; max_requests = 9; hosts = ({", ".join(RULES)});'
    flags = ["--max-requests", "30", "--max-requests-per-host", "20", "--rate-per-host", "9/h"]
    general = values(check(text, *flags, "--listen", "127.0.0.1:2"))
    assert (general["max_requests"], general["listen"]) == ("30", '( "127.0.0.1:2" )')
    other, ruled = (values(check(text, *flags, host)) for host in ("other.test", "a.example"))
    assert (other["max_requests"], other["rate"], other["retries"]) == ("20", '"9/h"', "1")
    assert (ruled["max_requests"], ruled["rate"]) == ("2", '"9/h"')


def test_a_group_has_one_set_of_limits(check):
    text = """hosts = (
        { match = "*"; max_requests = 2; burst = 3; },
        { match = ".a.example"; group = "g"; max_requests = 8; },
        { match = "b.example"; group = "g"; rate = "10/s"; },
        { match = "slow.a.example"; rate = "5/s"; },
        { match = "own.a.example"; group = ""; max_requests = 1; });"""
    for host in "a.example", "slow.a.example", "b.example":
        policy = values(check(text, host))
        assert "{group} {max_requests} {rate} {burst}".format(**policy) == '"g" 8 "5/s" 3'
    assert "{group} {max_requests}".format(**values(check(text, "own.a.example"))) == '"" 1'
    assert "for b.example, rate yields to a stricter value for another host of the group." \
        in notes(check(text))


@pytest.mark.parametrize("keys, note", [
    ("retries = 2;", "retries has no effect on HTTPS tunnels"),
    ("adaptive = true;", "adaptive has no effect on HTTPS tunnels"),
    ("shared = true;", "shared has no effect without fleet.url"),
    ("burst = 2;", "burst has no effect without a rate"),
    ("max_requests = 65;", "max_requests cannot be reached"),
    ('unlimited = true; rate = "1/s";', "rate has no effect, since the host is unlimited"),
])
def test_rules_without_effect_get_a_note(check, keys, note):
    text = f'hosts = {{ match = ["a.example", "b.example"]; {keys} }};'
    for output in check(text), check(text, "a.example"):
        [line] = notes(output)
        assert line.startswith(f"for a.example, {note}")


def test_inspection_by_another_rule_spares_the_note(check):
    assert not notes(check("""hosts = ({ match = "a.example"; retries = 2; adaptive = true; },
                                       { match = "b.test"; retries = 0; },
                                       { match = ".example"; inspect = true; });"""))


def test_a_hosts_route_is_shown(check):
    text = 'upstream = { proxy = "p:1"; no_proxy = "a.test"; }; access = { deny = "b.test"; };'
    assert "directly" in check(text, "a.test") and "cannot" not in check(text, "a.test")
    assert "through upstream.proxy" in check(text, "b.test")
    assert "cannot be reached: access.deny" in check(text, "b.test")


def test_credentials_are_masked(check, tmp_path):
    subprocess.run(["htpasswd", "-cbB", tmp_path / "users", "user", "pw"], check=True)
    output = check("""upstream = { proxy = "http://sesame:sesame%40@parent"; };
                      fleet = { url = "redis://:sesame%40sesame@cache:6379/2"; };
                      access = { password_file = "users"; };""")
    assert "sesame" not in output and "$2y$" not in output
    assert values(output)["proxy"] == '"http://***:***@parent:80"'
    assert values(output)["url"] == '"redis://***:***@cache:6379/2"'


def test_includes_and_paths_start_at_their_own_file(check, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.conf").write_text('@include "b.conf"\nmax_pause = 3; # no newline')
    (tmp_path / "more/b.conf").write_text('access_log = "a \\"log\\"";')
    settings = values(check('@include "more/a.conf"\nworkers = 2;'))
    assert (settings["max_pause"], settings["workers"]) == ("3", "2")
    assert settings["access_log"] == f'"{tmp_path}/more/a \\"log\\""'


def test_the_users_file_is_found(cli, environment):
    for limit, base in (1, environment["HOME"] + "/.config"), (2, environment["XDG_CONFIG_HOME"]):
        Path(base, "headgate").mkdir(parents=True)
        Path(base, "headgate/headgate.conf").write_text(f"workers = {limit};")
    assert values(cli("check").stdout)["workers"] == "2"
    del environment["XDG_CONFIG_HOME"]
    assert values(cli("check").stdout)["workers"] == "1"


def test_a_pipe_can_be_read(cli):
    assert values(cli("check", "-c", "/dev/stdin", input="workers = 3;").stdout)["workers"] == "3"


def test_it_binds_nothing(check):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "%s:%d" % taken.getsockname()
        assert address in check(f'listen = "{address}";')


def test_many_rules(check):
    rules = ",\n".join(f'{{ match = "h{n}.example"; max_requests = {n + 1}; group = "g{n}"; }}'
                       for n in range(20000))
    assert values(check(f"hosts = ({rules});", "h19999.example"))["max_requests"] == "20000"

"""Options, help, the manual page and completion, for whatever commands there are."""

import functools
import re
import subprocess

import pytest

from harness import BINARY, ROOT
from harness.proxy import run_headgate
from stand_ins import fetch

MANUAL = ROOT / "docs/man/headgate.1"


@functools.cache
def commands():
    """Each command's options, by its own help."""
    names = re.findall(r"^  ([a-z-]+)  ", run_headgate("--help").stdout, re.MULTILINE)
    assert {"serve", "check"} <= set(names)
    return {name: re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", run_headgate(name, "--help").stdout,
                             re.MULTILINE) for name in names}


def test_help_and_version_work_everywhere(cli):
    for command in [[], *([name] for name in commands())]:
        usage, version = cli(*command, "--help"), cli(*command, "--version")
        assert (usage.returncode, usage.stderr, version.returncode) == (0, "", 0)
        assert usage.stdout.startswith(" ".join(["Usage: headgate", *command]))
        assert cli("help", *command).stdout == usage.stdout
        assert re.fullmatch(r"headgate \d+\.\d+\.\d+\n", version.stdout)


@pytest.mark.parametrize("arguments, complaint", [
    ([], "name a command"),
    (["sevre"], "unknown command 'sevre'; did you mean serve?"),
    (["frobnicate"], "unknown command 'frobnicate'\n"),
    (["serve", "--listne=a"], "unknown option '--listne=a'; did you mean --listen?"),
    (["run", "--max-request-per-host", "2"], "did you mean --max-requests-per-host?"),
    (["\x1b[2J"], r"unknown command '\x1b[2J'"),
    (["serve", "--frobnicate"], "unknown option '--frobnicate'\n"),
    (["serve", "-x"], "unknown option '-x'"),
    (["serve", "--json"], "serve has no option --json"),
    (["serve", "--listen"], "--listen needs a value"),
    (["serve", "-c"], "-c needs a value"),
    (["serve", "--help=me"], "--help takes no value"),
    (["serve", "now"], "unexpected operand 'now'"),
    (["check", "a.example", "b.example"], "unexpected operand 'b.example'"),
    (["serve", "--max-requests", "many"], "--max-requests"),
    (["serve", "--listen", "nowhere"], "--listen"),
])
def test_usage_errors(cli, arguments, complaint):
    result = cli(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr and "--help" in result.stderr


def test_options_may_stand_anywhere(cli, environment, tmp_path):
    path = tmp_path / "headgate.conf"
    path.write_text("max_requests_per_host = 17;")
    for arguments in (["check", "-c", path, "a.example"], ["check", "a.example", f"-c{path}"],
                      [f"--config={path}", "check", "--", "a.example"]):
        assert "17" in cli(*arguments, env=environment | {"POSIXLY_CORRECT": "1"}).stdout


def test_listen_may_be_repeated(headgate):
    proxy = headgate(args=["--listen", "127.0.0.2:0", "--listen=127.0.0.3:0"])
    proxy.wait_log("listening on 127.0.0.3")
    assert [host for host, _ in proxy.addresses] == ["127.0.0.1", "127.0.0.2", "127.0.0.3"]


def test_output_that_cannot_be_written_is_a_failure(cli):
    with open("/dev/full", "w") as full:
        result = cli("--help", capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and "No space left" in result.stderr


def manual_entries(section):
    """The heads of the tagged paragraphs in one section."""
    text = re.search(rf"^\.SH {section}\n(.*?)^\.SH", MANUAL.read_text(), re.M | re.DOTALL)[1]
    return [head.replace("\\-", "-") for head in re.findall(r"^\.TP\n\.\w+ (.*)", text, re.M)]


def test_the_manual_has_exactly_the_commands_and_options():
    assert {re.search(r"[a-z-]+", head)[0] for head in manual_entries("COMMANDS")} == \
        set(commands())
    assert {re.search(r"--[a-z-]+", head)[0] for head in manual_entries("OPTIONS")} == \
        {option for options in commands().values() for option in options}


@pytest.mark.parametrize("page", sorted(MANUAL.parent.iterdir()), ids=lambda page: page.name)
def test_manual_pages_format_without_warnings(page):
    result = subprocess.run(["groff", "-man", "-t", "-Tutf8", "-ww", "-z", page],
                            capture_output=True, text=True, check=True)
    assert result.stderr == ""


def complete(*words, **options):
    script = """
        . /usr/share/bash-completion/bash_completion
        . "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_POINT=${#COMP_LINE}
        _headgate
        printf '%s\n' "${COMPREPLY[@]}"
    """
    return subprocess.run(["bash", "-c", script, ROOT / "etc/completions/headgate", BINARY, *words],
                          capture_output=True, text=True, check=True, **options).stdout.split()


def test_completion(tmp_path):
    (tmp_path / "mine.conf").touch()
    assert complete("") == [*commands(), "--help", "--version"]
    assert complete("se") == ["serve"]
    assert complete("serve", "--") == commands()["serve"]
    assert complete("serve", "--listen", "") == []
    assert complete("env", "--shell", "f") == ["fish"]
    assert complete("check", "-c", "mi", cwd=tmp_path) == ["mine.conf"]
    assert "printf" in complete("run", "--", "print")


def test_completion_offers_the_daemon_s_hosts(headgate, http_origin):
    origin, proxy = http_origin(), headgate()
    fetch(proxy.address, origin.url())
    assert complete("pause", "12", env=proxy.env) == [origin.authority]

"""headgate run."""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, SANITIZER, free_port, request, response, wait_until
from harness.wire import Wire
from observing import logged

PROXY_VARIABLES = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"]
CURL = ["curl", "--disable", "--silent", "--show-error", "--fail"]
PARALLEL = [*CURL, "--no-progress-meter", "--parallel", "--parallel-immediate"]


@pytest.fixture
def start(environment):
    """Starts `headgate run ARGS` with pipes for streams."""
    with contextlib.ExitStack() as stack:
        def starter(*args):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(
                [BINARY, "run", *map(str, args)], env=environment, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield starter


def state_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return "Z"


def summary_rows(text):
    return [line.split() for line in text.splitlines() if line.startswith("  ")][1:]


@pytest.mark.parametrize("flags, limit", [([], 5), (["--max-requests-per-host", 2], 2)])
def test_the_command_is_limited_and_summed_up(start, http_origin, flags, limit):
    origin = http_origin(lambda _: response(body="x" * 1024), held=True)
    process = start(*flags, "--", *PARALLEL, origin.url("/[1-30]"))
    origin.wait_held(limit)
    origin.release(30)
    output, summary = process.communicate(timeout=PATIENCE)
    assert (process.returncode, output, origin.peak) == (0, "x" * 30 * 1024, limit)
    assert summary.startswith("headgate: 30 calls in ")
    assert [row[:5] for row in summary_rows(summary)] == [
        [origin.authority, "30", "0", "0B", "30.0KiB"]]


def test_https_goes_through_it_too(cli, http_origin, ca):
    body = "x" * 2**20
    origin = http_origin(lambda _: response(body=body), tls=ca.server_context("127.0.0.1"))
    result = cli("run", "--", *CURL, "--cacert", ca.file, origin.url("/[1-3]"))
    assert (result.returncode, result.stdout == 3 * body) == (0, True)
    [row] = summary_rows(result.stderr)
    assert (row[0], row[2], row[4]) == (origin.authority, "0", "3.0MiB")


def test_the_summary_names_failures_and_stays_short(network, cli, http_origin):
    port = http_origin().port
    result = cli("run", "--", *CURL, f"http://h[1-120].test:{port}/",
                 f"http://127.0.0.1:{free_port()}/")
    assert re.search("121 calls in .*; failed: 1 connect_failed", result.stderr)
    rows = summary_rows(result.stderr)
    assert len(rows) == 11 and rows[-1][:3] == ["(other)", "111", "1"]


def test_it_says_when_nothing_came_through(cli):
    assert "nothing came through the proxy" in cli("run", "true").stderr
    assert cli("run", "--quiet", "true").stderr == ""


def test_the_variables_name_the_private_proxy(cli, environment):
    before = environment | {"no_proxy": "*", "NO_PROXY": "*", "HTTP_PROXY": "", "KEPT": "a=b c"}
    lines = cli("run", "--no-inspect", "--", "env", "-u", "NODE_OPTIONS",
                env=before).stdout.splitlines()
    url = next(line for line in lines if line.startswith("http_proxy=")).partition("=")[2]
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", url)
    expected = environment | dict.fromkeys(PROXY_VARIABLES, url)
    expected |= {"NODE_USE_ENV_PROXY": "1", "KEPT": "a=b c"}
    assert sorted(lines) == sorted(f"{name}={value}" for name, value in expected.items())


@pytest.mark.parametrize("read_only, shown", [
    (["/tmp"], "/dev/shm/headgate-run-"), (["/tmp", "/dev/shm", "/var/tmp"], "stays opaque")])
def test_it_runs_where_little_can_be_written(network, environment, read_only, shown):
    mounts = "".join(f"mount --rbind {path} {path}; mount -o remount,bind,ro {path}; "
                     for path in read_only)
    result = subprocess.run(["unshare", "--mount", "sh", "-ec", mounts + 'exec "$0" run env 2>&1',
                             BINARY], env=environment, stdout=subprocess.PIPE, text=True)
    assert result.returncode == 0 and shown in result.stdout


@pytest.mark.skipif(SANITIZER == "thread", reason="ThreadSanitizer needs room in /tmp")
def test_a_full_tmp_is_passed_over(network, environment):
    script = 'exec 3<"$0"; mount -t tmpfs -o size=16k none /tmp; /dev/fd/3 run -q env 2>&1'
    shown = subprocess.check_output(["unshare", "--mount", "sh", "-ec", script, BINARY],
                                    env=environment, text=True)
    assert "SSL_CERT_FILE=/dev/shm/" in shown and "goes without" not in shown


def test_orphans_are_reaped(start):
    process = start("--", "sh", "-c", "(true & echo $!); read line")
    orphan = Path("/proc", process.stdout.readline().strip())
    wait_until(lambda: not orphan.exists(), "the orphan to go")
    assert process.poll() is None


def test_streams_and_arguments_are_the_commands(cli):
    script = 'cat; printf "[%s]" "$@"; echo err >&2; exit 42'
    result = cli("run", "-q", "sh", "-c", script, "sh", "--help", "", "--", "a b", input="in")
    assert (result.returncode, result.stdout, result.stderr) == (42, "in[--help][][--][a b]",
                                                                 "err\n")


def test_a_pipe_sees_the_command_close_it(start):
    process = start("--", "sh", "-c", "exec <&- >&- sleep 100")
    assert process.stdout.read() == ""
    broken = select.poll()
    broken.register(process.stdin, select.POLLERR)
    assert broken.poll(1000 * PATIENCE)
    assert process.poll() is None


def test_the_command_inherits_what_it_would_have_without_run(environment):
    def inherited(*wrapper):
        def look(*command):
            odd = ["prlimit", "--nofile=500:900", "env", "--ignore-signal=HUP,CHLD",
                   "--block-signal=USR1"]
            return subprocess.run([*odd, *wrapper, *command], env=environment, check=True,
                                  stdout=subprocess.PIPE, timeout=PATIENCE).stdout

        return [look("grep", "-E", "^(Sig(Blk|Ign)|NS(pgid|sid))", "/proc/self/status"),
                look("cat", "/proc/self/limits"), look("ls", "/proc/self/fd")]

    def comparable(facts):
        """Sanitizers turn core files off."""
        return [re.sub(rb"Max core.*", b"", fact) for fact in facts]

    assert comparable(inherited(BINARY, "run", "-q", "--")) == comparable(inherited())


@pytest.mark.parametrize("name, status", [("/nonexistent", 127), ("/dev/null", 126)])
def test_a_command_that_cannot_start(cli, name, status):
    result = cli("run", "--", name)
    assert result.returncode == status
    assert result.stderr.startswith(f"headgate: cannot run {name}: ")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("name", ["TERM", "INT", "KILL", "SEGV", "PIPE"])
def test_it_dies_of_what_the_command_died_of(cli, name):
    result = cli("run", "--", "sh", "-c", f"ulimit -c 0; kill -{name} $$")
    assert result.returncode == -signal.Signals[f"SIG{name}"]
    assert "nothing came through" in result.stderr


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "ALRM"])
def test_a_signal_reaches_the_command_which_still_has_its_proxy(start, http_origin, name):
    origin = http_origin()
    script = f"""if True:
        import signal, urllib.request
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIG{name}])
        print(flush=True)
        signal.sigwait([signal.SIG{name}])
        urllib.request.urlopen("{origin.url()}").read()
        exit(7)"""
    process = start("--", sys.executable, "-c", script)
    process.stdout.readline()
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert process.wait(PATIENCE) == 7
    assert "1 call in" in process.stderr.read()


def test_killing_it_kills_the_command(start):
    process = start("--", "sh", "-c", "echo $$; exec sleep 100")
    command = int(process.stdout.readline())
    process.kill()
    wait_until(lambda: state_of(command) == "Z", "the command to die")


def test_the_next_run_removes_the_files_of_one_that_was_killed(start, cli):
    killed, living = (start("sh", "-c", 'echo "$HEADGATE_CA"; exec sleep 100') for _ in range(2))
    left, used = (Path(process.stdout.readline().strip()) for process in (killed, living))
    killed.kill()
    killed.wait()
    cli("run", "true")
    wait_until(lambda: not left.parent.exists(), "the folder to go")  # another test may be at it
    assert used.exists()
    living.terminate()
    living.wait()


def test_a_command_that_is_stopped_alone_keeps_its_proxy(start, http_origin):
    script = f"echo $$; kill -STOP $$; {' '.join(CURL)} {http_origin().url('/awake')}"
    process = start("--", "sh", "-c", script)
    command = int(process.stdout.readline())
    wait_until(lambda: state_of(command) == "T", "the command to stop")
    os.kill(command, signal.SIGCONT)
    assert process.communicate(timeout=PATIENCE)[0] == "/awake"


def test_it_ends_with_the_command_and_leaves_nothing(start, http_origin, environment):
    home = Path(environment["HOME"])
    files = set(home.rglob("*"))
    origin = http_origin(held=True)
    process = start("--", "sh", "-c", 'echo "${http_proxy##*:}"; read line')
    address = ("127.0.0.1", int(process.stdout.readline()))
    with Wire.to(address) as straggler:
        straggler.send(request("GET", origin.url(), {"Host": origin.authority}))
        origin.wait_held(1)
        assert set(home.rglob("*")) == files
        process.communicate("\n", timeout=PATIENCE)
        answer = straggler.read_response()
        assert (process.returncode, answer.status) == (0, 503) and b"drain" not in answer.body
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
    assert set(home.rglob("*")) == files


def test_a_stalled_name_lookup_does_not_outlast_the_command(network, start):
    network.stall("slow.test")
    process = start("--", *CURL, "http://slow.test/")
    wait_until(lambda: "slow.test" in network.queries, "the look-up")
    process.terminate()
    assert process.wait(PATIENCE) == -signal.SIGTERM


def test_it_takes_a_daemons_file_but_not_its_place(headgate, http_origin, cli, new_home):
    home = new_home()
    daemon = headgate(control_socket=home / "control")
    daemon.configure(listen=daemon.authority, control_socket=home / "control", exit_on_idle=0.001,
                     access_log=home / "log")
    script = f"sleep 0.1; {' '.join(CURL)} {http_origin().url('/late')}"
    result = cli("run", "-q", "-c", daemon.config_path, "--", "sh", "-c", script)
    assert (result.returncode, result.stdout, result.stderr) == (0, "/late", "")
    assert logged(home / "log", 1)[0]["path"] == "/late"
    assert daemon.command("status", "-c", daemon.config_path).stdout.startswith(
        "0/64 running, 0 queued, 0 done")


@pytest.mark.parametrize("spell", [str.lower, str.upper])
def test_the_environments_proxy_is_its_parent(network, headgate, http_origin, cli, environment,
                                              spell):
    parent = headgate()
    far, near = http_origin(name="far.test"), http_origin(name="www.near.test")
    variables = {spell("http_proxy"): parent.url, spell("no_proxy"): "x.example, near.test"}
    result = cli("run", "--", *CURL, far.url("/far"), near.url("/near"),
                 env=environment | variables)
    assert result.stdout == "/far/near"
    assert sorted(row[0] for row in summary_rows(result.stderr)) == ["far.test", "www.near.test"]
    assert [host["host"] for host in parent.status()["hosts"]] == ["far.test"]


def test_each_scheme_has_its_own_parent(network, headgate, http_origin, cli, environment, ca):
    for_http, for_https = headgate(), headgate()
    plain = http_origin(name="plain.test")
    secure = http_origin(name="secure.test", tls=ca.server_context("secure.test"))
    variables = {"http_proxy": for_http.authority, "https_proxy": for_https.url}
    result = cli("run", "--", *CURL, "--cacert", ca.file, plain.url("/a"), secure.url("/b"),
                 env=environment | variables)
    assert result.stdout == "/a/b"
    assert [[host["host"] for host in parent.status()["hosts"]]
            for parent in (for_http, for_https)] == [["plain.test"], ["secure.test"]]


def test_a_parent_that_makes_no_sense_is_an_error_without_its_password(cli, environment):
    result = cli("run", "--", "echo", "ran", env=environment | {"https_proxy": "x://a:SECRET@b"})
    assert (result.returncode, result.stdout) == (1, "")
    assert "proxy" in result.stderr and "SECRET" not in result.stderr


def test_rules_for_the_daemons_clients_do_not_bind_the_command(cli, http_origin, tmp_path):
    (tmp_path / "shared.conf").write_text(
        f'access = {{ clients = "192.0.2.0/24"; password_file = "{tmp_path}/passwords"; }};')
    result = cli("run", "-c", tmp_path / "shared.conf", "--", *CURL, http_origin().url("/a"))
    assert (result.returncode, result.stdout) == (0, "/a")

"""Who gets the control socket, who may use it, and how the commands find it."""

import json
import shutil
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, in_background, wait_until
from observing import succeeds

ORDERS = [["status"], ["pause"], ["resume"], ["limit", 1], ["cancel", "--all"], ["wait-idle"],
          ["reload"]]
GROUP, STRANGER = 61001, 61002


def default_socket(proxy):
    return Path(proxy.env["XDG_RUNTIME_DIR"], "headgate/control")


def limit_seen(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["max_requests"]


def connect(path):
    caller = socket.socket(socket.AF_UNIX)
    caller.connect(str(path))
    caller.settimeout(PATIENCE)
    return caller


@pytest.fixture
def named(new_home):
    """A socket's path, and a file that names it."""
    home = new_home()
    (home / "named.conf").write_text(f'control_socket = "{home}/control";')
    return home / "control", home / "named.conf"


@pytest.fixture
def private_run(network):
    """An empty /run, so that the system's socket is one that only this test can have made."""
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    yield
    subprocess.run(["umount", "--lazy", "/run"], check=True)


@pytest.fixture
def public_program(new_home):
    """A copy that other users can run, in a tree of directories that they can enter."""
    if int(Path("/proc/self/uid_map").read_text().split()[2]) <= STRANGER:
        pytest.skip("only root can act as other users")
    home = new_home()
    for directory in (home, home.parent):
        directory.chmod(0o755)
    return shutil.copy(BINARY, home)


@pytest.mark.parametrize("order", ORDERS, ids=lambda order: order[0])
def test_without_a_daemon_it_says_how_to_start_one(cli, named, order):
    result = cli(*order, "-c", named[1])
    assert (result.returncode, result.stdout) == (1, "")
    assert "no daemon is running" in result.stderr and "headgate serve" in result.stderr


def test_the_users_own_daemon_comes_before_the_systems(private_run, headgate, cli, environment):
    assert "no daemon is running" in cli("status").stderr
    headgate(max_requests=11, env={"RUNTIME_DIRECTORY": "/run/headgate"})
    assert limit_seen(cli("status", "--json")) == 11
    own = headgate(max_requests=12, env=environment)
    assert limit_seen(cli("status", "--json")) == 12
    own.kill()
    assert limit_seen(cli("status", "--json")) == 11


def test_a_named_socket_is_found_through_the_file(headgate, cli, environment, named):
    path, file = named
    proxy = headgate(max_requests=13, control_socket=path)
    assert not default_socket(proxy).exists()
    assert limit_seen(cli("status", "--json", "-c", file)) == 13
    usual = Path(environment["XDG_CONFIG_HOME"], "headgate")
    usual.mkdir()
    shutil.copy(file, usual / "headgate.conf")
    assert limit_seen(cli("status", "--json")) == 13
    proxy.stop()
    assert not path.exists()


def test_a_second_daemon_serves_without_the_default_socket(headgate):
    first = headgate(max_requests=11)
    second = headgate(max_requests=12, env=first.env)
    second.wait_log("another daemon is listening on it; serving without one")
    assert second.status()["max_requests"] == 12
    second.stop()
    assert limit_seen(first.command("status", "--json")) == 11


def test_of_daemons_that_start_together_one_replaces_a_stale_socket(headgate):
    dead = headgate()
    dead.kill()
    assert default_socket(dead).exists()
    starts = [in_background(lambda n: headgate(max_requests=n, env=dead.env), number)
              for number in range(1, 5)]
    proxies = [start.result() for start in starts]
    for proxy in proxies:
        proxy.wait_log("control socket")
    [winner] = [proxy for proxy in proxies if "control socket at" in proxy.log]
    assert limit_seen(dead.command("status", "--json")) == winner.status()["max_requests"]


def test_a_daemon_leaves_its_successors_socket(headgate):
    first = headgate()
    first.wait_log("control socket at")
    default_socket(first).unlink()
    second = headgate(max_requests=12, env=first.env)
    second.wait_log("control socket at")
    first.stop()
    assert limit_seen(second.command("status", "--json")) == 12


def identity(path):
    """Not its access time, which a knock at a socket changes."""
    found = path.stat()
    return found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns


@pytest.mark.parametrize("obstacle", ["another daemon", "not a socket", "107 bytes"])
def test_a_named_socket_that_cannot_be_had_stops_the_start(headgate, cli, named, obstacle):
    path, file = named
    if obstacle == "another daemon":
        headgate(control_socket=path)
    else:
        path.write_text("precious")
    if obstacle == "107 bytes":
        file.write_text(f'control_socket = "{path}{"x" * 100}";')
    before = identity(path)
    result = cli("serve", "-c", file, "--listen", "127.0.0.1:0")
    assert result.returncode == 1 and obstacle in result.stderr
    assert identity(path) == before


def test_only_the_owner_its_group_and_root_are_obeyed(public_program, headgate, named):
    path, file = named
    path.parent.chmod(0o755)
    proxy = headgate(control_socket=path, popen={"umask": 0, "group": GROUP})
    assert stat.S_IMODE(path.stat().st_mode) == 0o660

    def pause_as(user, *groups):
        return subprocess.run([public_program, "pause", "-c", file], env=proxy.env, text=True,
                              user=user, group=STRANGER, extra_groups=groups, capture_output=True)

    refused = pause_as(STRANGER)
    assert refused.returncode == 1 and "permission denied" in refused.stderr
    assert not proxy.status()["paused"]
    assert pause_as(STRANGER, GROUP).returncode == pause_as(0).returncode == 0
    assert proxy.status()["paused"]


@pytest.mark.parametrize("prepared, place", [
    ("true", "/tmp/headgate-{user}/control"),
    ("install -d -m 700 -o {user} /run/user/{user}", "/run/user/{user}/headgate/control"),
    ("install -d -m 777 /tmp/headgate-{user}", None),
])
def test_a_user_without_the_variable_gets_a_private_place(public_program, private_run, environment,
                                                          prepared, place):
    script = f"""
        exec 3<{public_program}
        mount -t tmpfs none /tmp && {prepared} && cat <&3 >/tmp/program && chmod 755 /tmp/program
        as_user="setpriv --reuid {{user}} --regid {{user}} --clear-groups /tmp/program"
        $as_user serve -c /dev/null --listen 127.0.0.1:0 2>/tmp/log &
        until grep -qs "listening on" /tmp/log; do kill -0 $! || exit; sleep 0.01; done
        $as_user status; kill $!; wait; cat /tmp/log""".format(user=STRANGER)
    plain = {name: value for name, value in environment.items() if not name.startswith("XDG_")}
    output = subprocess.run(["unshare", "--mount", "sh", "-c", script], env=plain, cwd="/",
                            stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout
    if place:
        assert output.startswith("0/64 running") and place.format(user=STRANGER) in output
    else:
        assert "serving without one" in output and "0/64 running" not in output


@pytest.mark.parametrize("path", ["/pause", "/cancel", "/limit?limit=1", "/reload"])
def test_the_proxys_port_takes_no_orders(headgate, path):
    assert headgate().page(path).status in (400, 404)


@pytest.mark.parametrize("order", [
    b"\n", b"pause\n", b"[]\n", b"\xff\0\n", b"x" * 1024, b'{"order":"explode"}\n',
    b'{"order":"limit","limit":-4294967295}\n', b'{"order":"pause","host":"<b>"}\n',
    b'{"order":"pause","hots":"a.test"}\n',
], ids=lambda order: ascii(order[:40]))
def test_a_garbled_order_is_refused(headgate, order):
    proxy = headgate()
    with connect(default_socket(proxy)) as caller:
        caller.sendall(order)
        assert json.loads(caller.makefile().readline())["ok"] is False
    status = proxy.status()
    assert (status["paused"], status["max_requests"], status["hosts"]) == (False, 64, [])


def test_silent_callers_are_bounded_and_leave_nothing(headgate, closing):
    proxy = headgate()
    succeeds(proxy, "status")
    at_rest = proxy.descriptors()
    callers = [closing(connect(default_socket(proxy))) for _ in range(256)]
    assert "too many commands" in proxy.command("status").stderr
    for caller in callers:
        caller.sendall(b'{"order":"status"}\n')
        caller.close()
    wait_until(lambda: proxy.descriptors() <= at_rest, "the callers to be forgotten")
    succeeds(proxy, "status")

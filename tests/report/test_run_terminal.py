"""headgate run, in a real terminal."""

import sys
from pathlib import Path

import pytest
from harness import wait_until
from terminal import Terminal

# Starts eight requests, then carries out each line that is typed.
SCRIPT = """
import os, signal, sys, threading, tty, urllib.request
for _ in range(8):
    threading.Thread(target=lambda: urllib.request.urlopen(sys.argv[1]).read(), daemon=True).start()
for line in sys.stdin:
    exec(line)
    sys.stdout.flush()
"""
WAITING = "0 done, 5 running, 3 waiting"


@pytest.fixture
def origin(http_origin):
    return http_origin(held=True)


@pytest.fixture
def terminal(closing, environment, origin):
    Path(environment["HOME"], "script.py").write_text(SCRIPT)
    terminal = closing(Terminal(environment))
    terminal.headgate("run", "--", sys.executable, "script.py", origin.url())
    terminal.wait_for(WAITING, row=-1)
    return terminal


def assert_no_trace(terminal):
    wait_until(terminal.scrolls_whole, "the bottom row to be given back")
    assert not any("running," in line for line in terminal.history())


def test_the_line_never_mixes_with_the_output(terminal, origin):
    terminal.type("print(*range(40), sep='\\n'); print('half a ', end='')")
    terminal.wait_for("half a")
    origin.release(3)
    terminal.wait_for("3 done, 5 running, 0 waiting", row=-1)
    origin.release_all()
    terminal.wait_for("8 done, 0 running, 0 waiting", row=-1)
    terminal.type("exit()")
    terminal.wait_for("headgate: 8 calls in")

    history = terminal.history()
    first = history.index("0")
    assert history[first:first + 41] == [*map(str, range(40)), "half a exit()"]
    assert history[first + 41].startswith("headgate: 8 calls in")
    assert_no_trace(terminal)


def test_the_line_comes_without_harming_a_meter_on_the_last_row(closing, environment, origin):
    terminal = closing(Terminal(environment))
    script = f'seq 20; printf "$((6 * 7))%% done\\r"; curl --disable --silent {origin.url()}'
    terminal.headgate("run", "--", "sh", "-c", script)
    terminal.wait_for("1 running", row=-1)
    assert terminal.screen()[-3:-1] == ["20", "42% done"]


def test_the_summary_starts_on_a_line_of_its_own(terminal):
    terminal.type("print('no', 'newline', end=''); exit()")
    terminal.wait_for("headgate: 8 calls in")
    screen = terminal.screen()
    assert screen[screen.index("no newline") + 1].startswith("headgate: 8 calls in")


def test_ctrl_c_is_the_commands_and_comes_once(terminal):
    terminal.type("n = []; signal.signal(2, lambda *_: n.append(os.write(1, b'<caught>')))")
    terminal.type("print('re' + 'ady')")
    terminal.wait_for("ready")
    terminal.press("C-c")
    terminal.wait_for("^C<caught>")
    terminal.type("print('interrupts:', len(n), '.'); signal.signal(2, signal.SIG_DFL)")
    terminal.wait_for("interrupts: 1 .")
    terminal.press("C-c")
    terminal.wait_for("headgate: 8 calls in")
    terminal.type("echo status $?")
    terminal.wait_for("status 130")
    assert_no_trace(terminal)


def test_job_control_works(terminal):
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert_no_trace(terminal)
    terminal.type("fg")
    terminal.wait_for(WAITING, row=-1)
    terminal.type("exit(3)")
    terminal.wait_for("headgate: 8 calls in")
    terminal.type("echo status $?")
    terminal.wait_for("status 3")


def test_a_program_that_reads_single_keys_gets_the_whole_screen(terminal):
    terminal.type("tty.setcbreak(0)")
    assert_no_trace(terminal)


@pytest.mark.parametrize("rows", [7, 20])
def test_the_line_follows_a_resize(terminal, rows):
    terminal.resize(rows, 60)
    terminal.wait_for(WAITING, row=rows - 1)
    assert sum("running," in line for line in terminal.history()) == 1


def test_a_stopped_terminal_does_not_stop_the_proxy(terminal, origin):
    terminal.press("C-s")
    terminal.type("import time; time.sleep(0.6); urllib.request.urlopen(sys.argv[1] + 'late')")
    origin.release_all()
    wait_until(lambda: "/late" in origin.targets, "a new client to be served")
    terminal.press("C-q")

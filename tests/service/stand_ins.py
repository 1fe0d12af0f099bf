"""What surrounds a daemon: its manager, its inherited sockets and a crowd of clients."""

import contextlib
import ctypes
import os
import re
import signal
import socket
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import PATIENCE, Wire, in_background, request, wait_until

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
ALL_CHILDREN = 0x40000000  # __WALL


class Manager:
    """Collects the assignments that a daemon sends to $NOTIFY_SOCKET."""

    def __init__(self, path):
        self.env = {"NOTIFY_SOCKET": str(path)}
        self.heard = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        self._reader = in_background(self._read)

    def _read(self):
        while datagram := self._socket.recv(4096):
            self.heard += datagram.decode().split("\n")

    def values(self, name):
        return [line.partition("=")[2] for line in self.heard if line.startswith(f"{name}=")]

    def wait(self, assignment, count=1):
        wait_until(lambda: self.heard.count(assignment) >= count,
                   lambda: f"{count} of {assignment} in {self.heard}")

    def wait_status(self, text):
        wait_until(lambda: self.values("STATUS")[-1:] == [text], lambda: f"{text} in {self.heard}")

    def close(self):
        self._socket.shutdown(socket.SHUT_RD)
        self._reader.result(PATIENCE)
        self._socket.close()


def inheriting(*sockets):
    """The options that start a Proxy with these sockets as sd_listen_fds(3) expects them."""
    fds = [held.fileno() for held in sockets]
    moves = " ".join(f"{3 + i}<&{fd}-" for i, fd in enumerate(fds))
    script = f'LISTEN_PID=$$ LISTEN_FDS={len(fds)} exec "$@" {moves}'
    return {"wrapper": ["bash", "-c", script, "bash"], "popen": {"pass_fds": fds}}


def get(url):
    return request("GET", url, {"Host": urlsplit(url).netloc})


def fetch(address, url):
    """One request on a connection of its own."""
    with Wire.to(address) as wire:
        return wire.send(get(url)).read_response()


def fetch_through_tunnel(context, address, url):
    target = urlsplit(url)
    host = {"Host": target.netloc}
    with Wire.to(address) as wire:
        wire.send(request("CONNECT", target.netloc, host))
        assert wire.read_response("CONNECT").status == 200
        wire.start_tls(context, target.hostname)
        return wire.send(request("GET", target.path, host)).read_response()


def call(proxy, url, listener=0):
    """Sends a request, and returns the wire on which its answer will come."""
    return proxy.connect(listener).send(get(url))


def is_refused(address):
    with socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET) as probe:
        return probe.connect_ex(address) != 0


def reload(proxy, text="", **settings):
    """Rewrites the file, sends SIGHUP, and returns what is logged up to the result."""
    start = len(proxy.log)
    proxy.configure(text, **settings)
    proxy.process.send_signal(signal.SIGHUP)
    result = re.compile(r".*(reloaded|reload failed) [^\n]*\n", re.DOTALL)
    return wait_until(lambda: result.match(proxy.log, start), "the reload's result")[0]


class Crowd:
    """Clients that open a connection for each request. Leaving it raises their first failure."""

    def __init__(self, address, origin, fetch=fetch, size=6):
        self._fetch = fetch
        self.answered = 0
        self._leaving = threading.Event()
        self._lock = threading.Lock()
        self._clients = [in_background(self._work, address, origin, n) for n in range(size)]

    def _work(self, address, origin, number):
        while not self._leaving.is_set():
            path = f"/{number}/{self.answered}"
            answer = self._fetch(address, origin.url(path))
            assert (answer.status, answer.text) == (200, path)
            with self._lock:
                self.answered += 1

    def wait_more(self, count):
        goal = self.answered + count
        wait_until(lambda: self.answered >= goal or any(c.done() for c in self._clients),
                   f"{count} more answers")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._leaving.set()
        for client in self._clients:
            client.result(PATIENCE)


@contextlib.contextmanager
def stuck_worker(proxy):
    """Halts one worker thread as a debugger would, and yields its id."""
    def ptrace(action):
        return ctypes.CDLL(None).ptrace(action, thread, None, None) == 0

    names = Path(f"/proc/{proxy.pid}/task").glob("*/comm")
    thread = next(int(name.parent.name) for name in names if is_worker(name))
    if not ptrace(PTRACE_SEIZE):
        pytest.skip("ptrace is not permitted")
    assert ptrace(PTRACE_INTERRUPT)
    os.waitpid(thread, ALL_CHILDREN)
    try:
        yield thread
    finally:
        # A thread that has died meanwhile is the tracer's to reap.
        if not ptrace(PTRACE_DETACH):
            os.waitpid(thread, ALL_CHILDREN)


def is_worker(name_file):
    with contextlib.suppress(OSError):
        return name_file.read_text() == "worker\n"
    return False

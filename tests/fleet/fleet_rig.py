"""A real Redis, a relay that can cut a daemon off from it, and steady load."""

import contextlib
import re
import socket
import subprocess
import threading
import time

from harness import PATIENCE, RawOrigin, free_port, in_background, request, wait_until


class Redis:
    def __init__(self, home, password=None):
        self.port = free_port()
        self.socket = home / "redis.sock"
        self.url = f"redis://127.0.0.1:{self.port}"
        self._home = home
        self._password = password
        self.start()

    def start(self):
        """It keeps nothing, so it starts empty."""
        secured = ["--requirepass", self._password] if self._password else []
        self.process = subprocess.Popen(
            ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--unixsocket",
             self.socket, "--save", "", *secured], cwd=self._home, stdout=subprocess.DEVNULL)
        wait_until(lambda: self.ask("PING") == "PONG", "Redis to start")

    def close(self):
        self.process.kill()
        self.process.wait()

    def ask(self, *words):
        secured = ["--no-auth-warning", "-a", self._password] if self._password else []
        return subprocess.run(["redis-cli", "-s", self.socket, *secured, *words], text=True,
                              capture_output=True, timeout=PATIENCE).stdout.strip()

    def keys(self):
        return sorted(self.ask("KEYS", "*").split())

    def script_calls(self):
        return int(re.search(r"evalsha:calls=(\d+)", self.ask("INFO", "commandstats"))[1])


class Relay(RawOrigin):
    """Stands for the network between one daemon and Redis. While cut, it silently drops all."""

    def __init__(self, redis):
        self.is_cut = False
        self.delay_of_answers = 0
        self._redis = redis
        super().__init__(self._carry)
        self.redis_url = f"redis://{self.authority}"

    def _carry(self, wire):
        wire.socket.settimeout(None)
        with socket.create_connection(("127.0.0.1", self._redis.port)) as far:
            back = in_background(self._copy, far, wire.socket, True)
            self._copy(wire.socket, far)
            back.result()

    def _copy(self, source, sink, is_answer=False):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if is_answer:
                    time.sleep(self.delay_of_answers)
                if not self.is_cut:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def send(proxy, origin, path="/", fields=()):
    fields = {"Host": origin.authority, **dict(fields)}
    return proxy.connect().send(request("GET", origin.url(path), fields))


class Load:
    """Clients that each ask again as soon as they are answered."""

    def __init__(self, proxy, origin, clients=8):
        self._answers = []
        self._stopping = threading.Event()
        self._clients = [in_background(self._ask, proxy.connect(), origin) for _ in range(clients)]

    def _ask(self, wire, origin):
        while not self._stopping.is_set():
            wire.send(request("GET", origin.url(), {"Host": origin.authority}))
            self._answers.append(wire.read_response().status)

    def wait_for(self, more):
        goal = len(self._answers) + more
        wait_until(lambda: len(self._answers) >= goal, f"{more} more answers")

    def close(self):
        self._stopping.set()

    def finish(self):
        """No call may have been lost."""
        self.close()
        for client in self._clients:
            client.result(PATIENCE)
        assert set(self._answers) == {200}


def wait_fleet(proxy, **expected):
    wait_until(lambda: expected.items() <= proxy.status()["fleet"].items(),
               lambda: f"{expected} in {proxy.status()['fleet']}")

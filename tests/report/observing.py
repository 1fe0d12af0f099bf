"""What the tests of status, steering and metrics share."""

import json
import re
import threading

from harness import in_background, request, response, wait_until


def get(proxy, origin, path="/", listener=0, **options):
    """Sends a request on a new connection, and returns that."""
    message = request("GET", origin.url(path), {"Host": origin.authority}, **options)
    return proxy.connect(listener).send(message)


def get_with_key(proxy, origin, key):
    fields = {"Host": origin.authority, "Authorization": f"Bearer SECRET {key}"}
    return proxy.connect().send(request("GET", origin.url(), fields))


def announcing(request):
    """An origin's answer, with as much left of its quota as the request's key says."""
    return response(200, {"X-RateLimit-Limit": "5000", "X-RateLimit-Reset": "600",
                          "X-RateLimit-Remaining": request.get("Authorization").split()[-1],
                          "X-RateLimit-Resource": "core"})


def line_up(proxy, origin, count):
    """Sends requests to a held origin, and returns once the proxy has them all."""
    def present():
        status = proxy.status()
        return status["running"] + status["queued"]

    expected = present() + count
    wires = [get(proxy, origin) for _ in range(count)]
    wait_until(lambda: present() == expected, f"{expected} calls")
    return wires


def statuses(wires):
    return [wire.read_response().status for wire in wires]


def succeeds(proxy, *args):
    result = proxy.command(*args)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def table(text, heading="RUNNING"):
    """The rows of the table with this column, each as a dictionary."""
    lines = next(part for part in text.split("\n\n") if heading in part).splitlines()
    columns, *rows = [re.split(r" {2,}", lines[0]), *lines[1:]]
    return [dict(zip(columns, row.split(None, len(columns) - 1))) for row in rows]


def metrics(proxy):
    lines = proxy.page("/metrics").text.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("headgate_"): float(value) for name, value in pairs}


def logged(path, count):
    """The access log's entries, once it has exactly so many."""
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count, f"{count} lines")
    entries = [json.loads(line) for line in path.read_bytes().decode("utf-8").splitlines()]
    assert len(entries) == count
    return entries


class Load:
    """Clients that each send one request after another, until they are stopped."""

    def __init__(self, proxy, origin, clients):
        self._stopping = threading.Event()
        self._message = request("GET", origin.url(), {"Host": origin.authority})
        self._clients = [in_background(self._repeat, proxy.connect()) for _ in range(clients)]

    def _repeat(self, wire):
        seen = []
        while not self._stopping.is_set():
            seen.append(wire.send(self._message).read_response().status)
        return seen

    def close(self):
        self._stopping.set()

    def finish(self):
        """The statuses of all the answers."""
        self.close()
        return [status for client in self._clients for status in client.result()]

"""Usage: origin.py CREDENTIALS TLS_VERSION KEEP_ALIVE CLIENT_CA. An origin built on OpenSSL."""

import contextlib
import json
import socket
import ssl
import sys
import threading
import time
import urllib.parse

BODY = b"An answer that is too long to be mistaken for upkeep.\n"
EVENT = b"data: something has happened, and this is what it was\n\n"
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n"


class Counts:
    def __init__(self):
        self._lock = threading.Lock()
        self._running = self._unused = 0
        self._begin()

    def _begin(self):
        self._first = None
        self._seen = dict.fromkeys(("requests", "peak", "ahead", "seconds"), 0) | {"starts": []}

    def change(self, running=0, unused=0):
        with self._lock:
            self._running += running
            self._unused += unused
            seen = self._seen
            seen["peak"] = max(seen["peak"], self._running)
            seen["ahead"] = max(seen["ahead"], self._unused)
            if running > 0:
                seen["starts"].append(time.monotonic())
            if running > 0 or unused > 0:
                self._first = self._first or time.monotonic()
            if running < 0 and self._first:
                seen["requests"] += 1
                seen["seconds"] = time.monotonic() - self._first

    def take(self):
        with self._lock:
            seen = self._seen
            self._begin()
        return seen


def read_query(reader):
    """The query of the next request, or None at the end."""
    with contextlib.suppress(OSError):
        line = reader.readline()
        for field in reader:
            if field == b"\r\n":
                query = urllib.parse.urlsplit(line.split()[1].decode()).query
                return {key: float(value) for key, value in urllib.parse.parse_qsl(query)}
    return None


def answer(connection, query):
    """A request counts until its work is done. Head, events and body are a record each."""
    body = [EVENT] * int(query.get("events", 0)) + [BODY]
    unsent = [HEAD % sum(map(len, body)), *body]
    counts.change(running=1)
    try:
        time.sleep(query.get("delay", 0))
        while query.get("pause") and len(unsent) > 1:
            connection.sendall(unsent.pop(0))
            time.sleep(query["pause"])
    finally:
        counts.change(running=-1)
    for piece in unsent:
        connection.sendall(piece)


def converse(accepted):
    accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection = context.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False)
    with connection, connection.makefile("rb") as reader, contextlib.suppress(OSError):
        query = read_query(reader)
        counts.change(unused=-1)
        connection.settimeout(float(keep_alive))
        while query is not None:
            answer(connection, query)
            query = read_query(reader)


def serve():
    while True:
        accepted = listener.accept()[0]
        counts.change(unused=1)
        threading.Thread(target=converse, args=[accepted], daemon=True).start()


credentials, version, keep_alive, client_ca = sys.argv[1:]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(credentials)
context.minimum_version = context.maximum_version = ssl.TLSVersion[f"TLSv1_{version[-1]}"]
if client_ca:
    context.load_verify_locations(client_ca)
    context.verify_mode = ssl.CERT_REQUIRED

counts = Counts()
listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
threading.Thread(target=serve, daemon=True).start()
print(listener.getsockname()[1], flush=True)
for _ in sys.stdin:
    print(json.dumps(counts.take()), flush=True)

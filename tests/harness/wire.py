"""One end of a connection, driven byte by byte. Clients and origins both use it."""

import contextlib
import socket
import ssl
import struct

from .message import Message, parse_field, to_bytes
from .waiting import PATIENCE


class Incomplete(ConnectionError):
    """The peer closed before what was being read had ended."""


def free_port():
    """A loopback port on which nothing listens."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Wire:
    def __init__(self, connected):
        self.socket = connected
        self.socket.settimeout(PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unread = bytearray()

    @classmethod
    def to(cls, address, source=None):
        return cls(socket.create_connection(address, PATIENCE, source and (source, 0)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start_tls(self, context, server_name=None):
        """Acts as the client if a name is given, else as the server."""
        assert not self.unread
        self.socket = context.wrap_socket(
            self.socket, server_side=server_name is None, server_hostname=server_name)
        return self

    def send(self, data):
        self.socket.sendall(to_bytes(data))
        return self

    def half_close(self):
        socket.socket.shutdown(self.socket, socket.SHUT_WR)  # SSLSocket's own would drop TLS

    def close(self):
        self.socket.close()

    def end(self):
        """Closes as a careful peer does: under TLS, it says first that nothing was cut off."""
        if isinstance(self.socket, ssl.SSLSocket):
            self.socket.setblocking(False)
            with contextlib.suppress(OSError):
                self.socket.unwrap()
        self.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def interrupt(self):
        """Ends a read or write that another thread is blocked in."""
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    def _fill(self):
        data = self.socket.recv(1 << 17)
        self.unread += data
        return bool(data)

    def _need_more(self):
        if not self._fill():
            raise Incomplete(f"closed after {bytes(self.unread[-200:])!r}")

    def _take(self, size):
        data = bytes(self.unread[:size])
        del self.unread[:size]
        return data

    def read(self, size):
        while len(self.unread) < size:
            self._need_more()
        return self._take(size)

    def read_some(self):
        """What has arrived, or what arrives next; empty at the end."""
        if not self.unread:
            self._fill()
        return self._take(len(self.unread))

    def read_until(self, mark):
        while (at := self.unread.find(mark)) < 0:
            self._need_more()
        return self._take(at + len(mark))

    def read_to_end(self):
        """Everything up to an orderly close; a reset raises."""
        while self._fill():
            pass
        return self._take(len(self.unread))

    def wait_closed(self):
        """Waits for a close or a reset, and returns what came before it."""
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            while self._fill():
                pass
        return self._take(len(self.unread))

    def is_silent(self, seconds=0.2):
        """Whether it stays open with nothing to read. Where an event can show it, prefer that."""
        if self.unread:
            return False
        self.socket.settimeout(seconds)
        try:
            self._fill()
            return False
        except TimeoutError:
            return True
        finally:
            self.socket.settimeout(PATIENCE)

    def read_head(self):
        return Message.parse(self.read_until(b"\r\n\r\n"))

    def read_chunk(self):
        """The next chunk; after the empty last one, the trailers are still to be read."""
        size = int(self.read_until(b"\r\n").split(b";")[0], 16)
        data = self.read(size)
        assert size == 0 or self.read(2) == b"\r\n"
        return data

    def read_body(self, message):
        """Reads the body that the head declares into the message, and returns the message."""
        if (message.get("Transfer-Encoding") or "").lower().endswith("chunked"):
            message.body = b"".join(iter(self.read_chunk, b""))
            while line := self.read_until(b"\r\n")[:-2]:
                message.trailers.append(parse_field(line.decode("latin-1")))
        elif message.get("Content-Length"):
            message.body = self.read(int(message.get("Content-Length")))
        elif message.line.startswith("HTTP/"):
            message.body = self.read_to_end()
        return message

    def read_request(self):
        return self.read_body(self.read_head())

    def read_response(self, method="GET"):
        """The final response to a request with this method."""
        interim = []
        while (message := self.read_head()).status < 200 and message.status != 101:
            interim.append(message)
        message.interim = interim
        tunnel = method == "CONNECT" and message.status == 200
        if tunnel or method == "HEAD" or message.status in (101, 204, 304):
            return message
        return self.read_body(message)

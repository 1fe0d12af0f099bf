"""An HTTP/2 client that a test drives frame by frame."""

import collections

import h2.config
import h2.connection
import h2.events

from .message import Message, to_bytes


class StreamReset(ConnectionError):
    pass


class Stream:
    def __init__(self, client, number):
        self.client, self.number = client, number
        self.head = self.error = None
        self.interim, self.trailers, self.body = [], [], bytearray()
        self.has_ended = False
        self.is_read = True  # else its window is not renewed

    @property
    def window(self):
        return self.client.h2.local_flow_control_window(self.number)

    def send(self, data=b"", end=False, trailers=None):
        """Sends as the windows allow. Stops if the stream is reset."""
        data, connection = memoryview(to_bytes(data)), self.client.h2
        while data and self.client.wait(lambda: self.error is not None or self.window > 0):
            if self.error is not None:
                return self
            size = min(self.window, connection.max_outbound_frame_size)
            connection.send_data(self.number, bytes(data[:size]))
            data = data[size:]
            self.client.flush()
        if self.error is not None:
            return self
        if trailers:
            connection.send_headers(self.number, trailers, end_stream=True)
        elif end:
            connection.end_stream(self.number)
        self.client.flush()
        return self

    def cancel(self):
        self.client.h2.reset_stream(self.number, 8)
        self.client.flush()

    def _wait(self, condition):
        self.client.wait(lambda: condition() or self.error is not None)
        if not condition():
            raise StreamReset(self.error)

    def read_head(self):
        self._wait(lambda: self.head)
        return self.head

    def read(self, size):
        self._wait(lambda: len(self.body) >= size)
        data, self.body = bytes(self.body[:size]), self.body[size:]
        return data

    def read_response(self):
        """As a Message, whose first line is made up."""
        self._wait(lambda: self.has_ended)
        self.head.body, self.head.trailers = bytes(self.body), self.trailers
        self.head.interim = self.interim
        return self.head


def as_message(fields):
    (_, status), *rest = fields
    return Message(b"", f"HTTP/1.1 {status}", rest)


class Http2Client:
    """Speaks over a Wire. Unless `is_hasty`, it learns the server's settings before it goes on."""

    def __init__(self, wire, authority, is_hasty=False):
        self.wire, self.authority = wire, authority
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            header_encoding="latin-1", validate_outbound_headers=False,
            normalize_outbound_headers=False, normalize_inbound_headers=False))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.streams = {}
        self.seen = collections.defaultdict(list)  # events, by class
        self.flush()
        if not is_hasty:
            self.wait(lambda: self.seen[h2.events.RemoteSettingsChanged])

    @property
    def goaway(self):
        return next(iter(self.seen[h2.events.ConnectionTerminated]), None)

    def flush(self):
        if data := self.h2.data_to_send():
            self.wire.send(data)

    def open(self, method="GET", path="/", fields=(), end=False):
        stream = Stream(self, self.h2.get_next_available_stream_id())
        self.streams[stream.number] = stream
        fields = fields.items() if isinstance(fields, dict) else fields
        self.h2.send_headers(stream.number, [
            (":method", method), (":scheme", "https"), (":authority", self.authority),
            (":path", path), *((name, str(value)) for name, value in fields)], end_stream=end)
        self.flush()
        return stream

    def request(self, method="GET", path="/", fields=(), body=None):
        stream = self.open(method, path, fields, end=body is None)
        return stream if body is None else stream.send(body, end=True)

    def fetch(self, *args, **options):
        return self.request(*args, **options).read_response()

    def sync(self):
        """Returns once the server has dealt with all that was sent."""
        answers = self.seen[h2.events.PingAckReceived]
        count = len(answers)
        self.h2.ping(bytes(8))
        self.flush()
        self.wait(lambda: len(answers) > count)

    def wait(self, condition):
        while not condition():
            if not (data := self.wire.read_some()):
                raise ConnectionError("the connection was closed")
            self._receive(data)
            self.flush()
        return True

    def _receive(self, data):
        machine = self.h2.state_machine
        # The library takes a GOAWAY for the end, though the streams below its number go on.
        for start in range(0, len(data), 9) if self.expects_goaway else [None]:
            state = machine.state
            for event in self.h2.receive_data(data if start is None else data[start:start + 9]):
                self.seen[type(event)].append(event)
                if isinstance(event, h2.events.ConnectionTerminated):
                    machine.state = state
                elif stream := self.streams.get(getattr(event, "stream_id", None)):
                    self._note(stream, event)

    expects_goaway = False

    def _note(self, stream, event):
        if isinstance(event, h2.events.InformationalResponseReceived):
            stream.interim.append(as_message(event.headers))
        elif isinstance(event, h2.events.ResponseReceived):
            stream.head = as_message(event.headers)
        elif isinstance(event, h2.events.TrailersReceived):
            stream.trailers = event.headers
        elif isinstance(event, h2.events.DataReceived):
            stream.body += event.data
            self.seen[type(event)].clear()
            if stream.is_read:
                self.h2.acknowledge_received_data(event.flow_controlled_length, stream.number)
        elif isinstance(event, h2.events.StreamEnded):
            stream.has_ended = True
        elif isinstance(event, h2.events.StreamReset):
            stream.error = event.error_code

"""HTTP/1 messages as bytes. Text is Latin-1 throughout, so every byte can be written."""

from dataclasses import dataclass, field


def to_bytes(data):
    return data.encode("latin-1") if isinstance(data, str) else data


@dataclass
class Message:
    """A request or response as it was read: fields keep their order, case and repeats."""

    head: bytes = field(repr=False)
    line: str
    fields: list
    body: bytes = field(default=b"", repr=False)
    trailers: list = field(default_factory=list)
    interim: list = field(default_factory=list)  # the 1xx responses that came before it

    @classmethod
    def parse(cls, head):
        line, *lines = head.decode("latin-1").split("\r\n")[:-2]
        return cls(head, line, [parse_field(text) for text in lines])

    @property
    def method(self):
        return self.line.split(" ")[0]

    @property
    def target(self):
        return self.line.split(" ")[1]

    @property
    def status(self):
        assert self.line.startswith("HTTP/1."), f"not a status line: {self.line[:80]!r}"
        return int(self.line.split(" ")[1])

    @property
    def text(self):
        return self.body.decode()

    @property
    def names(self):
        return [name.lower() for name, _ in self.fields]

    def all(self, name):
        return [value for key, value in self.fields if key.lower() == name.lower()]

    def get(self, name):
        """The field's values as one list, or None."""
        return ", ".join(values) if (values := self.all(name)) else None

    def without(self, *names):
        return [(name, value) for name, value in self.fields if name.lower() not in names]

    def assert_error(self, status, error_type="", cause=""):
        """That this is the proxy's own error, with an RFC 9209 type and a cause in words."""
        assert self.status == status, self.body
        assert f"error={error_type}" in (self.get("Proxy-Status") or "")
        assert self.get("Content-Type").startswith("text/plain")
        assert self.text.strip() and cause in self.text
        assert status != 503 or self.get("Retry-After").isdigit()


def parse_field(line):
    name, colon, value = line.partition(":")
    assert colon and "\r" not in line and "\n" not in line, f"malformed field: {line[:80]!r}"
    return name, value.strip(" \t")


def field_lines(fields):
    """Fields are a dictionary, or a list of (name, value) pairs and literal lines."""
    items = fields.items() if isinstance(fields, dict) else fields
    lines = (item if isinstance(item, str) else f"{item[0]}: {item[1]}" for item in items)
    return b"".join(to_bytes(line) + b"\r\n" for line in lines)


def message(line, fields, body):
    """A body of None adds no Content-Length, which leaves the framing to the caller."""
    length = b"" if body is None else b"Content-Length: %d\r\n" % len(body)
    head = to_bytes(line) + b"\r\n" + field_lines(fields) + length + b"\r\n"
    return head + to_bytes(body or b"")


def request(method, target, fields=(), body=None, version="HTTP/1.1"):
    return message(f"{method} {target} {version}", fields, body)


def response(status=200, fields=(), body=b"", version="HTTP/1.1"):
    return message(f"{version} {status} Reason", fields, body)


def chunked(*pieces, trailers=(), end=True):
    body = b"".join(b"%x\r\n%s\r\n" % (len(piece), to_bytes(piece)) for piece in pieces)
    return body + (b"0\r\n" + field_lines(trailers) + b"\r\n" if end else b"")

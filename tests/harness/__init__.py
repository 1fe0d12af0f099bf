"""What the end-to-end tests are made of. docs/development.md has the tour."""

from .message import Message, chunked, request, response
from .origin import HttpOrigin, Meter, RawOrigin
from .proxy import BINARY, ROOT, SANITIZER, Proxy
from .waiting import PATIENCE, in_background, wait_until
from .wire import Incomplete, Wire, free_port

__all__ = [
    "BINARY", "PATIENCE", "ROOT", "SANITIZER", "HttpOrigin", "Incomplete", "Message", "Meter",
    "Proxy", "RawOrigin", "Wire", "chunked", "free_port", "in_background", "request", "response",
    "wait_until",
]

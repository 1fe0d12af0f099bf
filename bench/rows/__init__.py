"""Every row, in the order of the manual."""

from ..row import Row
from . import (fleet, forwarding, idling, inspecting, limiting, multiplexing, observing, queueing,
               relaying, turns)

_MODULES = (
    forwarding,
    queueing,
    limiting,
    fleet,
    relaying,
    turns,
    inspecting,
    multiplexing,
    observing,
    idling,
)

ROWS: dict[str, Row] = {row.name: row for module in _MODULES for row in module.ROWS}

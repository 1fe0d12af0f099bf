"""Every row, in the order of the manual."""

from ..row import Row
from . import forwarding, idling, observing, queueing, relaying, turns

_MODULES = (
    forwarding,
    queueing,
    relaying,
    turns,
    observing,
    idling,
)

ROWS: dict[str, Row] = {row.name: row for module in _MODULES for row in module.ROWS}

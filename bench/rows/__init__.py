"""Every row, in the order of the manual."""

from ..row import Row
from . import forwarding, idling, observing, queueing, relaying

_MODULES = (
    forwarding,
    queueing,
    relaying,
    observing,
    idling,
)

ROWS: dict[str, Row] = {row.name: row for module in _MODULES for row in module.ROWS}

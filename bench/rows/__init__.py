"""Every row, in the order of the manual."""

from ..row import Row
from . import forwarding, idling, queueing, relaying

_MODULES = (
    forwarding,
    queueing,
    relaying,
    idling,
)

ROWS: dict[str, Row] = {row.name: row for module in _MODULES for row in module.ROWS}

"""What a row found, as plain data that is saved as JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

CPU = "µs CPU"  # per request


@dataclass(frozen=True)
class Figure:
    """A cost, so less is better, and the goals that headgate has for it."""

    title: str
    unit: str
    # The least that each peer's cost, divided by headgate's, should come to.
    at_least: dict[str, float] = field(default_factory=dict)
    at_most: float | None = None
    charted: bool = True  # not where a ratio between proxies says nothing


@dataclass(frozen=True)
class Measured:
    figure: Figure
    samples: dict[str, list[float]]  # by proxy, one a round
    failures: dict[str, str]  # by proxy; these have no samples

    @property
    def medians(self) -> dict[str, float]:
        return {name: median(samples) for name, samples in self.samples.items()}


@dataclass(frozen=True)
class Table:
    """Findings of any other shape, which get a section of their own. Cells are Markdown."""

    title: str
    method: str
    columns: list[str]
    rows: list[list[str]]


@dataclass
class Result:
    measured: list[Measured] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    conditions: str = ""

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Result":
        saved = json.loads(path.read_text())
        return Result([Measured(Figure(**each["figure"]), each["samples"], each["failures"])
                       for each in saved["measured"]],
                      [Table(**each) for each in saved["tables"]],
                      saved["versions"], saved["conditions"])

"""Writes saved results into the manual."""

import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from . import chart, markdown
from .lab import TITLES, Lab
from .markdown import wrap
from .results import Result
from .rows import ROWS

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
CHART = PAGE.with_suffix(".svg")
BEGIN = "<!-- Written by bench/run from here on. -->"
END = "<!-- Written by bench/run up to here. -->"


def conditions(lab: Lab) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = platform.release().partition("-")[0]
    return (f"`bench/run --rounds {lab.rounds} --seconds {lab.seconds:g}` on {os.cpu_count()} cores"
            f" of {model[1] if model else platform.machine()}, {memory:.0f} GiB, Linux {kernel},"
            f" {platform.freedesktop_os_release()['PRETTY_NAME']}")


def _provenance(results: dict[str, Result]) -> str:
    rows_under: dict[str, list[str]] = {}
    for name, result in results.items():
        rows_under.setdefault(result.conditions, []).append(f"`{name}`")
    usual, *others = sorted(rows_under, key=lambda each: -len(rows_under[each]))
    sentences = [f"Measured with {usual}.",
                 *(f"For {', '.join(rows_under[each])}: {each}." for each in others)]
    versions = {each for result in results.values() for each in result.versions.items()}
    listed = "; ".join(f"{title} {version}" for name, title in TITLES.items()
                       for of, version in sorted(versions) if of == name)
    return wrap(" ".join([*sentences, f"{listed}."]))


def _text(results: dict[str, Result], missing: Sequence[str]) -> str:
    measured = [each for result in results.values() for each in result.measured]
    return markdown.paragraphs(
        f"![Each peer's cost divided by headgate's, for every row below]({CHART.name})",
        "## Costs",
        wrap("Less is better, and the least in each row is bold. An empty cell does not apply."
             " A goal is for the peer's cost over headgate's, so below 1× the peer is cheaper."),
        markdown.costs(measured),
        markdown.failures(measured),
        wrap(f"Not measured: {', '.join(missing)}.") if missing else "",
        *(markdown.section(table) for result in results.values() for table in result.tables),
        "## Hardware and versions",
        _provenance(results))


def publish(directory: Path) -> int:
    paths = {name: directory / f"{name}.json" for name in ROWS}
    results = {name: Result.load(path) for name, path in paths.items() if path.exists()}
    if not results:
        sys.exit(f"bench: {directory} holds no results")
    missing = [f"`{name}`" for name in ROWS if name not in results]

    before, _, rest = PAGE.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        sys.exit(f"bench: {PAGE} has lost the comments that mark the place for the results")
    PAGE.write_text(f"{before}{BEGIN}\n\n{_text(results, missing)}\n\n{END}{after}")
    CHART.write_text(chart.draw([each for result in results.values() for each in result.measured]))
    return 0

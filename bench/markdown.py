"""Results as Markdown, for the terminal and the manual alike."""

import textwrap
from collections.abc import Sequence
from math import floor, log10

from .lab import CURRENT, HEADGATE, TITLES
from .peers import FORWARD
from .results import Measured, Table

BUILDS = (HEADGATE, CURRENT)


def number(value: float) -> str:
    """Three significant digits, and all the whole ones."""
    decimals = max(0, 2 - floor(log10(abs(value)))) if value else 0
    return f"{value:,.{min(decimals, 3)}f}"


def wrap(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def grid(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(columns, *rows)]
    lines = [columns, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def section(table: Table) -> str:
    return f"## {table.title}\n\n{wrap(table.method)}\n\n{grid(table.columns, table.rows)}"


def _present(names: Sequence[str], results: Sequence[Measured]) -> list[str]:
    return [name for name in names
            if any(name in each.samples or name in each.failures for each in results)]


def work(measured: Measured) -> str:
    return f"{measured.figure.title}, {measured.figure.unit}"


def _cost(measured: Measured, name: str) -> str:
    medians = measured.medians
    if name not in medians:
        return "failed" if name in measured.failures else ""
    least = len(medians) > 1 and medians[name] == min(medians.values())
    return f"**{number(medians[name])}**" if least else number(medians[name])


def verdict(text: str, met: bool) -> str:
    return f"{text} met" if met else f"{text} **missed**"


def _against_peer(measured: Measured, peer: str, least: float) -> str:
    medians = measured.medians
    if medians[HEADGATE] <= 0:
        return verdict("no cost,", True)
    ratio = medians[peer] / medians[HEADGATE]
    return verdict(f"{floor(ratio * 100) / 100:.2f}×", ratio >= least)


def _goals_of(measured: Measured) -> str:
    """A figure with no goal of its own is held against the best forward proxy, else HAProxy."""
    figure, medians = measured.figure, measured.medians
    peers = ([name for name in medians if name in FORWARD]
             or [name for name in medians if name not in BUILDS])
    at_least = figure.at_least
    if peers and not at_least and figure.at_most is None:
        at_least = {min(peers, key=medians.__getitem__): 1}
    goals = [f"{least:g}× {TITLES[peer]}: {_against_peer(measured, peer, least)}"
             for peer, least in at_least.items() if peer in medians]
    if figure.at_most is not None:
        met = medians[HEADGATE] <= figure.at_most
        goals.append(verdict(f"at most {figure.at_most:g}:", met))
    return "; ".join(goals)


def costs(results: Sequence[Measured]) -> str:
    names = _present(list(TITLES), results)
    return grid(["Work", *(TITLES[name] for name in names), "Goal"],
                [[work(each), *(_cost(each, name) for name in names),
                  _goals_of(each) if HEADGATE in each.samples else ""] for each in results])


def failures(results: Sequence[Measured]) -> str:
    return "\n".join(f"- {TITLES[name]} failed at “{each.figure.title}”: `{' '.join(why.split())}`"
                     for each in results for name, why in each.failures.items())


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))

"""The chart: a line for each figure, with a mark at each peer's cost divided by headgate's."""

from collections.abc import Iterator, Sequence
from html import escape
from math import log2

from .lab import HEADGATE, TITLES
from .peers import PEERS
from .results import Measured

WIDTH = 920
LEFT, RIGHT, TOP = 290, 890, 104  # of the plot
LINE_HEIGHT = 26
LEAST, MOST = -3, 6  # the ends of the axis, as powers of two

# Shapes as well as colours (Okabe and Ito's), so that no reader depends on colour.
_MARKS = dict(zip(PEERS, (
    ("#e69f00", "M-5,0a5,5 0 1,0 10,0a5,5 0 1,0 -10,0"),
    ("#2f8fd6", "M-4.5,-4.5h9v9h-9z"),
    ("#d55e00", "M0,-6.5l6,6.5l-6,6.5l-6,-6.5z"),
    ("#009e73", "M0,-6l6,11h-12z"),
    ("#cc79a7", "M0,6l6,-11h-12z"),
    ("#8a8a8a", "M-2,-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z"),
), strict=True))

# The chart paints its own background: a page's theme may differ from the system's.
_STYLE = """
svg { --paper: #fff; --ink: #1f2328; --rule: #d8dee4; --loss: #fde8e6; font: 13px sans-serif; }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --rule: #30363d; --loss: #3a1d20; }
}
text { fill: var(--ink); dominant-baseline: central; }
line { stroke: var(--rule); }
path { stroke: var(--paper); stroke-width: 0.8; }
.paper { fill: var(--paper); }
.loss { fill: var(--loss); }
.par { stroke: var(--ink); stroke-width: 1.5; }
"""


def _x(ratio: float) -> float:
    share = (min(max(log2(ratio), LEAST), MOST) - LEAST) / (MOST - LEAST)
    return round(LEFT + share * (RIGHT - LEFT), 1)


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text, quote=False)}</text>'


def _mark(peer: str, x: float, y: float) -> str:
    colour, shape = _MARKS[peer]
    return f'<path transform="translate({x},{y})" fill="{colour}" d="{shape}"/>'


def _ratios(measured: Measured) -> dict[str, float]:
    medians = measured.medians
    ours = medians.get(HEADGATE, 0)
    return {name: cost / ours for name, cost in medians.items()
            if name in PEERS and cost > 0 and ours > 0}


def _frame(bottom: int) -> Iterator[str]:
    par = _x(1)
    yield '<rect class="paper" width="100%" height="100%"/>'
    yield (f'<rect class="loss" x="{LEFT}" y="{TOP}" width="{par - LEFT:g}"'
           f' height="{bottom - TOP}"/>')
    yield f'<g font-weight="bold">{_text(16, 20, "A peer’s cost divided by headgate’s")}</g>'
    for index, peer in enumerate(PEERS):
        yield _mark(peer, 22 + index * 140, 44) + _text(34 + index * 140, 44, TITLES[peer])
    yield _text(par - 10, TOP - 32, "← the peer is cheaper", "end")
    yield _text(par + 10, TOP - 32, "headgate is cheaper →")
    for power in range(LEAST, MOST + 1):
        x = _x(2**power)
        beyond = {LEAST: "≤ ", MOST: "≥ "}.get(power, "")
        yield _text(x, TOP - 11, beyond + (f"{2**power}×" if power >= 0 else f"1/{2**-power}"),
                    "middle")
        yield f'<line class="{"" if power else "par"}" x1="{x}" x2="{x}" y1="{TOP}" y2="{bottom}"/>'


def _line(measured: Measured, y: int) -> Iterator[str]:
    yield _text(LEFT - 14, y, measured.figure.title.replace("`", ""), "end")
    yield f'<line x1="{LEFT}" x2="{RIGHT}" y1="{y}" y2="{y}"/>'
    # Each mark is a little lower than the last, so that equal costs do not hide each other.
    ratios = _ratios(measured)
    for index, (peer, ratio) in enumerate(ratios.items()):
        yield _mark(peer, _x(ratio), y + 3 * (index - (len(ratios) - 1) / 2))


def draw(results: Sequence[Measured]) -> str:
    drawn = [each for each in results if each.figure.charted and _ratios(each)]
    bottom = TOP + len(drawn) * LINE_HEIGHT
    height = bottom + 16
    return "\n".join((
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}">',
        f"<style>{_STYLE}</style>",
        *_frame(bottom),
        *(element for index, each in enumerate(drawn)
          for element in _line(each, TOP + index * LINE_HEIGHT + LINE_HEIGHT // 2)),
        "</svg>\n"))

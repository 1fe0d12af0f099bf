"""The manual names all that the program reports."""

import re

from harness import ROOT
from observing import line_up


def test_every_key_metric_outcome_and_hold_is_in_the_manual(headgate, http_origin):
    proxy = headgate()
    line_up(proxy, http_origin(held=True), 1)
    status, metrics = proxy.status(), proxy.page("/metrics").text
    holds = re.findall(r'X\(\w+, "(\w+)"', (ROOT / "src/dispatch/snapshot.h").read_text())
    assert "host_limit" in holds
    names = {*status, *status["hosts"][0], *holds, *re.findall(r"TYPE headgate_(\w+)", metrics),
             *re.findall(r'outcome="(\w+)"', metrics)}
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert names - set(re.findall(r"`(\w+)[`{]", manual)) == set()

"""The page for people, in a real browser."""

import json
import re

import pytest
from browser import Browser
from harness import response, wait_until
from observing import line_up, succeeds

MARKUP = "<img src=x onerror=\"document.title='run'\">'&amp;</td><script>"


@pytest.fixture
def browser(network, closing, environment):
    return closing(Browser(environment))


def luminance(colour):
    """As WCAG 2 defines it."""
    parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4
              for part in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def check_contrast(browser, scheme):
    browser.prefer(scheme)
    [paper] = map(luminance, browser.each("body", "getComputedStyle(e).backgroundColor"))
    assert (paper > 0.5) == (scheme == "light")
    for ink in map(luminance, set(browser.each("body *", "getComputedStyle(e).color"))):
        assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5


def test_the_page_follows_the_line(browser, headgate, http_origin):
    proxy = headgate(hosts=[{"match": "b.test", "max_requests": 4}])
    first, second = (http_origin(held=True, name=name) for name in ("a.test", "b.test"))
    line_up(proxy, first, 12)
    line_up(proxy, second, 1)

    browser.open(proxy.url)
    browser.wait_for("b.test")
    rows = browser.each("#hosts tr", "[...e.cells].map(cell => cell.textContent)")
    assert [(row[0], row[1], row[3], row[6]) for row in rows] == [
        ("a.test", "5 / 5", "7", "host limit"), ("b.test", "1 / 4", "0", "")]
    shares = browser.each(".bar", "e.offsetWidth / e.parentNode.offsetWidth")
    assert shares == pytest.approx([1, 1, 0.25, 0], abs=0.03)
    check_contrast(browser, "light")
    check_contrast(browser, "dark")

    first.release_all()
    proxy.wait_status(running=1, queued=0)
    succeeds(proxy, "pause")
    browser.wait_for("All hosts are paused")
    heights = browser.each(".queued polyline", "[...e.points].map(point => 100 - point.y)")[0]
    assert heights[0] > 90 and heights[-1] == 0

    asked = {each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")}
    assert asked - {"data:,"} == {f"{proxy.url}/", f"{proxy.url}/status"}
    assert browser.seen("Log.entryAdded") + browser.seen("Runtime.exceptionThrown") == []

    second.release_all()
    proxy.stop()
    browser.wait_for("The proxy does not answer")


def test_markup_in_the_status_stays_text(browser, headgate, http_origin):
    """No such name gets as far as /status, so a server of the test's own supplies it."""
    proxy = headgate()
    line_up(proxy, http_origin(held=True), 1)
    status = proxy.status()
    status["hosts"][0] |= {"host": MARKUP, "group": MARKUP, "held_by": MARKUP}
    pages = {"/": response(200, {"Content-Type": "text/html"}, proxy.page("/").body),
             "/status": response(body=json.dumps(status))}
    server = http_origin(lambda request: pages.get(request.target, response(404)))

    browser.open(server.url())
    wait_until(lambda: browser.each("#hosts tr", "1"), "the host's row")
    assert browser.each("#hosts tr", "e.textContent")[0].count(MARKUP) == 3
    assert browser.each("img, #hosts script", "e.outerHTML") == []

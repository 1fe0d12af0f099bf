"""The page for people, in a real browser."""

import json
import re
import subprocess
import time

import pytest
from browser import Browser
from harness import free_port, request, response, wait_until
from observing import Load, announcing, get, get_with_key, line_up, statuses, succeeds, table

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


def column(browser, name):
    return browser.each(f"#hosts [data-show={name}]", "e.textContent")


def wait_column(browser, name, expected):
    wait_until(lambda: column(browser, name) == expected,
               lambda: f"{expected} in {column(browser, name)}")


def lines(browser, plot):
    """Each unbroken line of a plot, as pairs of time (0 to 1000) and height (0 to 100)."""
    return browser.each(f"figure.{plot} polyline", "[...e.points].map(p => [p.x, 100 - p.y])")


def fail(proxy, name):
    dead = f"{name}:{free_port()}"
    return proxy.connect().send(request("GET", f"http://{dead}/", {"Host": dead}))


def test_the_page_follows_the_line(browser, headgate, http_origin):
    proxy = headgate(hosts=[{"match": "b.test", "max_requests": 4}])
    first, second = (http_origin(held=True, name=name) for name in ("a.test", "b.test"))
    line_up(proxy, first, 12)
    line_up(proxy, second, 1)

    browser.resize(1200, 800)
    browser.open(proxy.url)
    browser.wait_for("b.test")
    assert [column(browser, name) for name in ("host", "running", "queued", "hold")] == [
        ["a.test", "b.test"], ["5 / 5", "1 / 4"], ["7", "0"], ["host limit", ""]]
    shares = browser.each(".bar", "e.offsetWidth / e.parentNode.offsetWidth")
    assert shares == pytest.approx([1, 1, 0.25, 0], abs=0.03)
    assert browser.evaluate("document.title") == "headgate: 6 running, 7 queued"
    check_contrast(browser, "light")
    check_contrast(browser, "dark")

    first.release_all()
    proxy.wait_status(running=1, queued=0)
    succeeds(proxy, "pause")
    browser.wait_for("All hosts are paused")
    assert column(browser, "queued") == ["0", "0"]
    [line] = lines(browser, "queued")
    assert line[0][1] > line[-1][1]

    asked = {each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")}
    assert asked - {"data:,"} == {f"{proxy.url}/", f"{proxy.url}/status"}
    assert browser.seen("Log.entryAdded") + browser.seen("Runtime.exceptionThrown") == []
    second.release_all()


def test_a_new_daemon_shows_a_line_that_works(browser, headgate, http_origin, environment):
    proxy, origin = headgate(), http_origin(name="a.test")
    browser.open(proxy.url)
    browser.wait_for("headgate is running")
    browser.wait_for('eval "$(headgate env)"')
    [line] = browser.each("#example", "e.innerText")
    subprocess.run(line.replace("PROGRAM", f"curl -s {origin.url()}"), shell=True, check=True,
                   env=environment)
    wait_column(browser, "finished", ["1"])
    assert "headgate is running" not in browser.evaluate("document.body.innerText")


def test_troubled_hosts_come_first_with_the_reason(browser, headgate, http_origin):
    proxy = headgate()
    line_up(proxy, http_origin(held=True, name="busy.test"), 8)
    assert statuses([fail(proxy, "dead.test")]) == [502]
    browser.open(proxy.url)
    browser.wait_for("connect_failed, the connection was refused")
    assert column(browser, "host") == ["dead.test", "busy.test"]


def test_a_quota_is_shown_without_its_credential(browser, headgate, http_origin):
    proxy = headgate()
    assert statuses([get_with_key(proxy, http_origin(announcing), "4321")]) == [200]
    browser.open(proxy.url)
    browser.wait_for("Quota of requests, bucket core, credential 1: 4,321 of 5,000 left, full in ")
    assert "SECRET" not in browser.evaluate("document.documentElement.outerHTML")


def test_a_multiplexed_host_is_marked_with_what_to_do(browser, headgate, tls_origin, ca):
    proxy, origin = headgate(), tls_origin("Go")
    with subprocess.Popen(["curl", "-qsZ", "--proxy", proxy.url, "--cacert", ca.file,
                           *[origin.url(delay=60)] * 10], env=proxy.env) as curl:
        try:
            browser.open(proxy.url)
            browser.wait_for("set 'inspect = true'")
            assert column(browser, "accuracy") == ["multiplexed"]
            text = succeeds(proxy, "status")
            assert table(text)[0]["COUNT"] == "multiplexed" and "set 'inspect = true'" in text
        finally:
            curl.kill()
    wait_column(browser, "accuracy", ["estimated"])


@pytest.mark.slow
def test_silence_is_marked_and_leaves_a_gap(browser, headgate, http_origin):
    proxy, origin = headgate(), http_origin(held=True)
    line_up(proxy, origin, 7)
    browser.open(proxy.url)
    browser.wait_for(origin.authority)

    def check_marked():
        browser.wait_for("The proxy does not answer. The figures are those of")
        assert browser.evaluate("document.title") == "headgate: no answer"
        assert float(*browser.each("main", "getComputedStyle(e).opacity")) < 0.5

    with proxy.frozen():
        check_marked()
    wait_until(lambda: "2 queued" in browser.evaluate("document.title"), "the title's figures")
    assert browser.each("main", "getComputedStyle(e).opacity") == ["1"]
    *_, before, after = lines(browser, "queued")
    assert after[0][0] - before[-1][0] > 2 * 1000 / 60

    origin.release_all()
    proxy.stop()
    check_marked()


def test_the_filter_reaches_every_host(browser, headgate):
    proxy = headgate()
    succeeds(proxy, "pause")
    for name in ["z.test"] + [f"{number}.z.test" for number in range(229)]:
        proxy.connect().send(request("GET", f"http://{name}/", {"Host": name}))
    proxy.wait_status(queued=230)
    browser.open(proxy.url)
    browser.wait_for("and 30 more")
    assert len(column(browser, "host")) == 200 and "98.z.test" not in column(browser, "host")

    browser.type_into("#filter", " 98.Z")
    wait_column(browser, "host", ["198.z.test", "98.z.test"])
    browser.type_into("#filter", "z.test")
    assert column(browser, "host")[0] == "z.test"
    browser.type_into("#filter", "nowhere")
    browser.wait_for("No host matches")


@pytest.mark.parametrize("width", [320, 390, 980])
def test_nothing_is_off_a_narrow_screen(browser, headgate, http_origin, width):
    name = f"{'x' * 60}.{'y' * 60}.test"
    proxy = headgate(hosts=[{"match": "*.test", "group": "a-group", "rate": "2/h"}])
    assert statuses([fail(proxy, name)]) == [502]
    line_up(proxy, http_origin(name=name), 2)
    browser.resize(width, 800)
    browser.open(proxy.url)
    browser.wait_for("connect_failed")

    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    boxes = browser.each("#hosts [data-show]:not(:empty)", "e.getBoundingClientRect().toJSON()")
    assert len(boxes) >= 11
    assert all(0 <= box["left"] < box["right"] <= width for box in boxes)


def test_a_hold_is_put_as_in_the_terminal(browser, headgate, http_origin):
    proxy = headgate(hosts=[{"match": "*", "rate": "1/h"}], max_requests=1)
    line_up(proxy, http_origin(held=True, name="a.test"), 1)
    line_up(proxy, http_origin(held=True, name="b.test"), 1)
    browser.open(proxy.url)
    wait_column(browser, "hold", ["global limit", ""])
    assert table(succeeds(proxy, "status"))[0]["HELD BY"] == "global limit"


@pytest.mark.slow
def test_a_steady_load_draws_a_steady_line(browser, headgate, http_origin, closing):
    """Five calls end together every 0.7 s, so each poll finds five more or ten."""
    def slowly(request):
        time.sleep(0.7)
        return response()

    proxy = headgate()
    load = closing(Load(proxy, http_origin(slowly), 12))
    proxy.wait_status(queued=7)
    browser.open(proxy.url)
    wait_until(lambda: any(len(line) > 8 for line in lines(browser, "rate")), "eight polls")
    for plot in "running", "queued", "rate":
        heights = [height for _, height in lines(browser, plot)[-1]]
        assert min(heights) > 0.8 * max(heights) > 0
    load.finish()


def test_a_selection_outlasts_refreshes_that_move_its_row(browser, headgate, http_origin):
    proxy = headgate()
    first, second = (http_origin(held=True, name=name) for name in ("a.test", "b.test"))
    line_up(proxy, first, 2)
    line_up(proxy, second, 1)
    browser.open(proxy.url)
    wait_column(browser, "host", ["a.test", "b.test"])
    browser.each("#hosts tr + tr [data-show=host]",
                 "getSelection().setBaseAndExtent(e.firstChild, 0, e.firstChild, 6)")

    for origin, order in (second, ["b.test", "a.test"]), (first, ["a.test", "b.test"]):
        line_up(proxy, origin, 2)
        wait_column(browser, "host", order)
        assert browser.evaluate("getSelection().toString()") == "b.test"


def test_markup_in_the_status_stays_text(browser, headgate, http_origin):
    """No such name gets as far as /status, so a server of the test's own supplies it."""
    proxy = headgate()
    assert statuses([get(proxy, http_origin())]) == [200]
    status = proxy.status()
    status["hosts"][0] |= {"host": MARKUP, "group": MARKUP, "held_by_text": MARKUP,
                           "troubles": [MARKUP], "quotas": [{"name": MARKUP}]}
    pages = {"/": response(200, {"Content-Type": "text/html"}, proxy.page("/").body),
             "/status": response(body=json.dumps(status))}
    server = http_origin(lambda request: pages.get(request.target, response(404)))

    browser.open(server.url())
    wait_until(lambda: browser.each("#hosts tr", "1"), "the host's row")
    assert browser.each("#hosts tr", "e.textContent")[0].count(MARKUP) == 5
    assert browser.each("img, #hosts script", "e.outerHTML") == []

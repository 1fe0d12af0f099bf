"""What clients and files put in stays text wherever it comes out, and secrets never come out."""

import json
import random
import re
import subprocess

from harness import request, response, wait_until
from observing import get_with_key, line_up, logged, succeeds

HOSTILE = [b"<script>", b"\"'\\", b"\x1b[2J", b"\x7f\x01", b"\xff\xfe", b"\xc0\xaf", b"\xc2\x9b",
           b"\xed\xa0\x80", "\u202e\u2028".encode(), "é☃".encode(), b"%0a%22%1b", b"%s%n"]
CONTROLS = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202e]")


def all_output(proxy, log):
    """Each decoded strictly, so that invalid UTF-8 fails."""
    pages = [proxy.page(path).body for path in ("/", "/status", "/metrics")]
    printed = [proxy.command("status", "--calls", *more, text=False).stdout
               for more in ([], ["--json"])]
    assert all(pages + printed)
    json.loads(pages[1]), json.loads(printed[1])
    subprocess.run(["promtool", "check", "metrics"], input=pages[2], check=True)
    files = [log.read_bytes(), proxy.log_path.read_bytes()]
    return [output.decode("utf-8") for output in pages + printed + files]


def send(proxy, method, host, path):
    head = b"%s http://%s%s HTTP/1.1\r\nHost: %s\r\n\r\n" % (method, host, path, host)
    return proxy.connect().send(head)


def test_hostile_names_and_paths_stay_text(network, headgate, http_origin, new_home):
    log = new_home() / "access.log"
    proxy = headgate(access_log=log)
    origin = http_origin(name="a.test")
    host = origin.authority.encode()
    for piece in HOSTILE:
        send(proxy, b"GET", host, b"/x" + piece).read_response()
        send(proxy, b"GET", piece + b"." + host, b"/").read_response()
        send(proxy, b"M" + piece, host, b"/").read_response()
    count = wait_until(lambda: proxy.wait_idle()["finished"], "the calls to be counted")
    wait_until(lambda: log.read_bytes().count(b"\n") >= count, "their lines")

    succeeds(proxy, "pause")
    send(proxy, b"'`$&|", host, b"/")
    proxy.wait_status(queued=1)
    for output in all_output(proxy, log):
        assert not CONTROLS.search(output)
    paths = {json.loads(line)["path"] for line in log.read_text().splitlines()}
    assert {"/x<script>", "/x\"'\\", r"/x\xff\xfe", "/xé☃", "/x%0a%22%1b", "/x%s%n"} <= paths


def test_hostile_names_of_buckets_stay_text(headgate, http_origin, new_home):
    log = new_home() / "access.log"
    proxy = headgate(access_log=log)
    for piece in HOSTILE:
        fields = (b"\r\nX-RateLimit-Limit: 9\r\nX-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 30"
                  b"\r\nX-RateLimit-Resource: b" + piece * 30 + b"\r\n")
        answer = response().replace(b"\r\n", fields, 1)
        get_with_key(proxy, http_origin(lambda request: answer), "1").read_response()
    proxy.wait_log("begins for the bucket b")
    assert any(host.get("quotas") for host in proxy.status()["hosts"])
    for output in all_output(proxy, log):
        assert not CONTROLS.search(output)


def test_any_path_makes_one_line_of_json(headgate, http_origin, new_home):
    log = new_home() / "access.log"
    proxy = headgate(access_log=log)
    host = http_origin().authority.encode()
    dice = random.Random(7)
    alphabet = bytes(set(range(0x21, 0x100)) - set(b"?#\x7f"))
    paths = [b"/" + bytes(dice.choices(alphabet, k=dice.choice([1, 9, 80]))) for _ in range(60)]
    paths += [b"/" + letter * 7000 for letter in (b'"', b"\xff", b"\\")]
    for path in paths:
        send(proxy, b"GET", host, path).read_response()
    assert all(0 < len(entry["path"]) < 2048 for entry in logged(log, len(paths)))


def test_no_secret_appears_anywhere(headgate, http_origin, new_home):
    log = new_home() / "access.log"
    proxy = headgate(access_log=log, max_requests_per_host=1)
    origin = http_origin(held=True)
    fields = {"Host": origin.authority, "Authorization": "Bearer SECRET", "Cookie": "a=SECRET",
              "Proxy-Authorization": "Basic SECRET", "User-Agent": "SECRET", "Referer": "SECRET"}
    targets = [origin.url("/private-path?token=SECRET"), origin.url("?SECRET"),
               origin.url("/private-path#SECRET"), f"http://SECRET:SECRET@{origin.authority}/",
               f"ftp://{origin.authority}/?SECRET", "/status?SECRET", "//SECRET:SECRET@a/?SECRET"]

    def send_all():
        return [proxy.connect().send(request("GET", target, fields)) for target in targets] + [
            proxy.connect().send(request("CONNECT", f"SECRET:SECRET@{origin.authority}", fields))]

    origin.release_all()
    for wire in send_all():
        wire.read_response()
    wait_until(lambda: "/private-path" in log.read_text(), "the path in the log")
    origin.hold()
    line_up(proxy, origin, 1)
    send_all()
    wait_until(lambda: proxy.status()["queued"] >= 2, "calls to wait")

    *shown, access_log, daemon_log = all_output(proxy, log)
    assert "secret" not in "".join([*shown, access_log, daemon_log]).lower()
    assert "private-path" not in "".join([*shown, daemon_log])

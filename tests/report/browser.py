"""Headless Chromium, driven through the pipe of its DevTools protocol."""

import base64
import itertools
import json
import os
import signal
import socket
import subprocess

from harness import wait_until

START_SECONDS = 90
NO_DESKTOP = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}


class Browser:
    def __init__(self, environment):
        self._pipe, far = socket.socketpair()
        self._pipe.settimeout(START_SECONDS)
        with far:
            self._process = subprocess.Popen(
                ["sh", "-c", 'exec chromium "$@" 3<&0 4>&0 </dev/null', "sh", "--headless",
                 "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu", "--no-proxy-server",
                 "--disable-background-networking", "--disable-dev-shm-usage", "--hide-scrollbars",
                 f"--user-data-dir={environment['HOME']}/profile"],
                stdin=far, env=environment | NO_DESKTOP | {"TMPDIR": environment["HOME"]},
                start_new_session=True)
        self._unread = b""
        self._numbers = itertools.count(1)
        self._session = {}
        self.events = []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Log", "Network", "Runtime"):
            self.call(f"{domain}.enable")

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._pipe.close()

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._pipe.recv(1 << 16)
            assert data, "the browser ended"
            self._unread += data
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        message = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != message["id"]:
            self.events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url):
        self.call("Page.navigate", url=url)

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return result["result"].get("value")

    def each(self, selector, expression):
        """The expression's value for each element, which it knows as e."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map(e => {expression})")

    def wait_for(self, text):
        def shown():
            return self.evaluate("document.body?.innerText") or ""

        wait_until(lambda: text in shown(), lambda: f"{text!r} in {shown()!r}")

    def type_into(self, selector, text):
        self.each(selector, "e.select()")
        self.call("Input.insertText", text=text)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme):
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

"""The program under test."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from .message import request
from .waiting import PATIENCE, wait_until
from .wire import Wire

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("HEADGATE", ROOT / "build/headgate")).resolve()
# Other releases of its libraries, for the daemon and not for its clients.
LIBRARIES = {"LD_LIBRARY_PATH": path} if (path := os.environ.get("HEADGATE_LIBRARIES")) else {}
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")
NOT_LEAKS = Path(__file__).with_name("not_leaks.txt")


def find_sanitizer():
    code = BINARY.read_bytes() if BINARY.exists() else b""
    return "address" if b"__asan_init" in code else "thread" if b"__tsan_init" in code else None


SANITIZER = find_sanitizer()


def config_text(settings):
    """Python values in libconfig's syntax."""
    def value(item):
        if isinstance(item, dict):
            return "{ " + config_text(item).replace("\n", " ") + "}"
        if isinstance(item, (list, tuple)):
            return "( " + ", ".join(map(value, item)) + " )"
        return json.dumps(item, default=str, ensure_ascii=False)

    return "".join(f"{key} = {value(item)};\n" for key, item in settings.items())


def private_environment(home):
    """An environment in which a program finds none of the user's settings, proxies or daemons."""
    kept = ("PATH", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment.update(HOME=str(home), LC_ALL="C.UTF-8",
                       LSAN_OPTIONS=f"print_suppressions=0:suppressions='{NOT_LEAKS}'")
    for name in ("CONFIG_HOME", "STATE_HOME", "CACHE_HOME", "RUNTIME_DIR"):
        directory = home / name.split("_")[0].lower()
        directory.mkdir(mode=0o700, exist_ok=True)
        environment[f"XDG_{name}"] = str(directory)
    return environment


class Proxy:
    """
    A running `headgate serve`. Its file is `text` followed by `settings`. It listens on a free
    loopback port unless the file has `listen` or `listen` is False. `wrapper` is a command that
    execs it, such as prlimit; `popen` holds further arguments for subprocess.Popen.
    """

    def __init__(self, home, text="", *, args=(), env=None, wrapper=(), popen=None, **settings):
        self.home = home
        self.env = private_environment(home) | LIBRARIES | (env or {})
        self.config_path = home / "headgate.conf"
        self.log_path = home / "stderr"
        self.wires = []
        self.stopped = False

        if (listen := settings.get("listen")) is False:
            del settings["listen"]
        self.configure(text, **settings)
        if listen is None and not re.search(r"\blisten\s*[=:]", text):
            args = ["--listen", "127.0.0.1:0", *args]
        self._listeners = len(listen) if isinstance(listen, (list, tuple)) else 1
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*wrapper, BINARY, "serve", "-c", self.config_path, *args], env=self.env, cwd=home,
                **{"stdin": subprocess.DEVNULL, "stderr": log, **(popen or {})})
        self.pid = self.process.pid

    def wait_listening(self):
        def ready():
            assert self.process.poll() is None, f"the proxy ended at start:\n{self.log}"
            return len(self.addresses) >= self._listeners

        wait_until(ready, "the proxy to listen")
        self.address = self.addresses[0]
        self.port = self.address[1]
        host = f"[{self.address[0]}]" if ":" in self.address[0] else self.address[0]
        self.authority = f"{host}:{self.port}"
        self.url = f"http://{self.authority}"

    def configure(self, text="", **settings):
        """Writes the file; reloading it is up to the caller."""
        self.config_path.write_text(text + "\n" + config_text(settings))

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def addresses(self):
        found = re.findall(r"listening on \[?([0-9a-f.:]+?)\]?:(\d+)\s", self.log)
        return [(host, int(port)) for host, port in found]

    def wait_log(self, pattern):
        return wait_until(lambda: re.search(pattern, self.log), f"{pattern!r} in the log")

    def command(self, *args, **options):
        """Runs another headgate command as the same user would."""
        return run_headgate(*args, **{"env": self.env, **options})

    def connect(self, listener=0):
        self.wires.append(Wire.to(self.addresses[listener] if listener else self.address))
        return self.wires[-1]

    def tunnel(self, authority, listener=0):
        wire = self.connect(listener).send(request("CONNECT", authority, {"Host": authority}))
        answer = wire.read_response("CONNECT")
        assert answer.status == 200, answer.text
        return wire

    def page(self, path):
        with Wire.to(self.address) as wire:
            return wire.send(request("GET", path, {"Host": self.authority})).read_response()

    def status(self):
        page = self.page("/status")
        assert page.status == 200, page.text
        return json.loads(page.body)

    def host_status(self, host):
        """The host's entry in /status, or an empty one."""
        return next((entry for entry in self.status()["hosts"] if entry["host"] == host), {})

    def wait_status(self, host=None, timeout=PATIENCE, **expected):
        """Waits until /status, or one host's entry in it, has these values, and returns it."""
        seen = None

        def matches():
            nonlocal seen
            seen = self.host_status(host) if host else self.status()
            return all(seen.get(key) == value for key, value in expected.items())

        wait_until(matches, lambda: f"{expected} in {str(seen)[:2000]}", timeout)
        return seen

    def wait_idle(self):
        return self.wait_status(running=0, queued=0)

    def libcurl(self):
        """The release that it has loaded, such as (8, 5)."""
        path = re.search(r"/\S*/libcurl\.so\S*", Path(f"/proc/{self.pid}/maps").read_text())[0]
        ask = "from ctypes import *; from sys import argv; " \
              "print(CFUNCTYPE(c_char_p)(('curl_version', CDLL(argv[1])))())"
        text = subprocess.check_output([sys.executable, "-c", ask, path], text=True, env=self.env)
        return tuple(map(int, re.search(r"libcurl/(\d+)\.(\d+)", text).groups()))

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def threads(self):
        return len(os.listdir(f"/proc/{self.pid}/task"))

    def worker_threads(self):
        """Unlike /status, this needs no worker to answer it."""
        count = 0
        for name in Path(f"/proc/{self.pid}/task").glob("*/comm"):
            with contextlib.suppress(OSError):  # a thread that has just ended
                count += name.read_text() == "worker\n"
        return count

    def memory(self, kind="VmRSS"):
        """Resident bytes; "VmHWM" gives the most so far."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{kind}:\s*(\d+) kB", status)[1]) * 1024

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def context_switches(self):
        texts = (path.read_text() for path in Path(f"/proc/{self.pid}/task").glob("*/status"))
        return sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", "".join(texts))))

    def whereabouts(self):
        """What each thread waits for, and how many descriptors are open."""
        threads = [f"{(task / 'comm').read_text().strip()} in {(task / 'wchan').read_text()}"
                   for task in Path(f"/proc/{self.pid}/task").iterdir()]
        return f"{', '.join(threads)}; {self.descriptors()} descriptors"

    def wait_exit(self, expected=0):
        self.stopped = True
        try:
            status = self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the proxy does not end:\n{self.whereabouts()}") from None
        assert not SANITIZER_REPORT.search(self.log), self.log[-20000:]
        assert status == expected, f"the proxy ended with {status}:\n{self.log[-20000:]}"

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.wait_exit()

    @contextlib.contextmanager
    def frozen(self):
        """The whole daemon stands still, so that several things can happen to it at once."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED)
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.wait_exit(-signal.SIGKILL)

    def finish(self):
        """The end of every test: with its clients gone, it holds no slot and exits cleanly."""
        for wire in self.wires:
            wire.interrupt()
            wire.close()
        try:
            if not self.stopped:
                with contextlib.ExitStack() as afterwards:
                    afterwards.callback(self.stop)
                    if self.process.poll() is None:
                        self.wait_idle()
        finally:
            self.process.kill()
            self.process.wait()
            print(f"--- log of headgate {self.pid} ---\n{self.log[-20000:]}")


def run_headgate(*args, **options):
    """Runs a command to its end, and returns the CompletedProcess with its output as text."""
    defaults = {"capture_output": True, "text": True, "timeout": 3 * PATIENCE}
    result = subprocess.run([BINARY, *map(str, args)], **defaults | options)
    assert not SANITIZER_REPORT.search(str(result.stderr)), result.stderr
    return result

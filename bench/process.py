"""Background programs, and what the kernel has charged to them."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from .sandbox import LOAD_CPU, LOOPBACK, new_directory

Command = Sequence[str | Path]

# Started as root, most servers change user, which the sandbox of an ordinary user does not allow.
_AS_NOBODY = ("unshare", "--map-user=65534", "--map-group=65534")


class Failure(Exception):
    """A program did not do the work asked of it, so its figure would mean nothing."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def wait_until(condition: Callable[[], object], what: str, seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        expect(time.monotonic() < deadline, f"timed out waiting for {what}")
        time.sleep(0.01)


def _threads(pid: int) -> list[Path]:
    return list(Path(f"/proc/{pid}/task").iterdir())


def _read_if_alive(path: Path) -> str:
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _cpu_seconds(pid: int) -> float:
    # What clock_getcpuclockid(3) returns: nanoseconds over all threads, ended ones included.
    own = time.clock_gettime(~pid << 3 | 2)
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ended_children = int(fields[13]) + int(fields[14])
    return own + ended_children / os.sysconf("SC_CLK_TCK")


class Process:
    """A program and its children. As a context manager, it is killed on leaving."""

    def __init__(self, command: Command, cpus: Collection[int] = (LOAD_CPU,),
                 environment: Mapping[str, str] | None = None) -> None:
        self.program = Path(command[0]).name
        self.log = new_directory(self.program) / "log"
        pinned = ("taskset", "--cpu-list", ",".join(map(str, cpus)))
        with self.log.open("w") as log:
            self._child = subprocess.Popen(
                [*pinned, *_AS_NOBODY, *command], env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        self.pid = self._child.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        for pid in self._family():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._child.wait()

    def interrupt(self) -> str:
        """Sends SIGINT, waits for the end and returns all that the program wrote."""
        self._child.send_signal(signal.SIGINT)
        self._child.wait()
        return self.log.read_text()

    def expect_running(self) -> None:
        if self._child.poll() is not None:
            last_words = self.log.read_text(errors="replace")[-400:].strip()
            raise Failure(f"{self.program} ended with {self._child.returncode}: {last_words}")

    def wait_for_port(self, port: int) -> None:
        def listening() -> bool:
            self.expect_running()
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        wait_until(listening, f"{self.program} to listen")

    def pin(self, cpus: Collection[int]) -> None:
        for thread in self._all_threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cpus)

    def cpu_seconds(self) -> float:
        """User and system time so far."""
        self.expect_running()
        return sum(map(_cpu_seconds, self._family()))

    def resident_kib(self) -> int:
        return self._total(r"^Rss:\s*(\d+)",
                           [Path(f"/proc/{pid}/smaps_rollup") for pid in self._family()])

    def settled_kib(self) -> int:
        """Resident memory once it has stopped changing."""
        readings = [self.resident_kib()]

        def settled() -> bool:
            time.sleep(0.5)
            readings.append(self.resident_kib())
            return readings[-1] == readings[-2]

        wait_until(settled, f"the memory of {self.program} to settle")
        return readings[-1]

    def context_switches(self) -> int:
        return self._total(r"ctxt_switches:\s*(\d+)",
                           [thread / "status" for thread in self._all_threads()])

    def descriptors(self) -> int:
        self.expect_running()
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in self._family())

    def _total(self, pattern: str, files: Sequence[Path]) -> int:
        self.expect_running()
        text = "".join(map(_read_if_alive, files))
        return sum(map(int, re.findall(pattern, text, re.MULTILINE)))

    def _family(self) -> list[int]:
        """The program's session, which its children inherit."""
        family = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError):
                if os.getsid(pid) == self.pid:
                    family.append(pid)
        return family

    def _all_threads(self) -> list[Path]:
        return [thread for pid in self._family() for thread in _threads(pid)]

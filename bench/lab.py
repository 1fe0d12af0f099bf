"""What every row works with: the programs to measure, and how long and how often."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

from .peers import PEERS
from .process import Process
from .proxy import Headgate, Proxy, Settings

Key = TypeVar("Key")
Sample = TypeVar("Sample")

HEADGATE = "headgate"
CURRENT = "current"
TITLES = {HEADGATE: "headgate", CURRENT: "headgate, current libraries",
          **{name: peer.TITLE for name, peer in PEERS.items()}}


@dataclass(frozen=True)
class Lab:
    builds: Mapping[str, Path]  # HEADGATE, and CURRENT if given
    chosen: frozenset[str]  # the proxies to measure
    rounds: int
    seconds: float  # of steady load in a round
    attach: str | None

    @property
    def binary(self) -> Path:
        return self.builds[HEADGATE]

    def launch(self, name: str, settings: Settings) -> Proxy:
        """Starts a proxy without waiting for it."""
        if name in self.builds:
            return Headgate(self.builds[name], settings)
        return PEERS[name](settings)

    @contextmanager
    def headgate(self, settings: Settings = Settings()) -> Iterator[Headgate]:
        with Headgate(self.binary, settings) as proxy:
            proxy.wait_until_ready()
            yield proxy

    def interleave(self, trials: Mapping[Key, Callable[[], Sample]],
                   rounds: int | None = None) -> dict[Key, list[Sample]]:
        """Gives each trial one go a round, so that a noisy moment cannot fall on one alone."""
        samples: dict[Key, list[Sample]] = {key: [] for key in trials}
        for _ in range(rounds or self.rounds):
            for key, trial in trials.items():
                samples[key].append(trial())
        return samples

    def medians(self, trials: Mapping[Key, Callable[[], float]]) -> dict[Key, float]:
        return {key: median(samples) for key, samples in self.interleave(trials).items()}

    @contextmanager
    def attached(self, process: Process) -> Iterator[None]:
        """Runs the user's profiler or tracer, if any, for as long as the block."""
        if not self.attach:
            yield
            return
        command = self.attach.replace("{pid}", str(process.pid))
        with subprocess.Popen(f"exec {command}", shell=True, start_new_session=True) as tool:
            try:
                yield
            finally:
                os.killpg(tool.pid, signal.SIGINT)

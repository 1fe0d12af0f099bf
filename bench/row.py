"""The two kinds of row: one work given to several proxies, and a study of headgate alone."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException

from .lab import HEADGATE, Lab
from .process import Failure
from .proxy import Proxy, Settings
from .results import Figure, Measured, Result, Table

FAILURES = (Failure, OSError, HTTPException)


@dataclass(frozen=True)
class Comparison:
    name: str
    figures: Sequence[Figure]
    measure: Callable[[Lab, Proxy], Sequence[float]]  # one round; a value for each figure
    peers: Sequence[str]
    settings: Settings = Settings()
    once: bool = False  # for work that leaves a process changed, as by growing it

    def run(self, lab: Lab) -> Result:
        names = [name for name in (*lab.builds, *self.peers) if name in lab.chosen]
        failures: dict[str, str] = {}

        def trial(name: str) -> Sequence[float]:
            if name in failures:
                return ()
            try:
                proxies[name].wait_until_ready()
                return self.measure(lab, proxies[name])
            except FAILURES as failure:
                failures[name] = str(failure) or repr(failure)
                return ()
            finally:
                if self.once or name in failures:
                    proxies[name].kill()

        with ExitStack() as stack:
            proxies = {name: stack.enter_context(lab.launch(name, self.settings))
                       for name in names}
            for proxy in proxies.values():
                with suppress(Failure):  # its first trial reports that
                    proxy.wait_until_ready()
            rounds = lab.interleave({name: partial(trial, name) for name in names},
                                    1 if self.once else None)

        sound = [name for name in names if name not in failures]
        return Result(
            [Measured(figure, {name: [each[index] for each in rounds[name]] for name in sound},
                      failures) for index, figure in enumerate(self.figures)],
            versions={name: proxies[name].version() for name in sound})


@dataclass(frozen=True)
class Study:
    name: str
    measure: Callable[[Lab], Table]

    def run(self, lab: Lab) -> Result:
        return Result(tables=[self.measure(lab)] if HEADGATE in lab.chosen else [])


Row = Comparison | Study

"""The two ways in which a user sends a program through headgate."""

import os
import signal
import subprocess

from ..proxy import BINARY, SANITIZER_REPORT, config_text
from . import VARIABLES

WAYS = ("run", "env")
AFTER_ENV = 'lines=$("$0" env) && eval "$lines" && exec "$@"'


class Job(subprocess.Popen):
    def close(self):
        os.killpg(self.pid, signal.SIGTERM)
        self.wait()


class User:
    """
    Runs commands in `directory`, under `headgate run` or after `headgate env`, as `way` says. The
    proxy has `settings`; with `inspect` it inspects every host, by the flag or by a rule. Both it
    and the commands have `variables`.
    """

    def __init__(self, way, headgate, environment, directory, inspect=False, variables={},
                 **settings):
        self.directory = directory
        if way == "run":
            path = directory / "headgate.conf"
            path.write_text(config_text(settings))
            self._wrapper = [BINARY, "run", "-c", path, *["--inspect"] * inspect, "--"]
            self.environment = environment | VARIABLES | variables
        else:
            if inspect:
                settings["hosts"] = [{"match": "*", "inspect": True}, *settings.get("hosts", [])]
            self.daemon = headgate(env=variables, **settings)
            self._wrapper = ["sh", "-c", AFTER_ENV, BINARY]
            self.environment = self.daemon.env | VARIABLES

    def start(self, *command):
        """In the background, until it is closed."""
        return Job([*self._wrapper, *command], cwd=self.directory, env=self.environment,
                   start_new_session=True)

    def run(self, *command, **options):
        return self.run_directly(*self._wrapper, *command, **options)

    def run_directly(self, *command, env={}, status=0):
        result = subprocess.run(list(map(str, command)), cwd=self.directory, text=True,
                                env=self.environment | env, capture_output=True, timeout=150)
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

"""The two ways in which a user sends a program through headgate."""

import subprocess

from ..proxy import BINARY, SANITIZER_REPORT, config_text
from . import VARIABLES

WAYS = ("run", "env")
AFTER_ENV = 'lines=$("$0" env) && eval "$lines" && exec "$@"'


class User:
    """
    Runs commands in `directory`, under `headgate run` or after `headgate env`, as `way` says. The
    proxy has `settings`; with `inspect` it inspects every host, by the flag or by a rule.
    """

    def __init__(self, way, headgate, environment, directory, inspect=False, **settings):
        self.directory = directory
        if way == "run":
            path = directory / "headgate.conf"
            path.write_text(config_text(settings))
            self._wrapper = [BINARY, "run", "-c", path, *["--inspect"] * inspect, "--"]
            self.environment = environment | VARIABLES
        else:
            if inspect:
                settings["hosts"] = [{"match": "*", "inspect": True}, *settings.get("hosts", [])]
            self.daemon = headgate(**settings)
            self._wrapper = ["sh", "-c", AFTER_ENV, BINARY]
            self.environment = self.daemon.env | VARIABLES

    def run(self, *command, env={}, status=0):
        result = subprocess.run([*self._wrapper, *map(str, command)], cwd=self.directory, text=True,
                                env=self.environment | env, capture_output=True, timeout=150)
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

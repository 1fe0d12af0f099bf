"""A real terminal: tmux, on a socket of its own, with a shell in it."""

import shlex
import subprocess

from harness import BINARY, wait_until


class Terminal:
    def __init__(self, environment, rows=12, columns=100):
        self._environment = environment | {"HISTFILE": "", "TERM": "xterm"}
        self._socket = f"{environment['HOME']}/tmux"
        self._tmux("-f", "/dev/null", "new-session", "-d", "-x", columns, "-y", rows,
                   "-c", environment["HOME"], "env", "PS1=$ ", "bash", "--norc", "--noprofile")
        self.wait_for("$")

    def _tmux(self, *args):
        return subprocess.run(["tmux", "-S", self._socket, *map(str, args)], check=True, text=True,
                              env=self._environment, stdout=subprocess.PIPE).stdout

    def close(self):
        self._tmux("kill-server")

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def type(self, line):
        self.press("-l", line)
        self.press("Enter")

    def headgate(self, *args):
        self.type(shlex.join([str(BINARY), *map(str, args)]))

    def resize(self, rows, columns):
        self._tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self):
        return self._tmux("capture-pane", "-p").splitlines()

    def history(self):
        """The lines that have scrolled away, then those on the screen."""
        return self._tmux("capture-pane", "-p", "-J", "-S", "-").rstrip().splitlines()

    def scrolls_whole(self):
        last, height = self._tmux("display", "-p", "#{scroll_region_lower} #{pane_height}").split()
        return int(last) == int(height) - 1

    def wait_for(self, text, row=None):
        def shown():
            return text in ("\n".join(self.screen()) if row is None else self.screen()[row])

        wait_until(shown, lambda: f"{text!r} in\n" + "\n".join(self.screen()))

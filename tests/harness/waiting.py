"""Waiting for things that should happen."""

import threading
import time
from concurrent.futures import Future

# Only a failing test waits this long, so it can allow for a loaded machine and a sanitizer.
PATIENCE = 20


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the first true value of condition(). `what` is text, or a function that gives it."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def in_background(function, *arguments):
    """Runs function on a thread that cannot keep pytest from ending. Returns its Future."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

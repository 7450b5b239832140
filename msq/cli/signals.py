"""Turns the signals that ask a command to stop into one exception."""

import signal
import time

_CLEAN_UP_SECONDS = 10


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, which end a shell's session where Ctrl-C ends only its statement."""


def stop_on_signals() -> None:
    """A signal often comes twice, and must not break off the cleaning up that the first began."""
    deaf_until = 0.0

    def stop(number: int, frame: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise KeyboardInterrupt if number == signal.SIGINT else Terminated

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, stop)


def stopped(interruption: KeyboardInterrupt) -> str:
    return " ".join(["Stopped.", *getattr(interruption, "__notes__", ())])

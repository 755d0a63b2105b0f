"""Handles the signals that stop a command."""

import signal
from collections.abc import Callable


def on_stop_signal(action: Callable[[], object]) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: action())
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, lambda *_: action())

"""The `edgetrack` command. This module imports little, so that signals are handled at once."""

import gc
import os
import sys
import threading
from typing import NoReturn

from edgetrack.cli.signals import on_stop_signal


def main() -> NoReturn:
    # Until a command has resources to release, a signal exits immediately.
    on_stop_signal(lambda: os._exit(0))
    # OpenBLAS would start a spinning thread for each core, and nothing here needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # Imports create little garbage, and collection takes 5% of the start-up.
    from edgetrack.cli.group import execute

    exit_code = execute()
    on_stop_signal(lambda: os._exit(exit_code))
    if any(thread.daemon for thread in threading.enumerate()):
        # A thread that hangs in a driver could crash the interpreter's clean-up.
        os._exit(exit_code)
    sys.exit(exit_code)

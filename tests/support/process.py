"""Runs the real command line."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from support.collectors import TIMEOUT, MessageCollector, wait_until

EDGETRACK = [sys.executable, "-m", "edgetrack"]


def run_edgetrack(*arguments, env=None, **options):
    return subprocess.run(
        [*EDGETRACK, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=60,
        **options,
    )


def run_with_peak_memory(*arguments):
    """Returns the completed process and its peak RSS in MB, measured by an intermediate parent."""
    script = (
        "import resource, subprocess, sys\n"
        "code = subprocess.call(sys.argv[1:])\n"
        "print(f'\\0{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}', end='')\n"
        "sys.exit(code)"
    )
    command = [sys.executable, "-c", script, *EDGETRACK, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    process.stdout, _, kilobytes = process.stdout.rpartition("\0")
    return process, int(kilobytes) / 1e3


def assert_one_line_error(process, exit_code):
    assert (process.returncode, process.stdout) == (exit_code, ""), process.stderr
    assert process.stderr.startswith("edgetrack: error: ") and process.stderr.count("\n") == 1
    return process.stderr


class Process:
    """A child process that a test can stop, pause and kill, and that never outlives the test."""

    process = None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return self.process.wait(TIMEOUT)

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def pause(self, seconds):
        with self.frozen():
            time.sleep(seconds)
            return time.time()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process is not None:
            self.kill()


class EdgetrackProcess(Process):
    """`results` is its standard output, and `log` the lines of its standard error."""

    def __init__(self, *arguments, env=None, stdout=None, program=EDGETRACK, **options):
        self.results = MessageCollector()
        self.log = []
        self.process = subprocess.Popen(
            [*program, *map(str, arguments)],
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE if stdout is None else stdout,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        streams = [(self.process.stdout, self.results.add), (self.process.stderr, self.log.append)]
        self._readers = [
            threading.Thread(target=_read_lines, args=pair, daemon=True)
            for pair in streams
            if pair[0] is not None
        ]
        for reader in self._readers:
            reader.start()

    def wait_for_log(self, text):
        return wait_until(lambda: [line for line in self.log if text in line])

    def wait(self):
        exit_code = self.process.wait(TIMEOUT)
        for reader in self._readers:
            reader.join(TIMEOUT)
        return exit_code

    def stop(self, signal_number=signal.SIGTERM):
        super().stop(signal_number)
        return self.wait()

    def __exit__(self, exception_type, *_):
        self.kill()
        self.wait()
        if exception_type is not None:
            print("".join(self.log), file=sys.stderr)


def _read_lines(stream, handle_line):
    with stream:
        for line in stream:
            handle_line(line)

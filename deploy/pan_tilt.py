#!/usr/bin/env python3
"""An example controller: turns a pan-tilt head to keep edgetrack's target in the centre.

    edgetrack run picam --fov 39 --preview --send udp://127.0.0.1:5005
    python3 pan_tilt.py 5005

--fov is the horizontal field of view in degrees: measure your own camera's.
It needs only the standard library. Put your motor driver's calls in `drive`.
"""

import json
import signal
import socket
import sys
from typing import Any

# The proportional gain, per second. With a latency of D seconds from capture to the motors, the
# head oscillates above about 0.5 / D.
GAIN = 4.0
MAX_DEGREES_PER_SECOND = 90.0
# The head stops if no result arrives for this long.
TIMEOUT_SECONDS = 0.25
# `recv` truncates a datagram to its buffer, and a result grows with the number of targets.
MAX_DATAGRAM_BYTES = 65536


def compute_rates(result: dict[str, Any]) -> tuple[float, float]:
    """Return the pan and tilt rates in degrees per second, right and down positive."""
    if result["state"] not in ("tracking", "coasting"):
        return 0.0, 0.0
    if result["angles"] is None:
        sys.exit("The results have no angles: give edgetrack --fov or --calibration.")
    pan, tilt = (
        max(-MAX_DEGREES_PER_SECOND, min(GAIN * angle, MAX_DEGREES_PER_SECOND))
        for angle in result["angles"]
    )
    return pan, tilt


def receive_rates(receiver: socket.socket) -> tuple[float, float]:
    """Wait for a result, and return the rates for the newest, or zero after a timeout."""
    receiver.settimeout(TIMEOUT_SECONDS)
    datagram = b""
    try:
        datagram = receiver.recv(MAX_DATAGRAM_BYTES)
        receiver.setblocking(False)
        while True:
            datagram = receiver.recv(MAX_DATAGRAM_BYTES)
    except (TimeoutError, BlockingIOError):
        pass
    try:
        return compute_rates(json.loads(datagram)) if datagram else (0.0, 0.0)
    except (ValueError, KeyError, TypeError) as error:
        print(f"Stopping the head: invalid result: {error!r}", file=sys.stderr)
        return 0.0, 0.0


def drive(pan: float, tilt: float) -> None:
    """Set the motors' rates, in degrees per second."""
    print(f"pan {pan:+6.1f}  tilt {tilt:+6.1f}", flush=True)


def main(port: int) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", port))
        try:
            while True:
                drive(*receive_rates(receiver))
        except KeyboardInterrupt:
            pass
        finally:
            drive(0.0, 0.0)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5005)

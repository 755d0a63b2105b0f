"""The `edgetrack` command, on the simulation's clock and with the rendered camera as its source.

Arguments: the shared memory's path, a socket's descriptor, and the command's own. A byte from the
socket announces a frame. A byte is sent back after each frame and each MAVLink datagram, so the
simulation can wait for the runner however busy the machine is.
"""

import os
import select
import sys
import time

import numpy as np

from support.ground_scene import SIZE

FRAME_RATE = 30
SHARED_LAYOUT = np.dtype(
    [("now", float), ("exposure", float), ("image", np.uint8, (*SIZE[::-1], 3))]
)


class RenderedCamera:
    live = True

    def __init__(self, shared, descriptor):
        self._shared, self._descriptor = shared, descriptor

    def read(self):
        from edgetrack.sources.frame import create_frame_from_image

        if not select.select([self._descriptor], [], [], 0.1)[0]:
            return None
        os.read(self._descriptor, 1)
        frame = create_frame_from_image(np.array(self._shared["image"][0]), FRAME_RATE)
        frame.capture_time = frame.timestamp_seconds = float(self._shared["exposure"][0])
        return frame

    def close(self):
        pass


def _call_after(owner, name, callback):
    method = getattr(owner, name)

    def call_both(*arguments):
        result = method(*arguments)
        callback()
        return result

    setattr(owner, name, call_both)


def main():
    shared, descriptor = np.memmap(sys.argv.pop(1), SHARED_LAYOUT, "r"), int(sys.argv.pop(1))
    clock, epoch = shared["now"].view(np.ndarray), time.time()
    time.monotonic, time.time = clock.item, lambda: epoch + clock.item()

    from edgetrack import cli
    from edgetrack.mavlink import component, sink, transports
    from edgetrack.runtime.live_loop import LiveLoop
    from edgetrack.sources.readers import Source

    unacknowledged = bytearray()

    def acknowledge_datagrams():
        if unacknowledged:
            os.write(descriptor, unacknowledged)
            unacknowledged.clear()

    Source.create_opener = lambda _: lambda: RenderedCamera(shared, descriptor)
    sink._MAX_CPU_FRACTION = 1  # Its sleeps are in real time.
    _call_after(LiveLoop, "_process_frame", lambda: os.write(descriptor, b"\0"))
    _call_after(transports.UdpServerTransport, "read", lambda: unacknowledged.append(0))
    _call_after(component.Component, "handle_tick", acknowledge_datagrams)
    cli.main()


if __name__ == "__main__":
    main()

"""The frame loop, on a camera that the test controls."""

import time
from contextlib import closing

from edgetrack.protocol.command_queue import CommandQueue, Request
from edgetrack.protocol.commands import Track
from edgetrack.runtime.dispatcher import Dispatcher
from edgetrack.runtime.live_loop import LiveLoop
from edgetrack.runtime.publisher import Publisher
from edgetrack.sinks.sink import Sink
from edgetrack.sources.capture import Capture
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.utils.threads import ThreadGroup
from support.session_harness import SessionHarness
from support.synthetic_video import BOX, render_frame


class StallingCamera(Sink):
    """Gives frames until one has been published. Then it stalls, and calls `on_stall` once."""

    live = True

    def __init__(self, on_stall):
        self._on_stall, self._has_published = on_stall, False

    def send(self, output):
        self._has_published |= output.frame is not None

    def read(self):
        time.sleep(0.05)
        if not self._has_published:
            return create_frame_from_image(render_frame(0), 0.1)
        on_stall, self._on_stall = self._on_stall, lambda: None
        return on_stall()


def test_command_is_executed_without_waiting_for_next_frame():
    workers, replies = ThreadGroup(), []

    def record_reply(reply):
        replies.append(reply)
        workers.interrupt()

    camera = StallingCamera(lambda: command_queue.put(Request(Track(box=BOX), record_reply)))
    with closing(Capture(lambda: camera, "camera", workers, paced=False)) as capture:
        command_queue = CommandQueue(capture.wake)
        capture.wait_until_open()
        dispatcher = Dispatcher(SessionHarness().dispatcher.session, command_queue)
        loop = LiveLoop(capture, dispatcher, Publisher([camera], None), workers, lambda _: None)
        loop.run(frame_timeout_seconds=10)
    workers.join()
    assert [reply.error for reply in replies] == [None]

"""Steps a tracking session and its dispatcher frame by frame, without threads."""

import time

from edgetrack.protocol.command_queue import CommandQueue, Request
from edgetrack.protocol.commands import Reply, decode_command
from edgetrack.protocol.messages import encode
from edgetrack.runtime.dispatcher import Dispatcher
from edgetrack.runtime.frame_history import FrameHistory
from edgetrack.runtime.session import TrackingSession
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.tracking.track_manager import TrackManager
from support.synthetic_video import SIZE, render_frame

FRAME_MB = SIZE[0] * SIZE[1] * 3 / 1e6


def create_indexed_frame(index, image=None):
    image = render_frame(index) if image is None else image
    frame = create_frame_from_image(image, 30, index / 30)
    frame.index = index
    return frame


class SessionHarness:
    """`options` are those of `TrackingSession`, and `render` returns the image for an index."""

    def __init__(
        self, capacity=1, render=render_frame, history_frames=30, timeout_seconds=None, **options
    ):
        self.tracks = TrackManager(
            capacity, timeout_seconds=timeout_seconds, auto_select=True, has_spare=True
        )
        history = FrameHistory(history_frames * FRAME_MB)
        self.session = TrackingSession(self.tracks, history=history, **options)
        self._command_queue, self._render = CommandQueue(), render
        self.dispatcher = Dispatcher(self.session, self._command_queue)
        self.messages, self.replies = [], []
        self._start_time = time.monotonic() - 100

    def step_frames(self, count=1, render=None):
        """Processes `count` frames with no idle time between them, and returns the last message."""
        for index in range(len(self.messages), len(self.messages) + count):
            frame = create_indexed_frame(index, (render or self._render)(index))
            frame.capture_time = self._start_time + frame.timestamp_seconds
            self.dispatcher.process_frame(frame)
            self.messages.append(self.session.build_message(frame.timestamp_seconds))
            self.dispatcher.run_deferred_work(seconds=0)
        return self.messages[-1]

    def queue_command(self, command):
        self._command_queue.put(Request(command, self.replies.append))

    def get_error(self, name, **fields):
        """Executes a JSON command, and returns its error or None."""
        command = decode_command(encode({"command": name, **fields}))
        if isinstance(command, Reply):
            return command.error
        self.queue_command(command)
        self.dispatcher.execute_commands(steps=100)
        return self.replies[-1].error

    def execute_command(self, name, **fields):
        assert self.get_error(name, **fields) is None

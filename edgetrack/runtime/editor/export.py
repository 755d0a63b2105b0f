"""Sends the editor's final results to the sinks."""

from itertools import count

from edgetrack.protocol.messages import encode
from edgetrack.runtime.editor.video_editor import VideoEditor
from edgetrack.runtime.publisher import Publisher
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sources.player import Player
from edgetrack.utils.threads import ThreadGroup


def export_results(
    editor: VideoEditor,
    publisher: Publisher,
    workers: ThreadGroup,
    player: Player | None,
    *,
    finishes_tracking: bool,
) -> bool:
    """Sends each frame's result once, in order. Returns False if it was interrupted.

    With a `player`, the outputs include the frames. Unless it `finishes_tracking`, the export ends
    at the first frame that has no result yet.
    """
    for position in count():
        while True:
            if workers.interrupted or not publisher.poll_status(dropped_count=0):
                return not workers.interrupted
            if editor.is_position_ready(position):
                break
            if not finishes_tracking:
                return True
            editor.process_next_frame(displayed_index=0)
        if position == len(editor.indexed_frames):
            break
        frame_info = editor.indexed_frames[position]
        message = editor.results.build_message(frame_info)
        frame = None if player is None else player.get_frame_at(frame_info.timestamp_seconds)
        publisher.send(FrameOutput(message, encode(message), frame, 0.0))
    return True

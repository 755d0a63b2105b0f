"""Opens and checks the sinks of a config."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.runtime import mavlink_factory
from edgetrack.runtime.camera_state import CameraStateProvider
from edgetrack.runtime.config import Config
from edgetrack.runtime.preview_factory import open_preview
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.file_sink import check_file, open_file
from edgetrack.sinks.progress import ProgressSink, has_free_terminal
from edgetrack.sinks.schemes import parse_endpoints
from edgetrack.sinks.sink import Sink
from edgetrack.sources.seekable_source import SeekableSource
from edgetrack.utils.threads import ThreadGroup

if TYPE_CHECKING:
    from edgetrack.protocol.video_results import VideoResults
    from edgetrack.runtime.live_loop import VideoTime


def create_sink_context(
    config: Config, live: bool, command_queue: CommandQueue, workers: ThreadGroup
) -> SinkContext:
    """Return the context for the sinks of `config`. `live` is False for a file source."""
    return SinkContext(
        command_queue,
        workers,
        config.credentials,
        config.source,
        live,
        config.overwrite,
        config.zones,
        config.home_assistant,
        config.labels,
        config.rotate,
    )


def open_sinks(
    config: Config,
    clip: SeekableSource | None,
    context: SinkContext,
    results: "VideoResults | None",
    camera_state: CameraStateProvider,
    stack: ExitStack,
) -> tuple[list[Sink], "VideoTime"]:
    """The last step before the first frame. `stack` closes the sinks.

    Returns the sinks, and the function that gives a frame's time in the video.
    """
    sinks = []
    for sink in _open_in_priority_order(config, clip, context, results, camera_state):
        stack.callback(sink.close)
        sinks.append(sink)
    video_time: VideoTime = (
        (lambda _: None) if context.live else (lambda frame: frame.timestamp_seconds)
    )
    if config.record is not None:
        from edgetrack.sinks.recording import RecordingSink

        start = config.start or 0.0
        recording = RecordingSink(config.record, context, overlay=config.overlay, start=start)
        stack.callback(recording.close)
        sinks.append(recording)
        video_time = recording.assign_timestamp if context.live else video_time
    # Imported objects live until exit: exclude them from every later garbage collection.
    gc.freeze()
    gc.enable()
    return sinks, video_time


def _open_in_priority_order(
    config: Config,
    clip: SeekableSource | None,
    context: SinkContext,
    results: "VideoResults | None",
    camera_state: CameraStateProvider,
) -> Iterator[Sink]:
    if config.mavlink is not None:
        yield mavlink_factory.open_mavlink(config.mavlink, config, camera_state, context)
    receivers, controllers = parse_endpoints(config.urls), parse_endpoints(config.control)
    for endpoint in parse_endpoints([*config.urls, *config.control]):
        yield from endpoint.open(
            context, sends=endpoint in receivers, controls=endpoint in controllers
        )
    if config.preview:
        yield open_preview(config, context, results)
    for name in config.files:
        yield open_file(name, context)
    if (stream := mavlink_factory.create_stream_settings(config)) is not None:
        yield mavlink_factory.open_stream(stream, config, context)
    if clip is not None and not config.preview and has_free_terminal(config.files):
        yield ProgressSink(
            config.start or 0.0, lambda: min(config.end or math.inf, clip.get_duration())
        )


def create_sink_checks(config: Config, context: SinkContext) -> list[Callable[[], None]]:
    """For `--check`: returns a function for each sink, which raises OSError if it is unavailable.

    Raises at once if a credential file cannot be used.
    """
    checks: list[Callable[[], None]] = [partial(check_file, name, context) for name in config.files]
    for endpoint in parse_endpoints([*config.urls, *config.control]):
        endpoint.check_credentials(config.credentials)
        checks.append(partial(endpoint.check, context))
    if config.record is not None:
        checks.append(partial(_check_recording, config.record, context))
    return checks


def _check_recording(name: str, context: SinkContext) -> None:
    from edgetrack.sinks.recording import create_recording_file

    create_recording_file(name, context).discard_if_unused()

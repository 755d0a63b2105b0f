"""Creates the preview server from a config."""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from edgetrack.runtime.config import Config
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.sink import Sink
from edgetrack.sources.source_type import is_http_url
from edgetrack.utils.secrets import read_control_secret

if TYPE_CHECKING:
    from edgetrack.protocol.video_results import VideoResults


def open_preview(config: Config, context: SinkContext, results: "VideoResults | None") -> Sink:
    """Starts the server. `results` is None unless a recorded video is played."""
    from edgetrack.preview.server import PreviewSink
    from edgetrack.preview.service import PreviewService

    return PreviewSink(
        config.preview_location,
        read_control_secret(config.secret_file),
        PreviewService(context.command_queue, results, get_video_name(config.source)),
        context.workers,
    )


def get_video_name(source: str) -> str:
    """Returns the file name without its suffix, and without a URL's credentials or query."""
    return Path(unquote(urlsplit(source).path) if is_http_url(source) else source).stem


def check_playback(config: Config) -> None:
    """For `--check`: raises if the log to show cannot be read."""
    if config.show_log is not None:
        from edgetrack.protocol.result_store import read_result_log

        read_result_log(Path(config.show_log))

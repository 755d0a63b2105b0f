"""`edgetrack run`."""

import os
from typing import Any

import click
from click.core import ParameterSource

from edgetrack.cli.options import create_option
from edgetrack.cli.signals import on_stop_signal
from edgetrack.runtime.config import OPTION_FIELDS, load_config
from edgetrack.runtime.options.source import SourceOptions
from edgetrack.runtime.options.tracking import TrackingOptions
from edgetrack.utils import heap
from edgetrack.utils.log import log
from edgetrack.utils.secrets import redact_secrets
from edgetrack.utils.standard_output import reserve_standard_output
from edgetrack.utils.threads import ThreadGroup

_EXAMPLES = {
    "Track a box through a file, and save the results and an annotated video": (
        "clip.mp4 --box 120,80,40,30 --send results.csv --record annotated.mp4"
    ),
    "Select the target in a browser, at http://127.0.0.1:8080": "0 --preview",
    "Track whatever moves in front of a fixed camera": (
        "rtsp://camera.local/stream --acquire motion --send mqtt://127.0.0.1/edgetrack"
    ),
    "Tap a target, and a PTZ camera follows it": (
        "rtsp://admin@camera.local/stream --preview --pan-tilt onvif://admin@camera.local:80"
    ),
    "Point a drone's gimbal": "picam --fov 62 --mavlink serial:///dev/serial0 --gimbal",
    "Validate a config file without running it": "--config edgetrack.toml --check",
}


class _SectionedCommand(click.Command):
    """Lists the options by feature area, after the examples."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for description, arguments in _EXAMPLES.items():
                formatter.write(f"  # {description}\n  edgetrack run {arguments}\n")
        sections: dict[str, list[tuple[str, str]]] = {
            title: [] for title in ("General", SourceOptions.section, TrackingOptions.section)
        }
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                field = OPTION_FIELDS.get(parameter.name or "")
                sections.setdefault(field.section if field else "General", []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


@click.command(
    "run",
    cls=_SectionedCommand,
    params=[create_option(key, field) for key, field in OPTION_FIELDS.items() if key != "source"],
)
@click.argument("source", required=False)
@click.option(
    "--config", "config_path", metavar="FILE.toml", help="Read options. Flags override the file."
)
@click.option("--check", is_flag=True, help="Report the errors that a run would, then exit.")
def command(config_path: str | None, check: bool, **flags: Any) -> int:
    """Track a target in SOURCE, and send one result for each frame.

    \b
    SOURCE is one of:
      0, /dev/video0    a V4L2 camera
      picam, jetson     a CSI camera
      gst:PIPELINE      a GStreamer pipeline, without its sink
      rtsp://...        a network camera; also rtsps://, http[s]://, udp:// and srt://
      ros2:/TOPIC       a ROS 2 image topic, raw or compressed
      FILE, DIRECTORY   a video or images: every frame, then exit; with --preview, a player
    """
    get_origin = click.get_current_context().get_parameter_source
    explicit_flags = {
        key: value for key, value in flags.items() if get_origin(key) is not ParameterSource.DEFAULT
    }
    reserve_standard_output()
    try:
        config = load_config(config_path, **explicit_flags)
        config.check_secret()
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if check:
        from edgetrack.runtime.check import check_config

        check_config(config)
        log.info("the configuration is valid")
        return 0
    from edgetrack.cli.summary import SummarySink
    from edgetrack.runtime.factory import run_pipeline

    heap.limit_malloc_arenas()
    workers = ThreadGroup()
    on_stop_signal(workers.interrupt)
    summary_sinks = [SummarySink()] if os.isatty(2) else []
    exit_code = 0 if run_pipeline(config, workers, extra_sinks=summary_sinks) else 1
    if summary_sinks and not workers.interrupted:
        for line in summary_sinks[0].format_summary(config):
            click.echo(redact_secrets(line), err=True)
    if config.detector is None:
        # Everything is closed, and only a user's detector can need the interpreter's slow shutdown.
        os._exit(exit_code)
    return exit_code

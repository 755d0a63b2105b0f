"""`edgetrack demo`."""

from itertools import count
from pathlib import Path
from typing import Any

import click

from edgetrack.cli.options import create_option
from edgetrack.cli.signals import on_stop_signal
from edgetrack.demo.image_export import ANIMATION_SUFFIXES, IMAGE_SUFFIXES, ImageExportSink
from edgetrack.demo.run import SceneReader, run_demo
from edgetrack.demo.scene import Scene
from edgetrack.runtime import config as configs
from edgetrack.runtime.factory import run_pipeline
from edgetrack.settings import SETTINGS
from edgetrack.utils.output_file import OutputFile
from edgetrack.utils.threads import ThreadGroup
from edgetrack.video.recorder import SUFFIXES as VIDEO_SUFFIXES

_SUFFIXES = VIDEO_SUFFIXES + IMAGE_SUFFIXES + ANIMATION_SUFFIXES


@click.command(
    "demo", params=[create_option("preview_address", configs.OPTION_FIELDS["preview_address"])]
)
@click.option(
    "--scene",
    "name",
    type=click.Choice(["drone", "lookout"]),
    default="drone",
    show_default=True,
    help="lookout is a fixed camera, whose tracks start from motion detection.",
)
@click.option("--method", type=click.Choice(list(SETTINGS), False), default="fusion")
@click.option(
    "--output",
    type=Path,
    metavar="FILE",
    help="A video (.mp4), a contact sheet (.png, .jpg) or an animation (.webp, .gif).  "
    "[default: edgetrack-demo.mp4]",
)
@click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
@click.option("--preview", is_flag=True, help="Play the scene in the preview page until stopped.")
def command(
    name: str,
    method: str,
    output: Path | None,
    overwrite: bool,
    preview: bool,
    preview_address: str | None,
) -> None:
    """Track a boat in a built-in scene, send the results over loopback UDP, and score them."""
    preview = preview or preview_address is not None
    if preview and output is not None:
        raise click.UsageError("--preview writes no --output")
    output = output or _find_unused_path()
    if output.suffix.lower() not in _SUFFIXES:
        raise click.UsageError(f"{output}: the name must end in {', '.join(_SUFFIXES)}")
    scene, workers = Scene(fixed_camera=name == "lookout"), ThreadGroup()
    flags: dict[str, Any] = {"source": "demo", "method": method, "overwrite": overwrite}
    flags |= {"acquire": "motion"} if name == "lookout" else {"box": scene.render(0)[1]}
    on_stop_signal(workers.interrupt)
    if preview:
        flags |= {"preview_address": preview_address} if preview_address else {}
        config = configs.load_config(None, **flags, preview=True, send=["/dev/null"])
        run_pipeline(config, workers, open_reader=lambda: SceneReader(scene, loops=True))
        return
    if output.suffix.lower() in VIDEO_SUFFIXES:
        summary = run_demo(
            configs.load_config(None, **flags, record=str(output)), scene, [], workers
        )
    else:
        file = OutputFile(str(output), overwrite=overwrite)
        image_sink = ImageExportSink(file)
        try:
            if summary := run_demo(
                configs.load_config(None, **flags), scene, [image_sink], workers
            ):
                image_sink.save()
        finally:
            file.discard_if_unused()
    if summary:
        click.echo("\n".join([*summary, f"  written      {output}"]))


def _find_unused_path() -> Path:
    paths = (Path(f"edgetrack-demo{f'-{index}' if index > 1 else ''}.mp4") for index in count(1))
    return next(path for path in paths if not path.exists())

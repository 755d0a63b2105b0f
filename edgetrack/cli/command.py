"""`edgetrack command`."""

import math
import os

import click

from edgetrack.cli import options
from edgetrack.protocol.commands import Reply, decode_command
from edgetrack.protocol.messages import Pair, Rectangle, encode
from edgetrack.sinks.endpoint import Credentials, Endpoint

_ACTIONS = ("track", "correct", "select", "stop", "zoom", "move", "home")


@click.command("command", params=options.create_credential_options())
@click.argument("url", type=options.parse_endpoint_argument)
@click.argument("action", type=click.Choice(_ACTIONS))
@click.option("--box", type=options.parse_box, metavar="X,Y,W,H", help="For track and correct.")
@click.option("--point", type=options.parse_point, metavar="X,Y", help="For track, with no box.")
@click.option("--fov", type=float, metavar="DEGREES", help="For zoom: the new field of view.")
@click.option("--pan", type=float, metavar="SPEED", help="For move: -1 (left) to 1 (right).")
@click.option("--tilt", type=float, metavar="SPEED", help="For move: -1 (down) to 1 (up).")
@click.option("--zoom", type=float, metavar="SPEED", help="For move: -1 (out) to 1 (in).")
@click.option("--frame", type=click.IntRange(0), metavar="N", help="[default: the newest]")
@click.option("--time", type=float, metavar="UNIX", help="Or the frame's capture time.")
@click.option("--target", type=int, metavar="ID", help="For select, correct, stop and track.")
@click.option("--label", help="For track.")
@click.option(
    "--force", is_flag=True, default=None, help="For correct: apply the box without validation."
)
@click.option("--timeout", type=click.FloatRange(0.01, 600), default=3.0, metavar="SECONDS")
def command(
    url: Endpoint,
    action: str,
    box: Rectangle | None,
    point: Pair | None,
    fov: float | None,
    pan: float | None,
    tilt: float | None,
    zoom: float | None,
    frame: int | None,
    time: float | None,
    target: int | None,
    label: str | None,
    force: bool | None,
    timeout: float,
    **credentials: str | None,
) -> int:
    """Send a command to the runner whose --control is URL, and print its reply."""
    numbers = (*(box or ()), *(point or ()), fov, time, pan, tilt, zoom)
    if not all(math.isfinite(number or 0) for number in numbers):
        raise click.UsageError("the box, point, fov, time or speed must be finite")
    fields = {"command": action, "box": box, "point": point, "fov": fov, "frame": frame}
    fields |= {"time": time, "target": target, "label": label, "force": force}
    fields |= {"pan": pan, "tilt": tilt, "zoom": zoom}
    provided_fields = {key: value for key, value in fields.items() if value is not None}
    request = decode_command(encode(provided_fields | {"id": os.urandom(6).hex()}))
    if isinstance(request, Reply):
        raise click.UsageError(str(request.error))
    reply = url.send_command(request, Credentials(**credentials), timeout)
    if reply is None:
        raise OSError(f"{url}: no answer; is a runner started with this --control?")
    click.echo(encode(Reply(reply.ok, reply.error)))
    return 0 if reply.ok else 1

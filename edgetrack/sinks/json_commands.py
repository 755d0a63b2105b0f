"""Command submission for the transports that receive JSON."""

from edgetrack.protocol.command_queue import CommandChannel, ReplyCallback
from edgetrack.protocol.commands import Reply, decode_command


def submit_json(
    channel: CommandChannel, payload: bytes, reply_callback: ReplyCallback, error: str | None = None
) -> None:
    """Decode `payload` and submit it to `channel`, or reject it if the transport gives `error`."""
    command = decode_command(payload)
    if error is not None:
        channel.reject(Reply(False, error, command.id), reply_callback)
    elif isinstance(command, Reply):
        channel.reject(command, reply_callback)
    else:
        channel.submit(command, reply_callback)

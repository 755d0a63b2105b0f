"""The interface between the frame loop and the result sinks and command transports."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from edgetrack.protocol.messages import Message, Playback, Status

if TYPE_CHECKING:
    from edgetrack.sources.frame import Frame


class FrameOutput(NamedTuple):
    """Everything that is published for one frame."""

    message: Message
    json: bytes  # The encoding of `message`.
    frame: "Frame | None"  # None in the state `no_signal`.
    frame_ms: float  # The tracking time.
    playback: Playback | None = None
    target: int | None = None  # The id of the selected target.
    is_user_selected: bool = False  # Whether a command selected it.


class Sink(Protocol):
    """The frame loop calls these methods, so they never raise, and on a live source never block.

    A sink that receives commands submits them to its own `CommandChannel`, from its own thread.
    Subclass this to inherit the defaults.
    """

    is_active: bool = True  # False once it can deliver no more. The run ends when no sink can.
    has_lost_data: bool = False

    def send(self, output: FrameOutput, /) -> None:
        """Publish a new result."""

    def show(self, output: FrameOutput, /) -> None:
        """Display a paused frame or a stored result. Only the preview implements this."""
        return

    def send_status(self, status: Status) -> None:
        """Publish the runner's metrics, if the transport carries them."""
        return

    def close(self) -> None:
        """Request shutdown without blocking. The caller joins the sink's thread afterwards."""
        return

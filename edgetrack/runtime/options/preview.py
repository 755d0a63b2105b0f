"""Options for the preview page and for playback of recorded video."""

import os
from typing import Annotated, Any, ClassVar

from edgetrack.runtime.options.option import Option, Text
from edgetrack.runtime.options.tracking import TrackingOptions
from edgetrack.sources.source_type import SourceType, get_source_type
from edgetrack.utils.addresses import Address, parse_bare_address, validate_url_scheme


class PreviewOptions(TrackingOptions, frozen=True, kw_only=True):
    section: ClassVar[str] = "Preview and playback"

    preview: Annotated[bool, Option("Serve a web page with the video and the controls.")] = False
    preview_address: Annotated[
        Text, Option("The page's address. Implies --preview.", "HOST:PORT", implies="preview")
    ] = "127.0.0.1:8080"
    show_log: Annotated[
        Text | None, Option("Show these results over SOURCE, their video.", "FILE", is_path=True)
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.preview_location
        if self.show_log is None:
            return
        if get_source_type(self.source) is not SourceType.PATH:
            raise ValueError("show_log needs the recording as the source")
        if self.prompt is not None:
            raise ValueError("show_log gives the results, so it takes no box or point")
        if self.acquire or self.remember:
            raise ValueError("show_log does not go with acquire or remember")
        if os.path.realpath(self.show_log) in map(os.path.realpath, self.output_paths):
            raise ValueError(f"{self.show_log} is the log to show, so it cannot be written to")

    @property
    def preview_location(self) -> Address:
        """`preview_address`, parsed."""
        url = "http://" + self.preview_address.removeprefix("http://")
        with validate_url_scheme(url, {"http": "HOST:PORT"}):
            return parse_bare_address(url)

    @property
    def accepts_commands(self) -> bool:
        return self.preview or super().accepts_commands

    @property
    def listen_addresses(self) -> list[Address]:
        addresses = super().listen_addresses
        return [*addresses, self.preview_location] if self.preview else addresses


def apply_preview_default(values: dict[str, Any]) -> None:
    """Enables the preview in the unvalidated `values` if a log has no other way to be shown."""
    if "show_log" in values and "record" not in values:
        values.setdefault("preview", True)

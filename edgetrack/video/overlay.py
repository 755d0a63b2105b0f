"""Draws a result on its frame."""

from functools import cache, lru_cache

import numpy as np

from edgetrack.protocol.messages import Message, Rectangle, get_track_results
from edgetrack.sources.frame import Frame
from edgetrack.tracking.pixel_formats import Pixels, Planes, get_planes
from edgetrack.utils.opencv import cv2
from edgetrack.video.scaling import convert_to_i420, resize_to_i420

Colour = tuple[int, int, int]  # Blue, green and red.
Corner = tuple[int, int]

_STATE_COLOURS = {"tracking": (110, 220, 60), "coasting": (40, 190, 255), "lost": (90, 90, 255)}
_DEFAULT_COLOUR = (220, 220, 220)
_BACKGROUND_COLOUR = (25, 25, 25)
_SUBSAMPLING = (1, 2, 2)
_CAPTION_MARGIN = 3


def draw_overlay(frame: Frame, message: Message, size: tuple[int, int]) -> Pixels:
    """Return `frame` as a new I420 image of `size` (width, height), with `message` drawn on it."""
    image = resize_to_i420(frame, size)
    planes = get_planes(image, "i420")
    colour = _STATE_COLOURS.get(message.state, _DEFAULT_COLOUR)
    font_scale = max(size[1] / 720, 0.45)
    scale_x, scale_y = size[0] / frame.size[0], size[1] / frame.size[1]

    def draw_box(box: Rectangle, colour: Colour, width: int) -> Corner:
        x, y, w, h = box
        left, top = round(x * scale_x), round(y * scale_y)
        right, bottom = round((x + w) * scale_x), round((y + h) * scale_y)
        for plane, level, step in zip(planes, _convert_to_yuv(colour), _SUBSAMPLING, strict=True):
            corners = (left // step, top // step), (right // step, bottom // step)
            cv2.rectangle(plane, *corners, (level,), -(-width // step))
        return left, top

    if message.box is not None:
        draw_box(message.box, colour, max(2, round(3 * font_scale)))
    for track in get_track_results(message) if message.targets or message.label else ():
        if track.box is not None:
            track_colour = _STATE_COLOURS.get(track.state, _DEFAULT_COLOUR)
            caption = f"{track.target} {track.label or ''}".strip()
            x, y = draw_box(track.box, track_colour, max(1, round(font_scale)))
            caption_planes = _render_text(
                caption, _BACKGROUND_COLOUR, track_colour, 0.7 * font_scale, 1, _CAPTION_MARGIN
            )
            _paste_planes(caption_planes, planes, (x, y - len(caption_planes[0])))
    state = message.state if message.box is None else f"{message.state} {message.confidence:.2f}"
    thickness, margin = max(1, round(1.5 * font_scale)), round(12 * font_scale)
    state_planes = _render_text(state, colour, _BACKGROUND_COLOUR, font_scale, thickness, margin)
    _paste_planes(state_planes, planes, (0, 0))
    return image


@cache
def _convert_to_yuv(colour: Colour) -> list[int]:
    return [
        plane.item(0)
        for plane in get_planes(convert_to_i420(np.full((2, 2, 3), colour, np.uint8)), "i420")
    ]


@lru_cache(maxsize=80)  # Enough for every target's caption.
def _render_text(
    text: str,
    foreground: Colour,
    background: Colour,
    font_scale: float,
    thickness: int,
    margin: int,
) -> Planes:
    font = cv2.FONT_HERSHEY_SIMPLEX
    (width, height), _ = cv2.getTextSize(text, font, font_scale, thickness)
    rows, columns = ((dimension + 1) // 2 * 2 + 2 * margin for dimension in (height, width))
    image = np.empty((rows, columns, 3), np.uint8)
    cv2.rectangle(image, (0, 0), (columns, rows), background, cv2.FILLED)
    cv2.putText(
        image, text, (margin, height + margin), font, font_scale, foreground, thickness, cv2.LINE_AA
    )
    return get_planes(convert_to_i420(image), "i420")


def _paste_planes(source_planes: Planes, planes: Planes, corner: Corner) -> None:
    x, y = (max(value, 0) & ~1 for value in corner)
    for source_plane, plane, step in zip(source_planes, planes, _SUBSAMPLING, strict=True):
        height, width = source_plane.shape
        destination = plane[y // step :, x // step :][:height, :width]
        destination[...] = source_plane[: destination.shape[0], : destination.shape[1]]

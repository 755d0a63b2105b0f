"""Zones: named polygons in the frame, and the test for whether a target is inside one."""

import math
from collections.abc import Collection, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from edgetrack.protocol.messages import Pair, Rectangle
from edgetrack.tracking.result import MAX_LABEL_LENGTH

MAX_ZONE_COUNT = 32
MAX_VERTEX_COUNT = 256
_MAX_COORDINATE = 1e6
# A target leaves a zone once it is outside by this fraction of its box's longer side. Without
# hysteresis, box jitter on the boundary would generate an event in every frame.
_EXIT_MARGIN_FRACTION = 0.1


class Zone(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[zones]]` table of the config. `polygon` lists (x, y) vertices in pixels."""

    name: Annotated[str, Meta(min_length=1, max_length=MAX_LABEL_LENGTH)]
    polygon: Annotated[tuple[Pair, ...], Meta(min_length=3, max_length=MAX_VERTEX_COUNT)]
    ignore: bool = False

    def __post_init__(self) -> None:
        coordinates = [abs(value) for vertex in self.polygon for value in vertex]
        if not self.name.isprintable():
            raise ValueError(f"zone name {self.name!r} must be printable")
        if not all(value <= _MAX_COORDINATE for value in coordinates):
            raise ValueError(f"zone '{self.name}': a coordinate exceeds {_MAX_COORDINATE:.0f}")
        if max(coordinates) <= 1:
            raise ValueError(f"zone '{self.name}': polygon looks normalised; give it in pixels")
        (x0, y0), *_ = self.polygon
        x1, y1 = max(self.polygon, key=lambda vertex: math.dist(vertex, (x0, y0)))
        if all((x1 - x0) * (y - y0) == (y1 - y0) * (x - x0) for x, y in self.polygon):
            raise ValueError(f"zone '{self.name}': the vertices of polygon are collinear")


class ZoneMap:
    """Locates boxes in `zones`. A box's anchor is its bottom centre, clipped to the frame."""

    def __init__(self, zones: Sequence[Zone]) -> None:
        self.ignored_names = frozenset(zone.name for zone in zones if zone.ignore)
        self._contours = {}
        if zones:
            import numpy as np

            from edgetrack.utils.opencv import cv2

            self._compute_signed_distance = cv2.pointPolygonTest
            self._contours = {zone.name: np.array(zone.polygon, np.float32) for zone in zones}

    def find_zones(
        self, box: Rectangle, frame_size: tuple[int, int], previous_names: Collection[str] = ()
    ) -> list[str]:
        """Return the names of the zones that contain the anchor of `box` (x, y, w, h in pixels).

        `frame_size` is (width, height). The zones in `previous_names` get the exit margin.
        """
        x, y, width, height = box
        anchor = (
            float(min(max(x + width / 2, 0), frame_size[0] - 1)),
            float(min(max(y + height, 0), frame_size[1] - 1)),
        )
        margin = _EXIT_MARGIN_FRACTION * max(width, height)
        return [
            name
            for name, contour in self._contours.items()
            if self._compute_signed_distance(contour, anchor, True)
            >= (-margin if name in previous_names else 0)
        ]

    def is_ignored(self, box: Rectangle, frame_size: tuple[int, int]) -> bool:
        """Return whether the anchor of `box` is in a zone with `ignore` set."""
        return bool(self.ignored_names) and not self.ignored_names.isdisjoint(
            self.find_zones(box, frame_size)
        )

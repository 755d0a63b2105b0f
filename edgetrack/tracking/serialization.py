"""The saved-target format. It stores patches, not features, so it is valid for any weights."""

from typing import NamedTuple

import numpy as np

from edgetrack.settings import FusionSettings
from edgetrack.tracking import container_format
from edgetrack.tracking.pixel_formats import get_planes
from edgetrack_core.fusion.tracker import SNAPSHOT_SIZE, Fusion

FORMAT = container_format.ContainerFormat("saved target", b"ETTARGET", version=1, limit=1 << 20)
# Stored key: attribute. The keys are part of the file format and never change.
_GEOMETRY_KEYS = {"aspect": "aspect_ratio", "place": "patch_box", "size": "relative_size"}
_SETTINGS_KEYS = {
    "learning_rate": "learning_rate",
    "caution": "caution",
    "coast_frames": "coast_frames",
    "search": "search",
    "look_alikes": "look_alikes",
    "keyframes": "keyframes",
}


class TargetSnapshot(NamedTuple):
    """What re-detection needs of a target."""

    patches: bytes  # two, in I420: the initial one and a recent one
    aspect_ratio: float  # of the first box
    patch_box: tuple[float, ...]  # the target's centre and size in the recent patch
    relative_size: tuple[float, ...]  # the target's width and height, in frame widths

    def restore_into(self, core: Fusion, width: int, height: int) -> None:
        """Initialises `core` as `lost`, for frames of `width` by `height` pixels."""
        patches = np.frombuffer(self.patches, np.uint8).reshape(2, -1, SNAPSHOT_SIZE)
        first, recent = (get_planes(patch, "i420") for patch in patches)
        core.restore_snapshot(
            first, recent, self.aspect_ratio, self.patch_box, self.relative_size, width, height
        )


def serialize_target(snapshot: TargetSnapshot, settings: FusionSettings) -> bytes:
    """Returns the file content for `snapshot` and `settings`."""
    header = {key: getattr(snapshot, name) for key, name in _GEOMETRY_KEYS.items()}
    # `weights` is not stored: a path means nothing on another machine, and opening a target must
    # read no other file.
    header["settings"] = {
        key: np.asarray(getattr(settings, name)).item() for key, name in _SETTINGS_KEYS.items()
    }
    return FORMAT.pack(header, snapshot.patches)


def deserialize_target(data: bytes) -> tuple[TargetSnapshot, FusionSettings]:
    """Parses `data`, or raises TypeError or ValueError with the cause."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"a saved target is bytes, not {type(data).__name__}")
    try:
        header, patches = FORMAT.unpack(bytes(data))
        snapshot = TargetSnapshot(
            patches, **{name: header[key] for key, name in _GEOMETRY_KEYS.items()}
        )
        patch_box, size = tuple(snapshot.patch_box), tuple(snapshot.relative_size)
        lengths = (snapshot.aspect_ratio, *patch_box[2:], *size)
        if (len(patches), len(patch_box), len(size)) != (3 * SNAPSHOT_SIZE**2, 4, 2) or not (
            all(0 < length < 1e6 for length in lengths)
            and all(abs(value) < 1e6 for value in patch_box)
        ):
            raise ValueError("it is damaged: its patch data or box values are out of range")
        stored = dict(header["settings"])
        settings = FusionSettings(
            **{name: stored[key] for key, name in _SETTINGS_KEYS.items() if key in stored}
        )
    except (LookupError, TypeError) as error:
        raise ValueError(f"cannot load the target: it is damaged: {error!r}") from None
    except ValueError as error:
        raise ValueError(f"cannot load the target: {error}") from None
    return snapshot._replace(patch_box=patch_box, relative_size=size), settings

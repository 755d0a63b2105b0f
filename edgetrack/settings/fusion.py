"""Settings of the default method."""

from dataclasses import dataclass

from edgetrack.settings.base import Settings, create_range_field


@dataclass(frozen=True, kw_only=True)
class FusionSettings(Settings):
    """learning_rate: the fraction of the correlation filter that one confident frame replaces.
    caution: an offset, in log-odds, to every acceptance threshold. A positive value gives fewer
        false positives and more missed frames.
    coast_frames: how long an unseen target is `coasting` before it is `lost`: in frames, or in
        thirtieths of a second if frames have times.
    search: enables full-frame re-detection of a lost target.
    look_alikes: enables distractor suppression: similar objects near the target are stored,
        and are rejected during re-detection.
    keyframes: skips the networks on frames in which the target has hardly changed. Off, the mean
        frame time is about twice as long, and steadier.
    weights: the path of a fine-tuned weights file, to use instead of the bundled one.
    """

    learning_rate: float = create_range_field(0.0, 0.25, default=0.02)
    caution: float = create_range_field(-5.0, 5.0, default=0.0)
    coast_frames: int = create_range_field(0, 10_000, default=20)
    search: bool = True
    look_alikes: bool = True
    keyframes: bool = True
    weights: str | None = None

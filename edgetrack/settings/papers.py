"""Settings of the compressive trackers, with the papers' symbols. See docs/papers.md.

Equations are those of Chen et al., but for `OotSettings`. Lengths are in windows: a window is the
target's box, widened if that is small or thin. A response is H / n, the mean feature log-ratio.
"""

from dataclasses import dataclass
from itertools import pairwise

from edgetrack.settings.base import Settings, create_range_field


def _require_ascending(settings: Settings, *names: str) -> None:
    for lower, upper in pairwise(names):
        low, high = getattr(settings, lower), getattr(settings, upper)
        if low > high:
            raise ValueError(f"{lower} ({low}) must not be above {upper} ({high})")


@dataclass(frozen=True, kw_only=True)
class CompressiveSettings(Settings):
    """The projection, the classifier and its samples, which all five methods have."""

    features: int = create_range_field(16, 400, default=50)
    """n: the rows of the measurement matrix."""
    local_rows: bool = True
    """Each row compares small, near rectangles, and sums to zero. Otherwise Eq. 3 as printed."""
    vote_limit: float = create_range_field(0.1, 1000.0, default=1.5)
    """The limit on the magnitude of one feature's log-likelihood ratio in H."""
    variance_floor: float = create_range_field(0.0, 1.0, default=0.1)
    """The fraction of the background's variance that is added to the target's."""
    retention: float = create_range_field(0.0, 1.0, default=0.95)
    """lambda of Eq. 5: the fraction of the classifier that is retained in each frame."""
    positive_radius: float = create_range_field(0.0, 1.0, default=0.04)
    """alpha of Eq. 1."""
    negative_inner: float = create_range_field(0.0, 1.0, default=0.16)
    """beta of Eq. 1."""
    negative_outer: float = create_range_field(0.0, 1.0, default=0.6)
    """zeta of Eq. 1."""
    positives: int = create_range_field(2, 256, default=16)
    """Samples of the target in each frame."""
    negatives: int = create_range_field(2, 256, default=32)
    """Samples of the background in each frame."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_ascending(self, "positive_radius", "negative_inner", "negative_outer")


@dataclass(frozen=True, kw_only=True)
class CtSettings(CompressiveSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class FctSettings(CompressiveSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class ResponseSettings(CompressiveSettings):
    """When the best response C is trusted. All three are fractions of its running mean."""

    response_high: float = create_range_field(-1000.0, 1.0, default=0.3)
    """C is trusted above this."""
    response_low: float = create_range_field(-1000.0, 1.0, default=0.0)
    """C is not trusted below this."""
    response_fall: float = create_range_field(0.0, 10.0, default=0.2)
    """Between the two, C is trusted unless it fell by more than this in one frame."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_ascending(self, "response_low", "response_high")


@dataclass(frozen=True, kw_only=True)
class MsctSettings(ResponseSettings):
    features: int = create_range_field(16, 400, default=200)
    particles: int = create_range_field(16, 2000, default=200)
    """N_s."""
    momentum: float = create_range_field(0.0, 1.0, default=0.7)
    """The fraction of the target's motion that Eq. 7 extrapolates."""
    position_noise: float = create_range_field(0.0, 1.0, default=0.32)
    """The standard deviation of omega in Eq. 7, for position."""
    scale_noise: float = create_range_field(0.0, 0.2, default=0.025)
    """The same for the logarithm of scale. At 0 the size is fixed."""
    sharpness: float = create_range_field(0.0, 1000.0, default=25.0)
    """A particle's weight is exp(sharpness * response). Eq. 8 as printed has n here."""
    distance_weight: float = create_range_field(0.0, 100.0, default=0.9)
    """A particle's response penalty for each squared window from the predicted position."""
    refinements: int = create_range_field(1, 8, default=2)
    """Rounds of resampling and small moves in each frame. The last one tries scales."""


@dataclass(frozen=True, kw_only=True)
class PlctSettings(MsctSettings):
    pixel_weighting: bool = True
    """Enables the pixel-wise learner, Eq. 10 to 13."""
    distractors: bool = True
    """Enables Eq. 14 and 16."""
    feedback: bool = True
    """Enables Eq. 15, and the suspension of updates while the response is low."""
    colour_rate: float = create_range_field(0.0, 1.0, default=0.04)
    """eta of Eq. 13."""
    colour_weight: float = create_range_field(0.0, 100.0, default=2.0)
    """A particle's response bonus for its own importance (Eq. 11), minus its border's."""
    distractor_share: float = create_range_field(0.0, 1.0, default=0.5)
    """kappa of Eq. 14."""
    deviation_high: float = create_range_field(0.0, 10.0, default=0.8)
    """tau_h of Eq. 15. A deviation of 1 is three times `scale_noise`."""
    deviation_low: float = create_range_field(0.0, 10.0, default=0.5)
    """tau_l of Eq. 15."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_ascending(self, "deviation_low", "deviation_high")


@dataclass(frozen=True, kw_only=True)
class OotSettings(ResponseSettings):
    """Equations are those of Li, Wang and Li. "H is high" means that the response is trusted."""

    features: int = create_range_field(16, 400, default=100)
    response_high: float = create_range_field(-1000.0, 1.0, default=0.9)
    response_low: float = create_range_field(-1000.0, 1.0, default=0.8)
    distance_weight: float = create_range_field(0.0, 100.0, default=1.0)
    """-log w of Eq. 8, for each squared window from the last position."""
    parts: int = create_range_field(3, 5, default=5)
    """The maximum part count. Weak ones are dropped, down to three, and replaced."""
    parts_weight: float = create_range_field(0.0, 100.0, default=3.5)
    """The weight of E against the response, in Eq. 6."""
    stiffness: float = create_range_field(0.0, 1.0, default=0.012)
    """P of Eq. 9: a spring's cost for each squared sixteenth of a window that it changes."""
    part_rate: float = create_range_field(0.0, 1.0, default=0.08)
    """The learning rate of the parts' templates."""
    wide_search: bool = True
    """Enables the search by parts while H is low."""

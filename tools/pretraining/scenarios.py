"""The runs that the presence classifier is fitted on: real clips, and perturbations of them."""

import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from edgetrack.evaluation.groundtruth import Boxes
from edgetrack.tracking.pixel_formats import Pixels, Planes
from edgetrack.training.overlays import draw_overlay
from edgetrack.training.sample_sources import SKY_LABEL
from edgetrack.training.synthetic_objects import NoisePattern
from tools.ablation import perturbations
from tools.ablation.perturbations import Clip
from tools.pretraining.clips import (
    CachedClip,
    convert_to_bgr,
    flip_clip,
    slice_clip,
)

_LEAD_LENGTH = 20  # frames before a perturbation
_RETURN_LENGTH = 20  # after an absence
_SHOT_LENGTH = 16  # of each other video in an absence
_SHOT_COUNT = 8
_STILL_LENGTH, _PAN_LENGTH = 70, 30
_WARM_UP_LENGTH = 300


class Scenario(NamedTuple):
    clip: CachedClip  # the source
    scenario_type: str
    frames: list[Planes]
    ground_truth: Boxes


def create_real_scenarios(
    clip: CachedClip, random: Random, count: int, max_length: int = 160
) -> Iterator[Scenario]:
    """From random starts, in either direction, some at twice the speed, and flipped."""
    for _ in range(count):
        step = random.choice((1, 1, 2)) * random.choice((1, -1))
        offset = random.randrange(len(clip.frames) // 2)
        part = slice_clip(clip, np.s_[offset if step > 0 else -1 - offset :: step], max_length)
        if part is not None:
            part = flip_clip(part, random.choice((0, 0, 1, 1, 4, 5, 3)))
            yield Scenario(clip, "real", part.frames, part.ground_truth)


def prepend_warm_up(scenario: Scenario, random: Random) -> Scenario:
    """First plays the opening frames back and forth, for as long as the target is visible in them.

    The correlation filter's response rises for hundreds of frames, while the first frame's weight
    in its model decays. Without this, the classifier would never see the state of a long run.
    """
    visible_count = int(np.isfinite(scenario.ground_truth[:, 0]).cumprod().sum())
    length = max(min(visible_count, random.choice((20, 50, 100))), 2)
    cycle = [*range(length - 1), *range(length - 1, 0, -1)]
    indices = [*cycle * math.ceil(_WARM_UP_LENGTH / len(cycle)), *range(len(scenario.frames))]
    return scenario._replace(
        frames=[scenario.frames[index] for index in indices],
        ground_truth=scenario.ground_truth[indices],
    )


def _sample_window(clip: CachedClip, random: Random, length: int) -> CachedClip | None:
    """Consecutive frames that all show the target well, or None."""
    start = random.randint(0, max(len(clip.frames) - length, 0))
    window = slice(start, start + length)
    if clip.is_valid_start[window].sum() < length:
        return None
    part = slice_clip(clip, window, length)
    part = part and slice_clip(part, np.s_[:: random.choice((1, -1))], length)
    return part and flip_clip(part, random.choice((0, 1, 4, 5)))


def _append_return(
    scenario: Scenario, window: CachedClip, random: Random, may_stay: bool
) -> Scenario:
    """Appends the window's last frames, often shifted. The target may not return at all."""
    frames, boxes = window.frames[-_RETURN_LENGTH:], window.ground_truth[-_RETURN_LENGTH:]
    low = -boxes[:, :2].min(axis=0)
    high = frames[0][0].shape[::-1] - (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    if not (may_stay and random.random() < 0.5):
        dx, dy = (int(random.uniform(a, b) / 2) * (a < b) for a, b in zip(low, high, strict=True))
        frames = [
            tuple(np.roll(p, (dy * s, dx * s), (0, 1)) for p, s in zip(f, (2, 1, 1), strict=True))
            for f in frames
        ]
        boxes = boxes + np.array([2 * dx, 2 * dy, 0, 0])
    return scenario._replace(
        frames=scenario.frames + frames, ground_truth=np.vstack([scenario.ground_truth, boxes])
    )


def _create_absence(
    window: CachedClip, scenario_type: str, absent_frames: list[Planes], random: Random
) -> Scenario:
    """The target may first stand still, which raises its score baselines to their limits."""
    still_length = _STILL_LENGTH * (random.random() < 0.25)
    lead = [*range(_LEAD_LENGTH), *[_LEAD_LENGTH - 1] * still_length]
    absent_boxes = np.full((len(absent_frames), 4), np.nan)
    ground_truth = np.vstack([window.ground_truth[lead], absent_boxes])
    return Scenario(
        window, scenario_type, [window.frames[i] for i in lead] + absent_frames, ground_truth
    )


def create_inpainted_absence(window: CachedClip, random: Random) -> Scenario:
    """The scene goes on without the target, so its own distractors remain."""
    frames = [
        tuple(
            perturbations.inpaint_target(np.ascontiguousarray(plane), box / scale)
            for plane, scale in zip(planes, (1, 2, 2), strict=True)
        )
        for planes, box in list(zip(window.frames, window.ground_truth, strict=True))[
            _LEAD_LENGTH : _LEAD_LENGTH + 12
        ]
    ]
    frames = (4 * (frames + frames[::-1]))[: random.choice((6, 12, 30, 80))]
    absence = _create_absence(window, "inpainted", frames, random)
    return _append_return(absence, window, random, True)


def create_scene_change(
    window: CachedClip, others: Sequence[CachedClip], random: Random
) -> Scenario:
    """Other videos play in place of this one. The tracker scales their frames to its size."""
    frames: list[Planes] = []
    for other in random.choices(others, k=_SHOT_COUNT):
        if other.name[:-2] != window.name[:-2]:  # or it may show the same object
            start = random.randint(0, max(len(other.frames) - _SHOT_LENGTH, 0))
            frames += other.frames[start : start + _SHOT_LENGTH]
    absence = _create_absence(window, "scene change", frames, random)
    return _append_return(absence, window, random, False)


def create_perturbation(window: CachedClip, random: Random) -> Scenario:
    clip = Clip(list(map(convert_to_bgr, window.frames)), window.ground_truth)
    scenario_type = random.choice(("occluder", "occluder", "overlay", "overlay", "change"))
    if scenario_type == "overlay":
        size = round(math.sqrt(np.prod(clip.ground_truth[0, 2:])) * 2 ** random.uniform(-1, 1))
        overlay = cv2.resize(draw_overlay(random), (size + 8, size + 8), None, 0, 0, cv2.INTER_AREA)
        clip = perturbations.add_overlay(clip, np.asarray(overlay))
    elif scenario_type == "change":
        clip = random.choice(
            (
                lambda: perturbations.convert_to_grey(clip),
                lambda: perturbations.change_exposure(clip, random.choice((-2, 2))),
                lambda: perturbations.add_sudden_zoom(clip, random.choice((0.5, 2))),
                lambda: perturbations.add_camera_shake(clip, random.uniform(0.3, 1)),
            )
        )()
    elif random.random() < 0.4:
        clip = perturbations.add_moving_occluder(clip, 5, 30)
    else:
        if random.random() < 0.5:  # a static target
            clip = Clip(
                clip.frames[:1] * len(clip.frames), clip.ground_truth[[0] * len(clip.frames)]
            )
        clip = perturbations.add_same_colour_occluder(clip, 15, 15, random.getrandbits(32))
    return Scenario(window, scenario_type, [(frame,) for frame in clip.frames], clip.ground_truth)


def create_rigid_motion(window: CachedClip, random: Random) -> Scenario:
    """One frame stands still and then pans. Often a shape of one colour replaces the target.

    Real clips have few perfect matches, so without these only a static overlay would give one.
    """
    frame, box = convert_to_bgr(window.frames[0]), window.ground_truth[0]
    if random.random() < 0.6:
        frame, colour = perturbations.inpaint_target(frame, box), random.choices(range(256), k=3)
        if random.random() < 0.5:
            cv2.rectangle(frame, box.round().astype(int).tolist(), colour, -1)
        else:
            cv2.ellipse(frame, (box[:2] + box[2:] / 2, box[2:], 0), colour, -1)
    to_centre = np.divide(frame.shape[1::-1], 2) - box[:2] - box[2:] / 2
    shifts = np.linspace(0, to_centre * random.random(), _PAN_LENGTH)
    matrices = (np.column_stack([np.eye(2), shift]) for shift in shifts)
    frames: list[Planes] = [(frame,)] * _STILL_LENGTH
    for matrix in matrices:
        moved = cv2.warpAffine(frame, matrix, frame.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        frames.append((np.asarray(moved, np.uint8),))
    return Scenario(window, "rigid", frames, box + np.pad(shifts, ((_STILL_LENGTH, 0), (0, 2))))


def create_gradual_occlusion(window: CachedClip, random: Random) -> Scenario:
    """A large shape of one colour, such as a cloud or a wall, slowly covers the target."""
    angle, blur = random.uniform(0, 2 * math.pi), random.uniform(0.02, 0.4)
    colour = random.randint(0, 195) + np.array(random.choices(range(60), k=3))
    radius, speed = random.uniform(1.5, 4), random.uniform(0.04, 0.15)  # box sizes
    direction, frames = np.array([math.cos(angle), math.sin(angle)]), []
    ground_truth = window.ground_truth.copy()
    for index, (planes, box) in enumerate(zip(window.frames, window.ground_truth, strict=True)):
        frame, size = convert_to_bgr(planes), math.sqrt(box[2] * box[3])
        edge_distance = max(0.9 - speed * (index - 5), 1 - 2 * radius) if index else 9
        box_size, box_centre = np.ceil(box[2:]).astype(int), box[:2] + box[2:] / 2
        centre = box_centre + direction * size * (radius + edge_distance)
        rows, columns = (np.arange(n, dtype=np.float32) for n in frame.shape[:2])
        distances = np.hypot(columns - float(centre[0]), rows[:, None] - float(centre[1])) / size
        opacity = np.clip((radius - distances) / blur + 0.5, 0, 1)
        cover = cv2.add(np.zeros_like(frame), colour.astype(float))
        frames.append(np.asarray(cv2.blendLinear(cover, frame, opacity, 1 - opacity), np.uint8))
        occluded_fraction = cv2.mean(cv2.getRectSubPix(opacity, box_size, box_centre))[0]
        if occluded_fraction > 0.8:
            ground_truth[index] = np.nan
    return Scenario(window, "occluder", [(frame,) for frame in frames], ground_truth)


def create_replacement(window: CachedClip, random: Random) -> Scenario:
    """A rigid pattern gives way to another of the same colours, in its place or elsewhere."""
    background = perturbations.inpaint_target(
        convert_to_bgr(window.frames[0]), window.ground_truth[0]
    )
    frame_size = np.array(background.shape[1::-1])
    pattern = NoisePattern([], random)
    # One that was seen beside the target can be told from it, even if it is more similar.
    is_seen_before = random.random() < 0.4
    similarity = random.uniform(0.2, 0.7 if is_seen_before else 0.4)
    other = NoisePattern([], random, pattern).image
    other = cv2.addWeighted(pattern.image, similarity, other, 1 - similarity, 0)
    size = min(random.uniform(24, 64), frame_size.min() / 3)
    start, elsewhere, end = (
        frame_size * (random.uniform(0.2, 0.8), random.uniform(0.2, 0.8)) for _ in range(3)
    )

    def render(
        image: cv2.typing.MatLike,
        centre: Boxes,
        scale: float,
        degrees: float,
        base: Pixels = background,
    ) -> Planes:
        half = len(image) / 2
        matrix = cv2.getRotationMatrix2D((half, half), degrees, scale * size / len(image))
        matrix = matrix + np.column_stack([np.zeros((2, 2)), centre - half])
        frame = base.copy()
        cv2.warpAffine(
            image[..., :3], matrix, frame.shape[1::-1], frame, borderMode=cv2.BORDER_TRANSPARENT
        )
        return (frame,)

    absent = [render(other, start, random.uniform(1, 1.6), 0)] * 30
    first = render(pattern.image, start, 1, 0)
    if is_seen_before:
        beside = start + np.sign(frame_size / 2 - start) * size * (
            random.uniform(1.3, 2.5),
            random.random(),
        )
        first = render(other, beside, 1, 0, first[0])
    if is_seen_before or random.random() < 0.5:
        absent = [(background,)] * random.choice((3, 15, 40)) + [
            render(other, elsewhere, 1, 0)
        ] * 30
    scale = 2 ** random.uniform(-0.3, 0.3)
    returned = render(pattern.image, end, scale, random.gauss(0, 6))
    frames = [first] * _LEAD_LENGTH + absent + [returned] * _RETURN_LENGTH
    boxes = [
        [*(start - size / 2), size, size],
        [np.nan] * 4,
        [*(end - scale * size / 2), scale * size, scale * size],
    ]
    return Scenario(
        window,
        "replacement",
        frames,
        np.repeat(boxes, (_LEAD_LENGTH, len(absent), _RETURN_LENGTH), 0),
    )


def create_scenarios(
    clip: CachedClip, others: Sequence[CachedClip], random: Random, count: int
) -> Iterator[Scenario]:
    """About `count` scenarios of each kind. `others` fill the absences."""
    yield from create_real_scenarios(clip, random, count)
    for _ in range(count):
        if window := _sample_window(clip, random, random.choice((40, 40, 50, 80))):
            yield create_inpainted_absence(window, random)
            if clip.group != SKY_LABEL:
                yield create_scene_change(window, others, random)
        if window := _sample_window(clip, random, 40):
            yield create_perturbation(window, random)
            yield create_gradual_occlusion(window, random)
            yield create_replacement(window, random)
            if random.random() < 0.5:
                yield create_rigid_motion(window, random)

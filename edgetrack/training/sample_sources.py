"""The kinds of target that training samples show: annotated, a random crop, or a composite."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from edgetrack.training import compositing, photometric
from edgetrack.training.compositing import CentreBox, Matrix, create_rotation
from edgetrack.training.dataset import Image, TargetCrop, Track, TrainingDataset
from edgetrack.training.synthetic_objects import (
    ArticulatedFigure,
    NoisePattern,
    Pose,
    TexturedCuboid,
)

SKY_LABEL = "sky"  # one small object in the sky cannot be told from another


class SampleFrame(NamedTuple):
    render: Callable[[CentreBox], Image]  # the patch in which the target fills the given box
    aspect_ratio: float  # of the target, before it is stretched to that box


class SampleSource:
    """One target over time."""

    source = ""  # as `Track.source`; empty for a target that no other source shows
    box_weight = 1.0

    def advance(self, is_long_gap: bool) -> None:
        """Moves on in time. After a long gap the pose and the background may differ widely."""
        raise NotImplementedError

    def sample_frame(self) -> SampleFrame:
        """A frame near the current time."""
        raise NotImplementedError

    def sample_distractor(self) -> "SampleSource":
        """A different target, of the same kind where there is one."""
        raise NotImplementedError


class SourceFactory:
    """Draws random sources from a data set. `target_size` is the target's in a patch, in pixels."""

    def __init__(self, dataset: TrainingDataset, target_size: float, random: Random) -> None:
        self.dataset, self.target_size, self.random = dataset, target_size, random
        self._weights = list(itertools.accumulate(t.sampling_weight for t in dataset.tracks))
        self._classes = [
            (image, images) for images in dataset.segmented_objects.values() for image in images
        ]
        self.tracks_by_label: defaultdict[str, list[Track]] = defaultdict(list)
        for track in dataset.tracks:
            self.tracks_by_label[track.label].append(track)

    def sample_track(self) -> Track:
        return self.random.choices(self.dataset.tracks, cum_weights=self._weights)[0]

    def sample_source(self, use_synthetic_data: bool = True) -> SampleSource:
        random_value = self.random.random() if use_synthetic_data else 1
        if random_value < 0.04:
            return RandomCropSource(self)
        if random_value < 0.12:
            return SyntheticSource(self)
        if random_value < 0.3 and self._classes:
            return SegmentedObjectSource(self)
        return AnnotatedSource(self, self.sample_track())

    def sample_segmented_object(self) -> tuple[Image, list[Image]]:
        """A BGRA object, and all objects of its class."""
        return self.random.choice(self._classes)

    def sample_background(self) -> TargetCrop:
        """A random region of a background image, at about the patch's resolution."""
        random = self.random
        image = random.choice(self.dataset.backgrounds)
        size, skew = self.target_size * random.uniform(0.6, 1.5), math.exp(random.gauss(0, 0.2))
        height, width = image.shape[:2]
        x, y = width * random.uniform(0.2, 0.8), height * random.uniform(0.2, 0.8)
        return TargetCrop(image, x, y, size * skew, size / skew)


def _sample_orientation(random: Random) -> Matrix:
    quarter_turns = random.randrange(4) if random.random() < 0.12 else 0
    return create_rotation(quarter_turns * math.pi / 2) * (random.choice((-1, 1)), 1)


def _perturb_orientation(orientation: Matrix, random: Random) -> Matrix:
    random_value = random.random()
    if random_value < 0.05:
        return create_rotation(random.randrange(1, 4) * math.pi / 2) @ orientation
    return orientation * (-1, 1) if random_value < 0.22 else orientation


def _create_frame(crop: TargetCrop, transform: Matrix) -> SampleFrame:
    width, height = compositing.compute_transformed_size(crop, transform)
    return SampleFrame(lambda box: compositing.warp_crop(crop, transform, box), width / height)


def _measure_contrast(crop: TargetCrop) -> float:
    return float(cv2.meanStdDev(crop.image[CentreBox(*crop[1:]).to_slices()])[1].sum())


class AnnotatedSource(SampleSource):
    """A target in a video or a still image."""

    def __init__(self, factory: SourceFactory, track: Track) -> None:
        self.factory, self.track, random = factory, track, factory.random
        self.source, self.box_weight = track.source, track.box_weight
        self.index = random.randrange(len(track.crops))
        is_video = len(track.crops) > 1
        spread = 0.1 if is_video else 0.03
        self.orientation = create_rotation(
            random.gauss(0, spread), random.gauss(0, spread)
        ) @ _sample_orientation(random)
        self.transform = self.orientation
        if not is_video:  # The template supplies the change of pose, so the labels stay exact.
            distortion = create_rotation(random.gauss(0, 0.22), random.gauss(0, 0.22))
            self.transform = distortion @ self.orientation
        # A constant label offset keeps the network from memorising a video's box convention.
        offset_scale = random.choice((0, 0.5, 1)) if is_video else random.choice((0, 0, 0, 0, 0.7))
        self.label_offset = [offset_scale * random.gauss(0, s) for s in (0.03, 0.03, 0.07, 0.07)]

    def advance(self, is_long_gap: bool) -> None:
        random, self.transform = self.factory.random, self.orientation
        if is_long_gap:
            self.index = random.randrange(len(self.track.crops))
            self.transform = _perturb_orientation(self.orientation, random)

    def sample_frame(self) -> SampleFrame:
        random, crops = self.factory.random, self.track.crops
        index = self.index + round(random.gauss(0, random.choice((2, 5, 12))))
        crop = crops[min(abs(index), len(crops) - 1)]
        crop = TargetCrop(crop.image, *CentreBox(*crop[1:]).perturb(*self.label_offset))
        jitter = create_rotation(random.gauss(0, 0.03), random.gauss(0, 0.05 * (len(crops) == 1)))
        return _create_frame(crop, jitter @ self.transform)

    def sample_distractor(self) -> SampleSource:
        track = self.factory.random.choice(self.factory.tracks_by_label[self.track.label])
        if track.source == self.source or track.label == SKY_LABEL:
            return RandomCropSource(self.factory)
        return AnnotatedSource(self.factory, track)


class RandomCropSource(SampleSource):
    """A region with no outline, so that only the template defines its box."""

    def __init__(self, factory: SourceFactory) -> None:
        self.factory = factory
        self.crop = max((factory.sample_background() for _ in range(3)), key=_measure_contrast)
        self.transform = self.orientation = _sample_orientation(factory.random)

    def advance(self, is_long_gap: bool) -> None:
        angle, shear = (self.factory.random.gauss(0, s * is_long_gap) for s in (0.25, 0.15))
        self.transform = create_rotation(angle, shear) @ self.orientation

    def sample_frame(self) -> SampleFrame:
        gauss = self.factory.random.gauss
        jitter = create_rotation(gauss(0, 0.05), gauss(0, 0.04))
        return _create_frame(self.crop, jitter @ self.transform)

    def sample_distractor(self) -> SampleSource:
        return RandomCropSource(self.factory)


class CompositeSource(SampleSource):
    """A BGRA object that is pasted on a real background."""

    def __init__(self, factory: SourceFactory) -> None:
        self.factory, random = factory, factory.random
        self.rng = np.random.default_rng(random.getrandbits(32))
        self.box_scale = math.exp(random.gauss(0.01, 0.03))
        self.background = factory.sample_background()
        if random.random() < 0.08:  # a small object in a loose box, against sky or sea
            self.box_scale = random.uniform(1.4, 4.5)
            candidates = (factory.sample_background() for _ in range(6))
            self.background = min(candidates, key=_measure_contrast)
        self.haze = photometric.sample_haze(self.background, random)

    def draw_object(self) -> TargetCrop:
        raise NotImplementedError

    def draw_similar_object(self) -> Image:
        """Another BGRA object of its class."""
        raise NotImplementedError

    def advance(self, is_long_gap: bool) -> None:
        if is_long_gap and self.factory.random.random() < 0.7 and self.box_scale < 1.4:
            self.background = self.factory.sample_background()

    def sample_frame(self) -> SampleFrame:
        return self.compose_frame(self.draw_object())

    def sample_distractor(self) -> SampleSource:
        return (
            _SimilarObjectSource(self) if self.box_scale < 1.4 else RandomCropSource(self.factory)
        )

    def compose_frame(self, crop: TargetCrop) -> SampleFrame:
        image = np.asarray(cv2.transform(crop.image, self.haze), np.uint8)
        crop = TargetCrop(image, crop.x, crop.y, crop.w * self.box_scale, crop.h * self.box_scale)
        motion, gauss = self.factory.random.choice((0.05, 0.3, 0.8)), self.factory.random.gauss

        def render(box: CentreBox) -> Image:
            shifted_box = box.perturb(gauss(0, motion), gauss(0, motion))
            patch = compositing.warp_crop(
                self.background, np.eye(2), shifted_box, cv2.BORDER_REFLECT
            )
            compositing.paste_object(patch, crop, box)
            return patch

        return SampleFrame(render, crop.w / crop.h)


class _SimilarObjectSource(SampleSource):
    """Another object of a composite's class, on the same background."""

    def __init__(self, original: CompositeSource) -> None:
        self.original = original

    def sample_frame(self) -> SampleFrame:
        image = self.original.draw_similar_object()
        return self.original.compose_frame(compositing.create_full_crop(image))


class SegmentedObjectSource(CompositeSource):
    def __init__(self, factory: SourceFactory) -> None:
        super().__init__(factory)
        random = factory.random
        self.original, self.class_images = factory.sample_segmented_object()
        self.image = self.original
        self.part_mask: Image | None = None
        height, width = self.image.shape[:2]
        if random.random() < 0.12:  # the target is a part of the object, such as a head
            size = random.uniform(0.4, 0.7)
            x, w, h = width * random.uniform(0.3, 0.7), width * size, height * size
            region = CentreBox(x, h / 2, w, h).to_slices()
            self.part_mask = np.zeros((height, width), np.uint8)
            self.part_mask[region] = self.image[..., 3][region]
        self.elasticity = random.choice((0.01, 0.05, 0.09, 0.13))
        stretch = math.exp(random.gauss(0, 0.2))
        self.orientation = np.diag([min(stretch, 1), min(1 / stretch, 1)])
        self.transform = self.orientation = self.orientation @ _sample_orientation(random)
        self.displacements = self._sample_displacements(1)

    def _sample_displacements(self, scale: float) -> Matrix:
        return self.rng.normal(0, scale * self.elasticity, compositing.CONTROL_POINT_SHAPE)

    def draw_similar_object(self) -> Image:
        image = self.factory.random.choice(self.class_images)
        return self.factory.sample_segmented_object()[0] if image is self.original else image

    def advance(self, is_long_gap: bool) -> None:
        super().advance(is_long_gap)
        if is_long_gap:
            random = self.factory.random
            rotation = create_rotation(random.gauss(0, random.choice((0.1, 0.3, 0.8))))
            squeeze = np.diag([random.uniform(0.55, 1), random.uniform(0.8, 1)])
            self.transform = rotation @ squeeze @ _perturb_orientation(self.orientation, random)
            self.displacements, self.image = self._sample_displacements(1), self.original
            if self.part_mask is None and random.random() < 0.1:  # seen from another side
                self.image = photometric.transfer_palette(self.draw_similar_object(), self.original)

    def draw_object(self) -> TargetCrop:
        rotation = create_rotation(self.factory.random.gauss(0, 0.03 + self.elasticity))
        displacements = self.displacements + self._sample_displacements(0.6)
        return compositing.deform_object(
            self.image, self.part_mask, rotation @ self.transform, displacements
        ) or compositing.create_full_crop(self.image)


class SyntheticSource(CompositeSource):
    def __init__(self, factory: SourceFactory) -> None:
        super().__init__(factory)
        types = ArticulatedFigure, ArticulatedFigure, TexturedCuboid, NoisePattern
        self.object = factory.random.choice(types)(factory.dataset.backgrounds, factory.random)
        self.pose = self._sample_pose()

    def _sample_pose(self) -> Pose:
        return self.rng.normal(0, 1, self.object.POSE_SIZE)

    def draw_similar_object(self) -> Image:
        factory = self.factory
        other = type(self.object)(factory.dataset.backgrounds, factory.random, self.object)
        return compositing.trim_transparent_border(other.draw(self._sample_pose()))

    def advance(self, is_long_gap: bool) -> None:
        super().advance(is_long_gap)
        if is_long_gap:
            self.pose = self._sample_pose()

    def draw_object(self) -> TargetCrop:
        pose = self.pose + self.factory.random.choice((0.1, 0.3, 0.6)) * self._sample_pose()
        image = compositing.trim_transparent_border(self.object.draw(pose))
        return compositing.create_full_crop(image)

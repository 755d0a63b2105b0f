"""Sample groups for the Siamese networks: a template patch of one target, and six search patches.

The search patches come in two triples. The first two of a triple show the target, and each is
the other's dynamic template. In the third the target may be occluded, absent or replaced.
"""

import math
import zlib
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgetrack.training import compositing, photometric
from edgetrack.training.compositing import PATCH_SIZE, CentreBox, Matrix
from edgetrack.training.dataset import Image, TrainingDataset
from edgetrack.training.overlays import draw_overlay
from edgetrack.training.sample_sources import CompositeSource, SampleSource, SourceFactory
from edgetrack_core.fusion.encoder import Encoder

SEARCH_COUNT = 6
INPUT_SHAPE = (32, 32, 24)  # the encoder's output: rows, columns and channels
# The columns of a label. Boxes are a centre and a size, in patch pixels.
TRUE_BOX = slice(0, 4)
TEMPLATE_BOX = slice(4, 8)  # where a tracker that has drifted would pool its template
IS_PRESENT, BOX_WEIGHT, SOURCE_ID = 8, 9, 10

_CENTRE = PATCH_SIZE / 2
_MAX_OCCLUSION = 0.75  # a target of which more is occluded is absent
_OVERLAY_PROBABILITY = 0.15

BoxError = tuple[float, float, float, float]  # the arguments of `CentreBox.perturb`


class SampleGroup(NamedTuple):
    inputs: NDArray[np.uint8]  # (patches, *INPUT_SHAPE); the template patch is the first
    labels: NDArray[np.float32]  # (patches, 11)


class SearchPatch(NamedTuple):
    image: Image
    box: CentreBox
    aspect_ratio: float  # of the object in `box`, before it was stretched
    is_present: bool
    box_weight: float


def pack_group(inputs: list[bytearray], labels: object) -> SampleGroup:
    encoded = np.frombuffer(bytearray().join(inputs), np.uint8).reshape(-1, *INPUT_SHAPE)
    return SampleGroup(encoded, np.array(labels, np.float32))


class Sampler:
    """Makes one network's samples. Without synthetic data, every target is an annotated one."""

    TARGET_SIZE: float  # patch pixels

    def __init__(
        self, dataset: TrainingDataset, seed: int, use_synthetic_data: bool = True
    ) -> None:
        self.random, self.encoder = Random(seed), Encoder()
        self.factory = SourceFactory(dataset, self.TARGET_SIZE, self.random)
        self.use_synthetic_data = use_synthetic_data

    def sample_group(self) -> SampleGroup:
        raise NotImplementedError

    def sample_batch(self, group_count: int) -> list[Tensor]:
        """The stacked inputs and labels of `group_count` groups."""
        groups = [self.sample_group() for _ in range(group_count)]
        return [torch.from_numpy(np.stack(arrays)) for arrays in zip(*groups, strict=True)]


class SiameseSampler(Sampler):
    """What the locator's and the refiner's samples have in common."""

    MIN_RESOLUTION: float  # of the camera, as a fraction of the patch's

    def get_expected_box(self, aspect_ratio: float) -> CentreBox:
        """The box of a target that is just where the tracker expects it."""
        raise NotImplementedError

    def get_aspect_input(self, expected_box: CentreBox, box: CentreBox, aspect: float) -> float:
        """The aspect ratio that the network is told, when a target of `aspect` fills `box`."""
        raise NotImplementedError

    def sample_drift(self) -> BoxError:
        """The error of the tracker's box while it learnt the dynamic template."""
        raise NotImplementedError

    def sample_target_box(self, expected_box: CentreBox, drift: BoxError) -> CentreBox:
        raise NotImplementedError

    def sample_absent_box(self, box: CentreBox) -> CentreBox:
        """A box that is too far away for the target in it to count as present."""
        raise NotImplementedError

    def sample_error(self, spread: float) -> BoxError:
        gauss = self.random.gauss
        scale, aspect = gauss(0, spread), gauss(0, 0.8 * spread)
        return gauss(0, 0.6 * spread), gauss(0, 0.6 * spread), scale + aspect, scale - aspect

    def sample_group(self) -> SampleGroup:
        random, source = self.random, self.factory.sample_source(self.use_synthetic_data)
        source_id = zlib.crc32(source.source.encode()) if source.source else random.getrandbits(32)
        source_id &= 0xFFFFFF  # exact in float32
        colours = photometric.sample_colour_transform(random)
        resolution = self.MIN_RESOLUTION ** random.random() if random.random() < 0.3 else 1
        render, aspect_ratio = source.sample_frame()
        expected = self.get_expected_box(aspect_ratio)
        reference = render(expected)
        overlay = _Overlay(random) if random.random() < _OVERLAY_PROBABILITY else None
        template = reference.copy()
        if overlay and random.random() < 0.8:
            overlay.paste(template, expected, random.choice((0.0, 0.05, 0.2)))
        template = self._finish_patch(template, colours, resolution)
        self.encoder.update_colour_model(template, expected, 1)
        aspect_input = self.get_aspect_input(expected, expected, aspect_ratio)
        inputs = [self.encoder.encode(template, aspect_input)]
        labels = [(*expected, *expected, 1.0, 0.0, source_id)]
        for is_long_gap in (random.random() < 0.6, True):
            source.advance(is_long_gap)
            lighting = photometric.sample_lighting(random, 0.2 * is_long_gap) @ colours
            sharpness = min(resolution * math.exp(random.gauss(0, 0.4 * is_long_gap)), 1)
            drift = self.sample_drift()
            triple = [
                self._sample_search_patch(source, expected, drift, reference, is_hard)
                for is_hard in (False, False, True)
            ]
            if overlay:
                if random.random() < 0.7:  # The target has left, and the graphic remains.
                    render, box = (
                        source.sample_frame().render,
                        self.sample_target_box(expected, drift),
                    )
                    image = render(self.sample_absent_box(box))
                    triple[2] = SearchPatch(image, box, aspect_ratio, False, 0)
                overlay.paste_on_triple(triple, expected)
            images = [self._finish_patch(p.image, lighting, max(sharpness, 0.12)) for p in triple]
            template_boxes = [
                p.box.perturb(*drift).perturb(*self.sample_error(0.025)) for p in triple
            ]
            for index, patch in enumerate(triple):
                if index < 2:  # The third shares the second's colour model.
                    rate = random.uniform(0, 0.8)
                    self.encoder.update_colour_model(template, expected, 1)
                    self.encoder.update_colour_model(
                        images[1 - index], template_boxes[1 - index], rate
                    )
                aspect_input = self.get_aspect_input(expected, patch.box, patch.aspect_ratio)
                inputs.append(self.encoder.encode(images[index], aspect_input))
                labels.append(
                    (
                        *patch.box,
                        *template_boxes[index],
                        patch.is_present,
                        patch.box_weight,
                        source_id,
                    )
                )
        return pack_group(inputs, labels)

    def _finish_patch(self, patch: Image, colours: Matrix, resolution: float) -> Image:
        matrix = photometric.sample_lighting(self.random, 0.05) @ colours
        recoloured = np.asarray(cv2.transform(patch, matrix), np.uint8)
        return photometric.degrade_patch(recoloured, resolution, self.random)

    def _sample_search_patch(
        self,
        source: SampleSource,
        expected_box: CentreBox,
        drift: BoxError,
        reference: Image,
        is_hard: bool,
    ) -> SearchPatch:
        random = self.random
        random_value = random.random() if is_hard else 1
        box = self.sample_target_box(expected_box, drift)
        if 0.82 < random_value < 1:  # a sudden change of scale
            box = box.perturb(0, 0, *self.sample_error(0.2)[2:])
        if random_value < 0.28:
            return self._render_distractor(source, box, reference, expected_box)
        render, aspect_ratio = source.sample_frame()
        is_absent = random_value < 0.42
        patch = render(self.sample_absent_box(box) if is_absent else box)
        occlusion = self._paste_neighbour(patch, source, box) if random.random() < 0.25 else 0
        if is_absent:
            return SearchPatch(patch, box, aspect_ratio, False, 0)
        if random_value < 0.82 or random.random() < 0.08:
            is_full = random_value < 0.6
            occlusion = max(occlusion, self._paste_occluder(patch, source, box, is_full))
        elif random.random() < 0.1:
            visible_box = compositing.truncate_at_border(patch, box, random)
            aspect_ratio *= visible_box.w / box.w * box.h / visible_box.h
            box = visible_box
        is_present = occlusion < _MAX_OCCLUSION
        return SearchPatch(patch, box, aspect_ratio, is_present, is_present * source.box_weight)

    def _render_distractor(
        self, source: SampleSource, box: CentreBox, reference: Image, reference_box: CentreBox
    ) -> SearchPatch:
        """Another object. Its box is still a label, which teaches outlines without a template."""
        other = self.factory.sample_source(self.use_synthetic_data)
        if self.random.random() < 0.5 or other.source == source.source != "":
            other = source.sample_distractor()
        render, aspect_ratio = other.sample_frame()
        patch = render(box)
        if self.random.random() < 0.4:
            patch = photometric.match_colour_statistics(patch, box, reference, reference_box)
        return SearchPatch(patch, box, aspect_ratio, False, other.box_weight * bool(other.source))

    def _sample_similar_object(self, source: SampleSource) -> Image | None:
        if isinstance(source, CompositeSource):
            return np.asarray(cv2.transform(source.draw_similar_object(), source.haze), np.uint8)
        has_objects = bool(self.factory.dataset.segmented_objects)
        return self.factory.sample_segmented_object()[0] if has_objects else None

    def _paste_neighbour(self, patch: Image, source: SampleSource, box: CentreBox) -> float:
        """Puts a distractor beside the target. Returns the fraction of `box` that it occludes."""
        if (image := self._sample_similar_object(source)) is None:
            return 0
        neighbour_box = self._sample_nearby_box(box, (0.7, 1.6), self.random.gauss(0, 0.15))
        crop = compositing.create_full_crop(image)
        return _measure_occlusion(compositing.paste_object(patch, crop, neighbour_box), box)

    def _paste_occluder(
        self, patch: Image, source: SampleSource, box: CentreBox, is_full: bool
    ) -> float:
        """Returns the fraction of `box` that is occluded."""
        random = self.random
        if is_full:
            occluder_box = self._sample_nearby_box(box, (0, 0.15), random.uniform(0.1, 0.6))
        else:
            occluder_box = self._sample_nearby_box(box, (0.3, 0.8), random.gauss(0, 0.2))
        if random.random() < 0.5 and (image := self._sample_similar_object(source)) is not None:
            crop = compositing.create_full_crop(image)
            return _measure_occlusion(compositing.paste_object(patch, crop, occluder_box), box)
        if random.random() < 0.5:  # a post, a wall or a bridge
            scale_x, scale_y = random.sample((1 if is_full else random.uniform(0.3, 1), 8), 2)
            occluder_box = occluder_box.perturb(0, 0, math.log(scale_x), math.log(scale_y))
        if random.random() < 0.4:
            texture = np.roll(patch, PATCH_SIZE // 2, int(occluder_box.h > occluder_box.w))
        else:
            texture = compositing.warp_crop(self.factory.sample_background(), np.eye(2), box)
            if random.random() < 0.4:
                texture = photometric.match_colour_statistics(texture, box, patch, box)
        alpha, region = np.zeros((PATCH_SIZE, PATCH_SIZE), np.uint8), occluder_box.to_slices()
        alpha[region], patch[region] = 255, texture[region]
        return _measure_occlusion(alpha, box)

    def _sample_nearby_box(
        self, box: CentreBox, distance_range: tuple[float, float], log_scale: float
    ) -> CentreBox:
        angle, distance = self.random.uniform(0, 2 * math.pi), self.random.uniform(*distance_range)
        dx, dy = distance * math.cos(angle), distance * math.sin(angle)
        return box.perturb(dx, dy, log_scale, log_scale)


class LocatorSampler(SiameseSampler):
    """The target is anywhere in a patch that stretches with the tracker's box."""

    TARGET_SIZE = PATCH_SIZE / 3.7
    MIN_RESOLUTION = 0.22

    def get_expected_box(self, aspect_ratio: float) -> CentreBox:
        skew = min(max(aspect_ratio, 0.1), 10) ** 0.25
        return CentreBox(_CENTRE, _CENTRE, self.TARGET_SIZE * skew, self.TARGET_SIZE / skew)

    def get_aspect_input(self, expected_box: CentreBox, box: CentreBox, aspect: float) -> float:
        return expected_box.w / expected_box.h

    def sample_drift(self) -> BoxError:
        """Wider than a tracker's typical error, or the network would only repeat that error."""
        dx, dy, log_w, log_h = self.sample_error(self.random.choice((0.06, 0.12, 0.2, 0.25, 0.33)))
        if self.random.random() < 0.06:  # the box has slid off the target
            dx, dy = (self.random.uniform(-0.9, 0.9) for _ in "xy")
        return dx, dy, min(max(log_w, -0.8), 0.9), min(max(log_h, -0.8), 0.9)

    def sample_target_box(self, expected_box: CentreBox, drift: BoxError) -> CentreBox:
        _, _, log_w, log_h = self.sample_error(0.07)
        if self.random.random() < 0.5:
            x, y = (self.random.gauss(_CENTRE, 7) for _ in "xy")
        else:
            x, y = (self.random.uniform(0.12, 0.88) * PATCH_SIZE for _ in "xy")
        return expected_box._replace(x=x, y=y).perturb(0, 0, log_w - drift[2], log_h - drift[3])

    def sample_absent_box(self, box: CentreBox) -> CentreBox:
        offset = self.random.choice((-0.6, 0.6))
        if self.random.random() < 0.5:
            return box._replace(x=PATCH_SIZE * (offset > 0) + offset * box.w)
        return box._replace(y=PATCH_SIZE * (offset > 0) + offset * box.h)


class RefinerSampler(SiameseSampler):
    """The patch is stretched so that the locator's box is a square in its centre."""

    TARGET_SIZE = 60
    MIN_RESOLUTION = 0.15

    def get_expected_box(self, aspect_ratio: float) -> CentreBox:
        return CentreBox(_CENTRE, _CENTRE, self.TARGET_SIZE, self.TARGET_SIZE)

    def get_aspect_input(self, expected_box: CentreBox, box: CentreBox, aspect: float) -> float:
        return math.sqrt(min(max(aspect * box.h / box.w, 0.1), 10))

    def sample_drift(self) -> BoxError:
        return self.sample_error(self.random.choice((0.04, 0.08, 0.12, 0.2)))

    def sample_target_box(self, expected_box: CentreBox, drift: BoxError) -> CentreBox:
        """The locator's error persists, so it is correlated with the dynamic template's."""
        error = self.sample_error(self.random.choice((0.05, 0.1, 0.15, 0.25)))
        dx, dy, log_w, log_h = (e - 0.7 * d for e, d in zip(error, drift, strict=True))
        dx, dy = (min(max(1.2 * offset, -0.45), 0.45) for offset in (dx, dy))
        return expected_box.perturb(dx, dy, *(min(max(s, -0.8), 0.7) for s in (log_w, log_h)))

    def sample_absent_box(self, box: CentreBox) -> CentreBox:
        return self._sample_nearby_box(box._replace(x=_CENTRE, y=_CENTRE), (1, 2.2), 0)


class _Overlay:
    """One graphic, of a constant size, that a whole group shows."""

    def __init__(self, random: Random) -> None:
        self.random, self.crop = random, compositing.create_full_crop(draw_overlay(random))
        self.scale = math.exp(random.uniform(-0.9, 0.9))

    def paste(self, patch: Image, box: CentreBox, spread: float) -> None:
        x, y, w, h = box.perturb(self.random.gauss(0, spread), self.random.gauss(0, spread))
        compositing.paste_object(patch, self.crop, CentreBox(x, y, w * self.scale, h * self.scale))

    def paste_on_triple(self, triple: list[SearchPatch], expected_box: CentreBox) -> None:
        """Near the target, or in its absence where a tracker would lock on to the graphic."""
        for patch in triple:
            if not patch.is_present or self.random.random() < 0.8:
                box = expected_box._replace(x=patch.box.x, y=patch.box.y)
                spreads = (0.1, 0.3, 0.6, 1) if patch.is_present else (0.05,)
                self.paste(patch.image, box, self.random.choice(spreads))


def _measure_occlusion(alpha: Image, box: CentreBox) -> float:
    inside = alpha[box.perturb(0, 0, -0.15, -0.15).to_slices()]
    return cv2.mean(inside)[0] / 255 if inside.size else 1

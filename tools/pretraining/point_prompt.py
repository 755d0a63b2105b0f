"""Samples and losses for the network that estimates a box from a point prompt."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgetrack.training import compositing, model, photometric
from edgetrack.training.compositing import PATCH_SIZE, CentreBox
from edgetrack.training.dataset import Image
from edgetrack.training.losses import compute_box_loss
from edgetrack.training.model import PRESENCE, SiameseNetwork
from edgetrack.training.samples import SampleGroup, Sampler, pack_group
from edgetrack_core.fusion.point_prompt import EXPECTED_SIZE, PROMPT_SIZE

_GROUP_SIZE = 7
_MAX_POINT_OFFSET = 0.18  # box sizes from the object's centre
_MAX_LOG_SCALE = 0.5  # between an object and the anchor, for the object to count as present
_PROMPT_BOX = CentreBox(PATCH_SIZE / 2, PATCH_SIZE / 2, PROMPT_SIZE, PROMPT_SIZE)
_EXPECTED_BOX = CentreBox(PATCH_SIZE / 2, PATCH_SIZE / 2, EXPECTED_SIZE, EXPECTED_SIZE)


class PointSampler(Sampler):
    """Patches centred on a point of an object, at random scales. A label is the object's box."""

    TARGET_SIZE = EXPECTED_SIZE

    def sample_group(self) -> SampleGroup:
        inputs, boxes = zip(*(self._sample_patch() for _ in range(_GROUP_SIZE)), strict=True)
        return pack_group(list(inputs), boxes)

    def _sample_patch(self) -> tuple[bytearray, CentreBox]:
        random = self.random
        size = EXPECTED_SIZE * math.exp(random.uniform(-1, 1) * random.choice((0.6, 0.6, 1.2, 2.2)))
        is_composite = self.use_synthetic_data and random.random() < 0.25
        patch, box = self._render_composite(size) if is_composite else self._render_annotated(size)
        # The object's size in camera pixels: a close view of a small object is blurred.
        source_size = math.exp(random.uniform(2.2, 4.5)) if random.random() < 0.4 else size
        patch = np.asarray(cv2.transform(patch, photometric.sample_colour_transform(random)))
        patch = photometric.degrade_patch(patch, min(max(source_size / size, 0.1), 1), random)
        self.encoder.update_colour_model(patch, _PROMPT_BOX, 1)
        return self.encoder.encode(patch, 1), box

    def _sample_box(self, size: float, aspect_ratio: float) -> CentreBox:
        dx, dy = (self.random.uniform(-_MAX_POINT_OFFSET, _MAX_POINT_OFFSET) for _ in "xy")
        skew = aspect_ratio**0.5 * math.exp(self.random.gauss(0, 0.06))
        return _EXPECTED_BOX._replace(w=size * skew, h=size / skew).perturb(dx, dy)

    def _render_annotated(self, size: float) -> tuple[Image, CentreBox]:
        crop = self.random.choice(self.factory.sample_track().crops)
        transform = compositing.create_rotation(self.random.gauss(0, 0.06))
        transform *= (self.random.choice((-1, 1)), 1)
        width, height = compositing.compute_transformed_size(crop, transform)
        box = self._sample_box(size, width / height)
        return compositing.warp_crop(crop, transform, box), box

    def _render_composite(self, size: float) -> tuple[Image, CentreBox]:
        random, background = self.random, self.factory.sample_background()
        scale = size * math.exp(random.gauss(0, 0.5)) / (background.w * background.h) ** 0.5
        background_box = _EXPECTED_BOX._replace(w=background.w * scale, h=background.h * scale)
        patch = compositing.warp_crop(background, np.eye(2), background_box, cv2.BORDER_REFLECT)
        haze = photometric.sample_haze(background, random)
        images = (self.factory.sample_segmented_object()[0] for _ in range(2))
        target, neighbour = (
            compositing.create_full_crop(np.asarray(cv2.transform(image, haze))) for image in images
        )
        box = self._sample_box(size, target.w / target.h)
        if random.random() < 0.33:
            angle = random.uniform(0, 2 * math.pi)
            neighbour_box = box.perturb(1.2 * math.cos(angle), 1.2 * math.sin(angle))
            compositing.paste_object(patch, neighbour, neighbour_box)
        compositing.paste_object(patch, target, box)
        return patch, box.perturb(0, 0, 0.04, 0.04)


def compute_point_losses(
    network: SiameseNetwork, levels: Tensor, boxes: Tensor
) -> dict[str, Tensor]:
    inputs, boxes = model.dequantise_inputs(levels.flatten(0, 1)), boxes.flatten(0, 1)
    features, embedding = network.extract_features(inputs)
    centres = torch.full_like(boxes[:, :2], PATCH_SIZE / 2)
    templates = [
        network.pool_template(embedding, functional.pad(centres, (0, 2), value=size))
        for size in (PROMPT_SIZE, EXPECTED_SIZE)
    ]
    parts = model.normalise_vectors(torch.cat(templates, 1), 2)
    _, head_input = network.correlate(inputs, features, embedding, parts)
    outputs, centre = network.run_head_at_centre(head_input)
    log_scales = (boxes[:, 2:] / EXPECTED_SIZE).log().mean(1).abs()
    box_weights = (log_scales < 1.4 * _MAX_LOG_SCALE).float()
    box_weights = box_weights / box_weights.sum().clamp(min=1)
    box_loss, iou = compute_box_loss(outputs, centre, EXPECTED_SIZE, boxes, box_weights)
    presence_loss = functional.binary_cross_entropy_with_logits(
        outputs[:, PRESENCE], (log_scales < _MAX_LOG_SCALE).float()
    )
    return {
        "total": box_loss + 2 * presence_loss,
        "presence": presence_loss,
        "iou": (box_weights * iou).sum(),
    }

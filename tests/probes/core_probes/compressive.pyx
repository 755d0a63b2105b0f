"""Exposes the compressive trackers, for comparison of each equation with a NumPy reference.

`core` is a Tracker's compiled object. Boxes and windows are (centre x, centre y, w, h).
"""

import numpy as np

from edgetrack_core.base.geometry cimport CentreBox, Rect
from edgetrack_core.base.memory cimport Memory
from edgetrack_core.base.rng cimport Rng
from edgetrack_core.compressive.compressive_tracker cimport CompressiveTracker
from edgetrack_core.compressive.ct cimport Ct
from edgetrack_core.compressive.integral_histogram cimport BINS
from edgetrack_core.compressive.msct cimport Msct
from edgetrack_core.compressive.naive_bayes cimport Gaussians
from edgetrack_core.compressive.oot cimport Oot
from edgetrack_core.compressive.particle_filter cimport ParticleFilter
from edgetrack_core.compressive.parts_model cimport Part
from edgetrack_core.compressive.plct cimport Plct
from edgetrack_core.compressive.score_map cimport ScoreMap
from edgetrack_core.compressive.update_gate cimport ResponseGate, ScaleGate
from edgetrack_core.compressive.window_sampler cimport LANES, Lattice
from edgetrack_core.imaging.colours cimport COLOUR_BINS

from .imaging cimport copy_array


cdef CentreBox create_box(values):
    return CentreBox(values[0], values[1], values[2], values[3])


cdef object copy_boxes(const CentreBox* boxes, int count):
    return copy_array(boxes, np.float32, (count, 4))


cdef object copy_rects(const Rect* rects, int count):
    return copy_array(rects, np.intc, (count, 4))


cdef Lattice gather_lattice(CompressiveTracker core, windows):
    cdef CentreBox lanes[LANES]
    for lane in range(min(len(windows), LANES)):
        lanes[lane] = create_box(windows[lane])
    return core.windows.gather_windows(lanes, min(len(windows), LANES))


cdef object project_lattice(CompressiveTracker core, Lattice lattice):
    shape = core.projection.feature_count, LANES
    return copy_array(core.projection.project_windows(lattice), np.float32, shape).T


cdef object copy_moments(const Gaussians* distribution, int size):
    return (
        copy_array(distribution.mean, np.float32, (size,)),
        copy_array(distribution.variance, np.float32, (size,))
    )


def get_patch_planes(CompressiveTracker core):
    cdef int size = core.patch.width
    planes = [copy_array(core.patch.luma, np.uint8, (size, size))]
    if core.patch.chroma_u != NULL:
        planes.append(copy_array(core.patch.chroma_u, np.uint8, (size // 2, size // 2)))
        planes.append(copy_array(core.patch.chroma_v, np.uint8, (size // 2, size // 2)))
    return planes


def get_target_boxes(CompressiveTracker core):
    """Returns the box in the patch, and its window."""
    cdef CentreBox both[2]
    both[0], both[1] = core.patch.to_patch(core.box), core.box_to_window(core.box)
    return copy_boxes(both, 2)


def get_matrix(CompressiveTracker core):
    """Returns each row's rectangles and weights."""
    starts = copy_array(core.projection.starts, np.intc, (core.projection.feature_count + 1,))
    rects = copy_rects(core.projection.rects, starts[core.projection.feature_count])
    weights = copy_array(core.projection.weights, np.float32, (len(rects),))
    split_indices = starts[1:core.projection.feature_count]
    return list(zip(np.split(rects, split_indices), np.split(weights, split_indices)))


def compute_features(CompressiveTracker core, windows):
    return project_lattice(core, gather_lattice(core, windows))[:len(windows)]


def compute_row_features(CompressiveTracker core, int left, int top, bint coarse):
    return project_lattice(core, core.windows.get_window_row(left, top, coarse))


def compute_responses(CompressiveTracker core, windows):
    cdef float lanes[LANES]
    core.compute_responses(gather_lattice(core, windows), lanes)
    return copy_array(lanes, np.float32, (LANES,))[:len(windows)]


def get_gaussians(CompressiveTracker core):
    """Returns the means and variances of the target, then of the background."""
    cdef int size = core.classifier.feature_count
    return (
        copy_moments(&core.classifier.positive, size), copy_moments(&core.classifier.negative, size)
    )


def update_classifier(CompressiveTracker core, positives, negatives, float learning_rate):
    core.classifier.add_samples(
        &core.classifier.positive, core.projection.project_windows(gather_lattice(core, positives)),
        len(positives)
    )
    core.classifier.add_samples(
        &core.classifier.negative, core.projection.project_windows(gather_lattice(core, negatives)),
        len(negatives)
    )
    core.classifier.update(learning_rate, NULL)


def sample_negatives(CompressiveTracker core, excluded_window=None):
    cdef CentreBox excluded = core.window_to_box(create_box(excluded_window or (0, 0, 1, 1)))
    core.collect_samples(&excluded, excluded_window is not None)
    result = copy_boxes(core.samples, core.classifier.negative.count)
    core.classifier.update(0, NULL)
    return result


def score_windows(Ct core, window, int rows, bint coarse, float distance_weight):
    """Returns the score map, the first window's corner, and the peak."""
    cdef ScoreMap score_map = core.score_map
    score_map.score_windows(core, create_box(window), LANES, rows, coarse)
    score_map.apply_distance_penalty(create_box(window), distance_weight)
    cdef CentreBox peak = score_map.find_peak()
    return (
        copy_array(score_map.scores, np.float32, (rows, LANES)), (score_map.left, score_map.top),
        (peak.x, peak.y)
    )


def filter_particles(settings, boxes, scores):
    """Returns the weights, the distractors, the estimated box and the resampled boxes."""
    cdef Memory memory = Memory()
    cdef ParticleFilter particles = ParticleFilter(memory, settings)
    cdef Rng rng = Rng(0)
    memory.commit()
    particles.count = min(len(boxes), particles.capacity)
    for i in range(particles.count):
        particles.boxes[i], particles.scores[i] = create_box(boxes[i]), scores[i]
    particles.compute_weights()
    weights = copy_array(particles.weights, np.float32, (particles.count,))
    particles.find_distractors(settings.distractor_share)
    distractors = copy_boxes(particles.distractors, particles.distractor_count)
    cdef CentreBox estimate = particles.estimate_box()
    particles.resample(&rng, particles.capacity)
    resampled = copy_boxes(particles.boxes, particles.capacity)
    return weights, distractors, copy_boxes(&estimate, 1)[0], resampled


def predict_particles(Msct core, float noise):
    core.particles.predict(&core.rng, core.box, noise)
    return copy_boxes(core.particles.boxes, core.particles.count)


def get_velocity(Msct core):
    return core.particles.velocity_x, core.particles.velocity_y


def get_distractors(Plct core):
    return copy_boxes(core.particles.distractors, core.particles.distractor_count)


def run_response_gate(settings, responses):
    cdef ResponseGate response_gate = ResponseGate(settings)
    response_gate.reset()
    return [response_gate.allows_update(response) for response in responses]


def run_scale_gate(settings, ratios):
    cdef ScaleGate scale_gate = ScaleGate(settings)
    scale_gate.reset()
    return [scale_gate.compute_rate_factor(ratio) for ratio in ratios]


def get_colour_model(Plct core):
    """Returns each bin's object count, surround count and probability."""
    return (
        copy_array(core.pixel_likelihood.colours.object_counts, np.uint16, (COLOUR_BINS,)),
        copy_array(core.pixel_likelihood.colours.surround_counts, np.uint16, (COLOUR_BINS,)),
        copy_array(core.pixel_likelihood.probability, np.float32, (COLOUR_BINS,)) + 0.5,
    )


def get_likelihood_map(Plct core):
    """Returns each pixel's colour bin, and its likelihood from 0 to 255."""
    shape = core.pixel_likelihood.colours.height, core.pixel_likelihood.colours.width
    return (
        copy_array(core.pixel_likelihood.colours.bins, np.uint16, shape),
        copy_array(core.pixel_likelihood.colours.likelihood, np.uint8, shape),
    )


def compute_importance(Plct core, box):
    return (
        core.pixel_likelihood.compute_importance(create_box(box)),
        core.pixel_likelihood.compute_contrast(create_box(box))
    )


def get_feature_weights(Plct core):
    return copy_array(
        core.pixel_likelihood.feature_weights, np.float32, (core.classifier.feature_count,)
    )


def get_superpixels(Oot core):
    return copy_rects(core.pool, core.pool_size)


def get_parts(Oot core):
    cdef Part* part
    cdef int i
    result = []
    for i in range(core.parts.count):
        part = core.parts.parts + i
        result.append({
            "quadrant": (part.template.half_width, part.template.half_height),
            "template": copy_array(part.template.counts, np.uint8, (2, 2, BINS)),
            "anchor": (part.anchor.x, part.anchor.y),
            "position": (part.position.x, part.position.y),
            "match": part.match_score,
            "weight": part.weight,
        })
    return result


def match_part(Oot core, int index, int x, int y):
    cdef float match = 0
    core.parts.histograms.add_match_scores(&core.parts.parts[index].template, x, y, 1, 1, 1, &match)
    return match


def fit_parts(Oot core, window):
    return core.parts.fit_parts(create_box(window))

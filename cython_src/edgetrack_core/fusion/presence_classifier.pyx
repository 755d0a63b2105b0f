"""Decides whether an observation is of the target."""

from libc.math cimport logf
from libc.string cimport memcpy

from ..base.geometry cimport clamp

cdef float BASELINE_RATE = 0.1
cdef float REFINER_BASELINE_RATE = 0.2
cdef float PRESENCE_RATE = 0.3
cdef float LOGIT_RATE = 0.2
cdef float DISCONTINUITY_DECAY = 0.97  # for each evaluation
cdef float SUDDEN_CHANGE_FRAMES = 3  # after a longer gap, a change of appearance is expected


cdef inline float scale_logit(float logit) noexcept nogil:
    return clamp(logit, -8, 10) / 4


cdef inline float scale_similarity(float similarity) noexcept nogil:
    return 5 * similarity - 3


cdef inline float scale_fraction(float fraction) noexcept nogil:
    return 4 * fraction - 2


cdef inline float scale_frames(float frames) noexcept nogil:
    return logf(1 + min(frames, <float>150)) / 2


cdef inline float scale_distance(float box_sizes) noexcept nogil:
    return logf(1 + 2 * clamp(box_sizes, 0, 12))


cdef inline float compute_log_change(const Observation* observation) noexcept nogil:
    return logf(<float>1.02 - observation.latest_similarity)


cdef void record_discontinuities(
    CandidateHistory* history, const Observation* observation, const ScoreBaseline* baseline,
    const ContextFeatures* context
) noexcept nogil:
    history.gap = max(DISCONTINUITY_DECAY * history.gap, scale_frames(context.time_since_update))
    history.jump = max(
        DISCONTINUITY_DECAY * history.jump,
        scale_distance(context.distance - context.normalised_speed),
    )
    history.appearance_change = max(
        DISCONTINUITY_DECAY * history.appearance_change,
        (compute_log_change(observation) - baseline.log_change)
        * (context.time_since_update < SUDDEN_CHANGE_FRAMES),
    )


cdef void compute_features(
    float* features, const Observation* observation, const ScoreBaseline* baseline,
    const ContextFeatures* context, const CandidateHistory* history
) noexcept nogil:
    """Each is scaled to about [-2, 2]. Their order is part of the weights format."""
    cdef const Verification* verification = &history.verification
    cdef float is_verified = verification.is_valid
    cdef float is_fresh = verification.is_valid and verification.age == 0
    cdef float values[FEATURE_COUNT]
    values[:] = [
        scale_logit(observation.presence_logit),
        scale_logit(baseline.presence_logit),
        scale_logit(history.mean_presence_logit),
        scale_logit(observation.score),
        scale_logit(observation.score_margin),
        2 * observation.iou_logit - 2,
        scale_fraction(observation.response),
        scale_fraction(baseline.response),
        scale_fraction(baseline.latest_response),
        scale_fraction(observation.colour_contrast),
        scale_fraction(baseline.colour_contrast),
        scale_similarity(observation.initial_similarity),
        scale_similarity(baseline.initial_similarity),
        scale_similarity(observation.dynamic_similarity),
        scale_similarity(baseline.dynamic_similarity),
        scale_similarity(observation.latest_similarity),
        2 * clamp(baseline.log_texture - observation.log_texture, 0, 2),
        context.time_since_update > 0,
        scale_frames(context.time_since_update),
        # The faster the target, the less it means that a candidate is at the predicted position.
        scale_distance(max(context.distance, context.normalised_speed)),
        scale_frames(min(history.evaluation_count, <float>30)),
        2 * context.outside_fraction,
        2 * context.distractor_score_ratio,
        scale_fraction(context.distractor_score_ema),
        abs(context.log_width_ratio + context.log_height_ratio),
        abs(context.log_width_ratio - context.log_height_ratio),
        scale_logit(history.mean_logit),
        history.gap,
        history.jump,
        history.appearance_change,
        5 * (observation.distractor_similarity - observation.dynamic_similarity),
        scale_logit(context.distractor_presence_logit),
        is_verified,
        is_fresh,
        is_verified * scale_logit(verification.presence_logit),
        is_fresh * scale_logit(verification.presence_logit),
        is_verified * scale_logit(verification.mean_presence_logit),
        is_verified * scale_logit(baseline.refiner_presence_logit),
        is_verified * (2 * verification.iou_logit - 2),
        is_verified * scale_similarity(verification.anchor_similarity),
        is_verified * scale_similarity(verification.dynamic_similarity),
        is_fresh * 5 * (verification.dynamic_similarity - baseline.refiner_similarity),
        is_verified * scale_similarity(baseline.refiner_similarity),
        is_fresh * (scale_fraction(verification.agreement) - 1),
    ]
    memcpy(features, values, sizeof(values))


cdef inline float compute_unit(const float* weights, const float* features) noexcept nogil:
    cdef float total = weights[FEATURE_COUNT]
    cdef int i
    for i in range(FEATURE_COUNT):
        total += weights[i] * features[i]
    return total


cdef float compute_logit(const float* weights, const float* features) noexcept nogil:
    cdef float logit = compute_unit(weights, features)
    weights += FEATURE_COUNT + 1
    for _ in range(HIDDEN_COUNT):
        logit += weights[FEATURE_COUNT + 1] * max(compute_unit(weights, features), <float>0)
        weights += FEATURE_COUNT + 2
    return logit


cdef void record_evaluation(
    CandidateHistory* history, const Observation* observation, float logit
) noexcept nogil:
    history.evaluation_count += 1
    history.verification.age += 1
    history.mean_presence_logit += PRESENCE_RATE * (
        observation.presence_logit - history.mean_presence_logit
    )
    history.mean_logit += LOGIT_RATE * (clamp(logit, -6, 8) - history.mean_logit)


cdef inline void update_mean(float* mean, float sample, float rate) noexcept nogil:
    mean[0] += rate * (sample - mean[0])


cdef void update_baseline(
    ScoreBaseline* baseline, const Observation* observation, const Verification* verification,
    float update_weight
) noexcept nogil:
    cdef float rate = BASELINE_RATE * update_weight
    update_mean(&baseline.response, observation.response, rate)
    update_mean(&baseline.presence_logit, observation.presence_logit, rate)
    update_mean(&baseline.initial_similarity, observation.initial_similarity, rate)
    update_mean(&baseline.dynamic_similarity, observation.dynamic_similarity, rate)
    update_mean(&baseline.colour_contrast, observation.colour_contrast, rate)
    update_mean(&baseline.log_texture, observation.log_texture, 2 * rate)
    update_mean(&baseline.log_change, compute_log_change(observation), rate)
    if update_weight:
        baseline.latest_response = observation.response
    if verification != NULL:
        rate = REFINER_BASELINE_RATE * update_weight
        update_mean(&baseline.refiner_presence_logit, verification.presence_logit, rate)
        update_mean(&baseline.refiner_similarity, verification.dynamic_similarity, rate)

# The evidence about a candidate, and the classifier that decides whether it is the target: an MLP
# with one hidden layer and a linear skip, fitted on the tracker's own runs on annotated video.

from ..base.geometry cimport CentreBox

cdef enum:
    FEATURE_COUNT = 44
    HIDDEN_COUNT = 16
    # The skip's weights and bias; then each hidden unit's weights, bias and output weight.
    CLASSIFIER_SIZE = FEATURE_COUNT + 1 + HIDDEN_COUNT * (FEATURE_COUNT + 2)


# One search region's result. The correlation filter sets the first four, and the locator the rest.
cdef struct Observation:
    CentreBox box  # in the frame
    float response
    float second_peak_ratio
    bint is_blank
    CentreBox predicted_box  # the networks' alone
    float presence_logit, iou_logit, score
    float score_margin  # over the best other position, at the last full search
    float initial_similarity, dynamic_similarity, latest_similarity  # to the templates
    float distractor_similarity
    float colour_contrast, log_texture
    float background_ratio  # 1 for a loose box round a small object, whose edges are unmarked


# The refiner's latest result for one candidate.
cdef struct Verification:
    bint is_valid
    float age  # evaluations of the candidate since
    float presence_logit, iou_logit
    float mean_presence_logit  # an EMA over the candidate's verifications
    float anchor_similarity, dynamic_similarity
    float agreement  # the IoU of the refined box with the locator's


# EMAs of the target's own observations.
cdef struct ScoreBaseline:
    float response, presence_logit, initial_similarity, dynamic_similarity
    float colour_contrast, log_texture
    float latest_response
    float log_change  # of its embedding from frame to frame
    float refiner_presence_logit, refiner_similarity


# A smooth track can be on the wrong object, so a candidate's worst discontinuities decay slowly.
cdef struct CandidateHistory:
    float evaluation_count  # since the last model update
    float mean_presence_logit, mean_logit
    float gap, jump, appearance_change  # logarithms of time unseen, of distance, and of change
    Verification verification


cdef struct ContextFeatures:
    float time_since_update  # in units of 1/30 s
    float distance  # from the predicted position, in box sizes
    float normalised_speed  # box sizes a frame
    float log_width_ratio, log_height_ratio  # to the target's reference size
    float outside_fraction  # of the box, beyond the frame
    float distractor_score_ratio  # of a known distractor at this position, or 0
    float distractor_score_ema  # of the most similar distractor
    float distractor_presence_logit  # the highest that the locator gave a distractor


cdef void record_discontinuities(
    CandidateHistory* history, const Observation* observation, const ScoreBaseline* baseline,
    const ContextFeatures* context
) noexcept nogil
cdef void compute_features(
    float* features, const Observation* observation, const ScoreBaseline* baseline,
    const ContextFeatures* context, const CandidateHistory* history
) noexcept nogil
cdef float compute_logit(const float* weights, const float* features) noexcept nogil
cdef void record_evaluation(
    CandidateHistory* history, const Observation* observation, float logit
) noexcept nogil
# `update_weight` is from 0 to 1. `verification` is NULL unless it is of this observation.
cdef void update_baseline(
    ScoreBaseline* baseline, const Observation* observation, const Verification* verification,
    float update_weight
) noexcept nogil

# The scalars that are fitted together with the networks, and stored in their weights file.
# tools/pretraining/tuning.py chooses them. Thresholds are logits of the presence classifier.

cdef struct Hyperparameters:
    # Motion
    float momentum  # the fraction of the velocity that predicts the next position
    float velocity_decay  # its factor for each frame without the target

    # The locator
    float full_search_response_ratio  # a response under this fraction of its baseline triggers one
    # A full search maximises the score, plus the weighted response, less a cost for each box size.
    float response_weight, distance_cost
    # The fractions of the way from the correlation filter's box to the network's that the track
    # moves. The reported box moves `output_gain` of the remainder too.
    float position_gain, size_gain, shape_gain, output_gain

    # Frames that skip the networks
    float keyframe_margin  # over the logit that allows an update, to become the keyframe
    float max_alignment_residual  # as a fraction of the keyframe's variance
    float max_keyframe_age  # frames

    # The refiner
    float refinement_budget  # runs a frame, on average
    float refinement_change  # the accumulated change of appearance that triggers a run
    float verification_threshold  # a logit under this triggers one too
    float refinement_gain  # the fraction of the refiner's offset that is applied to the box
    float refinement_track_gain  # the fraction of that by which the track moves at once
    float refinement_decay  # the offset's factor for each frame
    float refinement_full_size  # pixels; the gain falls to 0 at a quarter of this target size

    # EMA rates, for a frame of full update weight
    float colour_rate, dynamic_template_rate, refiner_template_rate
    float relaxation_rate  # towards the anchors, for each frame without the target

    # The life cycle
    float keep_threshold, reacquire_threshold
    float candidate_threshold  # to evaluate a rejected candidate again
    float jump_penalty  # on `keep_threshold`, after a jump in position
    float absence_penalty  # on `reacquire_threshold`, for each factor of e in the time unseen
    float reacquire_threshold_decay  # for each frame, if the candidate's path is continuous
    float distractor_reject_threshold  # a distractor's score ratio, to reject by position alone
    float update_threshold  # under this, no model is updated
    float discontinuity_update_penalty  # on that, after a gap or a jump

    # The reported confidence: a logistic function of the logit and of the log of the surprisal
    float confidence_logit_weight, confidence_surprisal_weight, confidence_bias

"""The distractor memory, as a mean over many synthetic distractors."""

import itertools

import numpy as np

from core import synthetic_scenes as scenes


def count_tracking_frames(tracker, frame, frame_count):
    return sum(tracker.update(frame).state == "tracking" for _ in range(frame_count))


def compute_false_lock_fraction(suppresses_distractors):
    has_locks = []
    for fraction, seed in itertools.product((0.4, 0.5, 0.6), range(3, 11)):
        distractor = scenes.create_distractor(fraction, seed)
        frame = scenes.paste_image(scenes.render_scene(), distractor, (200, 110))
        tracker = scenes.create_warmed_up_tracker(
            "fusion", frame, look_alikes=suppresses_distractors
        )
        count_tracking_frames(tracker, scenes.BACKGROUND, 40)
        frame = scenes.paste_image(scenes.BACKGROUND, distractor, (270, 190))
        has_locks.append(count_tracking_frames(tracker, frame, 60) > 0)
        assert has_locks[-1] or count_tracking_frames(tracker, scenes.render_scene((60, 60)), 30)
    return np.mean(has_locks)


def test_distractor_seen_beside_target_is_rejected_elsewhere():
    assert compute_false_lock_fraction(True) < 0.6 * compute_false_lock_fraction(False)

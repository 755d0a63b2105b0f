"""Fits the presence classifier, and chooses the hyperparameters on validation video."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np

from edgetrack.evaluation.sot_metrics import Floats
from edgetrack.evaluation.standard_errors import estimate_mean
from edgetrack.tracking.weights import Weights
from edgetrack.training.sample_sources import SKY_LABEL
from edgetrack_core.fusion.workspace import Workspace
from tools.pretraining.classifier import Table, create_table, fit_classifier, fit_confidence
from tools.pretraining.clips import CachedClip
from tools.pretraining.hyperparameters import STEP_FACTORS
from tools.pretraining.parallel import map_indices
from tools.pretraining.rollouts import run_rollout
from tools.pretraining.scenarios import create_real_scenarios, create_scenarios, prepend_warm_up

_SCENARIO_WEIGHTS = {
    "real": 1,
    "inpainted": 0.35,
    "scene change": 0.7,
    "occluder": 0.6,
    "replacement": 2.5,
    "overlay": 0.3,
    "rigid": 0.6,
    "change": 0.5,
}
_VALIDATION_WEIGHT = 2  # of a clip that the networks were not trained on
_SKIPPED_FRACTIONS = {SKY_LABEL: 0.7, "mot": 0.4}  # of the clips, in each iteration
_WARM_UP_PROBABILITY = 0.35
_TUNING_PAIRS_PER_CLIP = 48
_CALIBRATION_RUNS_PER_CLIP, _CALIBRATION_LENGTH = 8, 500


@dataclass
class Tuner:
    weights: Weights
    training_clips: Sequence[CachedClip]
    validation_clips: Sequence[CachedClip]
    pseudo_labelled_clips: Sequence[CachedClip]  # held out of the networks' training too
    tables: list[Table] = field(default_factory=list)

    def refit_classifier(self, seed: int) -> None:
        """On all rollouts so far, since each classifier leads the tracker into its own errors."""
        workspace = Workspace(*self.weights)
        others = [*self.training_clips, *self.validation_clips, *self.pseudo_labelled_clips]
        jobs = [(clip, 1, 1) for clip in (*self.training_clips, *self.pseudo_labelled_clips)]
        jobs += [(clip, 2, _VALIDATION_WEIGHT) for clip in self.validation_clips]

        def run_scenarios(index: int) -> list[tuple[str, Table, tuple[float, float]]]:
            (clip, count, weight), random, rows = jobs[index], Random(f"{seed} {index}"), []
            if random.random() >= _SKIPPED_FRACTIONS.get(clip.group, 0):
                for scenario in create_scenarios(clip, others, random, count):
                    if random.random() < _WARM_UP_PROBABILITY:
                        scenario = prepend_warm_up(scenario, random)
                    rollout, name = run_rollout(scenario, workspace), scenario.scenario_type
                    table = create_table(rollout, weight * _SCENARIO_WEIGHTS[name])
                    rows.append(
                        (name, table, (rollout.metrics["f"], rollout.metrics["false_lock"]))
                    )
            return rows

        metrics: dict[str, list[tuple[float, ...]]] = {name: [] for name in _SCENARIO_WEIGHTS}
        for name, table, scores in itertools.chain(*map_indices(run_scenarios, len(jobs))):
            self.tables.append(table)
            metrics[name].append(scores)
        means = ((name, np.mean(rows, 0)) for name, rows in metrics.items() if rows)
        print("classifier: f/false_lock", *(f"{name} {m[0]:.3f}/{m[1]:.3f};" for name, m in means))
        self.weights = self.weights._replace(classifier_weights=fit_classifier(self.tables))

    def calibrate_confidence(self, crowd_clips: Sequence[CachedClip]) -> None:
        """On long runs through real clips that the networks were not trained on."""
        workspace, random = Workspace(*self.weights), Random(0)
        rollouts = [
            run_rollout(scenario, workspace)
            for clip in (*self.validation_clips, *crowd_clips)
            for scenario in create_real_scenarios(
                clip, random, _CALIBRATION_RUNS_PER_CLIP, _CALIBRATION_LENGTH
            )
        ]
        fitted = fit_confidence(rollouts)
        print("calibration:", fitted)
        hyperparameters = {**self.weights.hyperparameters, **fitted}
        self.weights = self.weights._replace(hyperparameters=hyperparameters)

    def tune_hyperparameters(self, seed: int) -> None:
        """Moves a hyperparameter one step if that gains more than twice its standard error.

        Each pair of runs steps all of them at once, in random and then in the opposite directions,
        so every pair measures every slope (Spall's simultaneous perturbation).
        """
        values, clips = self.weights.hyperparameters, self.validation_clips

        def apply_steps(signs: Iterable[float]) -> Weights:
            steps = zip(STEP_FACTORS.items(), signs, strict=True)
            changes = {
                name: round(values[name] * factor**sign, 4) for (name, factor), sign in steps
            }
            return self.weights._replace(hyperparameters={**values, **changes})

        def estimate_slopes(index: int) -> Floats:
            random, slopes = Random(f"{seed} {index}"), []
            for scenario in create_real_scenarios(clips[index], random, _TUNING_PAIRS_PER_CLIP):
                signs = np.array(random.choices((-1.0, 1.0), k=len(STEP_FACTORS)))
                up, down = (
                    run_rollout(scenario, Workspace(*apply_steps(direction.tolist()))).metrics
                    for direction in (signs, -signs)
                )
                slopes.append(signs * (up["auc"] + up["f"] - down["auc"] - down["f"]) / 4)
            return np.asarray(np.mean(slopes, 0))

        chosen_signs = []
        columns = np.transpose(map_indices(estimate_slopes, len(clips)))
        for (name, factor), slopes in zip(STEP_FACTORS.items(), columns, strict=True):
            gain, error = estimate_mean(slopes)
            print(f"tuning: {name} {values[name]} * {factor}: {gain:+.4f} ± {error or 0:.4f}")
            chosen_signs.append(math.copysign(1, gain) if error and abs(gain) > 2 * error else 0)
        self.weights = apply_steps(chosen_signs)

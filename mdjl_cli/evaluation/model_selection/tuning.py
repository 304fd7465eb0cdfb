"""Hyperparameter selection by cross-validation within a split's training patients."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.model_selection.search import Search
from mdjl_cli.models.ensemble.leakage import PriorLeakageError
from mdjl_cli.models.training_set import assign_inner_folds
from mdjl_cli.patients import Outcomes, Patients
from mdjl_cli.pipeline.fitting import fit_pipelines, preprocess_training_set
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.settings.tuning import Candidate
from mdjl_cli.stats.ranking import compute_jackknife_concordance

TUNING_FOLDS = 3


class TuningResult(NamedTuple):
    """The result of tuning.

    Attributes:
        chosen: the index of the best candidate; the first in a tie.
        scores: each candidate's mean C-index over the inner folds; NaN for a dropped candidate.
        notes: the reason for each dropped candidate.
        method: the unfitted pipeline of the best candidate.
        trials: the candidates that a search sampled; empty for a grid.
    """

    chosen: int
    scores: np.ndarray
    notes: list[str]
    method: PipelineSpec
    trials: list[Candidate]

    def serialize_trials(self) -> np.ndarray | None:
        """Return each trial's swept values as a JSON string; None for a grid."""
        return np.array([json.dumps(trial.swept) for trial in self.trials]) if self.trials else None


def select_candidate(
    candidates: Sequence[PipelineSpec],
    patients: Patients,
    outcomes: Outcomes,
    groups: np.ndarray | None,
    seed: int,
    search: Search | None = None,
) -> TuningResult:
    """Cross-validate the whole pipeline of every candidate on the same inner folds, and select the best.

    With a `search`, its samples replace `candidates`.
    """
    fold = assign_inner_folds(outcomes.event, groups, TUNING_FOLDS, np.random.default_rng([seed, 2]))
    held_out = [fold == fold_index for fold_index in np.unique(fold)]
    scores: list[float] = []
    notes: list[str] = []
    sampled_scores: dict[str, float] = {}

    def score_method(method: PipelineSpec) -> float:
        try:
            scores.append(_cross_validate(method, patients, outcomes, groups, held_out, seed))
        except PriorLeakageError:
            raise
        except MdjlError as error:
            scores.append(np.nan)
            notes.append(f"Candidate {len(scores)} was dropped from tuning. {error}")
        return scores[-1]

    def score_sample(candidate: Candidate) -> float:
        assert search is not None
        if (key := repr(candidate.swept)) in sampled_scores:
            scores.append(sampled_scores[key])
        else:
            sampled_scores[key] = score_method(search.build_spec(candidate))
        return scores[-1]

    trials = search.run_trials(score_sample, seed) if search else []
    for method in () if search else candidates:
        score_method(method)
    if np.isnan(scores).all():
        raise MdjlError(f"No candidate could be scored within the training patients. {notes[0]}")
    chosen = int(np.nanargmax(scores))
    method = search.build_spec(trials[chosen]) if search else candidates[chosen]
    return TuningResult(chosen, np.array(scores), notes, method, trials)


def _cross_validate(
    method: PipelineSpec,
    patients: Patients,
    outcomes: Outcomes,
    groups: np.ndarray | None,
    held_out: list[np.ndarray],
    seed: int,
) -> float:
    prepared = []
    for mask in held_out:
        training_groups = None if groups is None else groups[~mask]
        prepared.append(
            preprocess_training_set(
                method, patients.take(~mask), outcomes.take(~mask), seed, groups=training_groups
            )
        )
    fold_scores = []
    for mask, fit in zip(held_out, fit_pipelines(method, prepared, calibrate=False), strict=True):
        risk = fit.pipeline.predict_risk(patients.take(mask))
        fold_scores.append(compute_jackknife_concordance(outcomes.take(mask), risk).value)
    if np.isnan(fold_scores).all():
        raise MdjlError("No inner fold has a comparable pair of patients. Use a larger cohort.")
    return float(np.nanmean(fold_scores))

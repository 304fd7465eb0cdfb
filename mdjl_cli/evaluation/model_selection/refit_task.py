"""The worker task of `permutations=` and `learning_curve=true`: repeat each split's whole fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.model_selection.split_task import SplitTask
from mdjl_cli.evaluation.model_selection.splits import MIN_TRAINING_EVENTS, MIN_TRAINING_PATIENTS, Split
from mdjl_cli.evaluation.permutations import compute_split_groups, draw_permutation
from mdjl_cli.evaluation.records import SplitResult
from mdjl_cli.evaluation.scoring import Predictions
from mdjl_cli.models.ensemble.leakage import PriorLeakageError
from mdjl_cli.patients import Outcomes

SUBSET_FRACTIONS = (0.25, 0.5, 0.75)
SUBSET_STREAM = 4  # separates the subsets from the other random streams of the run's seed


@dataclass(frozen=True)
class RefitTask:
    """A task that returns the results of `task`, with the predictions of its refits added.

    A refit repeats tuning and model fitting. It omits calibration and the covariate-only model, which
    change no risk.

    Attributes:
        n_permutations: the number of refits to permuted outcomes.
        blocks: (patients,) the blocks within which outcomes are permuted.
        learning_curve: also refit to nested subsets of each split's training patients.
    """

    task: SplitTask
    n_permutations: int
    blocks: np.ndarray
    learning_curve: bool

    def __call__(self) -> list[SplitResult]:
        task = replace(self.task, preprocessed={}) if self.n_permutations else self.task
        results = task()
        refit = replace(
            task, calibrate=False, audit=False, fits_baseline=False, shared_key=None, risk_groups=2
        )
        if self.n_permutations:
            results = self._add_permutations(refit, results)
        if self.learning_curve:
            results = _add_subsets(replace(refit, preprocessed=None), results)
        return results

    def _add_permutations(self, task: SplitTask, results: list[SplitResult]) -> list[SplitResult]:
        rows = [np.zeros((self.n_permutations, len(result.test)), np.int32) for result in results]
        high = [np.zeros(split_rows.shape, bool) for split_rows in rows]
        notes = [list(result.notes) for result in results]
        for index in range(self.n_permutations):
            permutation = draw_permutation(self.blocks, task.seed, index)
            outcomes = task.outcomes.take(permutation)
            for position, refit in enumerate(_fit_capturing_errors(replace(task, outcomes=outcomes))):
                rows[position][index] = permutation[results[position].test]
                if isinstance(refit, MdjlError):
                    notes[position].append("A fit to permuted outcomes failed, and counts as a constant risk")
                else:
                    high[position][index] = compute_split_groups(refit, outcomes, task.pooled)
        return [
            replace(result, permuted_rows=rows[i], permuted_high=high[i], notes=list(dict.fromkeys(notes[i])))
            for i, result in enumerate(results)
        ]


def _add_subsets(task: SplitTask, results: list[SplitResult]) -> list[SplitResult]:
    sizes = np.zeros((len(results), len(SUBSET_FRACTIONS)), int)
    risks = [np.full((len(SUBSET_FRACTIONS), len(result.test)), np.nan) for result in results]
    notes = [list(result.notes) for result in results]
    for index, fraction in enumerate(SUBSET_FRACTIONS):
        subsets = [draw_training_subset(split, task.outcomes, fraction, task.seed) for split in task.splits]
        sizes[:, index] = [len(subset.train) for subset in subsets]
        for position, refit in enumerate(_fit_capturing_errors(replace(task, splits=subsets))):
            if isinstance(refit, PriorLeakageError):
                raise refit
            if isinstance(refit, MdjlError):
                notes[position].append(f"The fit to {fraction:.0%} of the training patients failed. {refit}")
            else:
                risks[position][index] = Predictions([refit], task.outcomes, task.pooled).risk
    return [
        replace(result, subset_sizes=sizes[i], subset_risks=risks[i], notes=notes[i])
        for i, result in enumerate(results)
    ]


def draw_training_subset(split: Split, outcomes: Outcomes, fraction: float, seed: int) -> Split:
    """Keep `fraction` of the training patients of `split`. A smaller `fraction` gives a subset of a larger.

    The proportions of events, strata, groups and validation patients are preserved.
    """
    training = outcomes.take(split.train)
    columns = [training.event, split.validation, training.stratum, split.groups]
    codes = [np.unique(column, return_inverse=True)[1] for column in columns if column is not None]
    cells = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    rng = np.random.default_rng([seed, split.index, SUBSET_STREAM])
    quantile = np.empty(len(cells))
    for cell in np.unique(cells):
        members = np.flatnonzero(cells == cell)
        quantile[members] = (rng.permutation(len(members)) + rng.random()) / len(members)
    kept = np.sort(np.argsort(quantile)[: round(fraction * len(cells))])
    groups = None if split.groups is None else split.groups[kept]
    return replace(split, train=split.train[kept], validation=split.validation[kept], groups=groups)


def _fit_capturing_errors(task: SplitTask) -> Sequence[SplitResult | MdjlError]:
    """Run `task`, and return the error in place of the result of each split that cannot be fitted."""
    try:
        for split in task.splits:
            n_events = task.outcomes.event[split.train].sum()
            if n_events < MIN_TRAINING_EVENTS or len(split.train) < MIN_TRAINING_PATIENTS:
                raise MdjlError(
                    f"Training needs {MIN_TRAINING_PATIENTS} patients and {MIN_TRAINING_EVENTS} events."
                )
        return task()
    except MdjlError as error:
        if len(task.splits) == 1:
            return [error]
        return [_fit_capturing_errors(replace(task, splits=[split]))[0] for split in task.splits]

"""The preprocessed training data of one fit."""

from dataclasses import dataclass

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.stats.folds import assign_stratified_folds

N_REFITS = 5


@dataclass(frozen=True)
class TrainingSet:
    """The preprocessed inputs and the outcomes of n training patients.

    Attributes:
        seed: the seed of this training set's random stream.
        validation: (n,) mask of the patients that the protocol holds out for hyperparameter tuning. Models
            that tune by cross-validation train on them.
        groups: (n,) group labels, such as sites, if the protocol splits by group.
    """

    inputs: Inputs
    outcomes: Outcomes
    seed: int
    validation: np.ndarray | None = None
    groups: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> TrainingSet:
        """Return the subset at `rows`, without a validation mask."""
        groups = None if self.groups is None else self.groups[rows]
        return TrainingSet(self.inputs.take(rows), self.outcomes.take(rows), self.seed, groups=groups)

    def assign_folds(self, n_folds: int, rng: np.random.Generator) -> np.ndarray:
        """Return each patient's zero-based inner fold index.

        Groups are not split, so there may be fewer than `n_folds` folds.
        """
        return assign_inner_folds(self.outcomes.event, self.groups, n_folds, rng)

    def create_refit_masks(self) -> list[np.ndarray]:
        """Return the mask of held-out patients for each of the refits that calibration uses."""
        fold = self.assign_folds(N_REFITS, np.random.default_rng([self.seed, 1]))
        return [fold == fold_index for fold_index in np.unique(fold)]


def assign_inner_folds(
    event: np.ndarray, groups: np.ndarray | None, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each patient's fold index for inner cross-validation.

    Folds consist of entire `groups` if at least two groups have events, and are otherwise stratified by
    `event`.
    """
    if groups is None or len(np.unique(groups[event])) < 2:
        return assign_stratified_folds(event, n_folds, rng)
    group_index = np.unique(groups, return_inverse=True)[1]
    group_event_counts = np.bincount(group_index, weights=event)
    fold_event_counts = np.zeros(min(n_folds, int(np.count_nonzero(group_event_counts))))
    fold_of_group = np.empty(len(group_event_counts), dtype=int)
    # Greedy balancing: in descending event count, each group joins the fold with the fewest events.
    for group in np.argsort(-group_event_counts, kind="stable"):
        fold_of_group[group] = fold_event_counts.argmin()
        fold_event_counts[fold_event_counts.argmin()] += group_event_counts[group]
    return fold_of_group[group_index]

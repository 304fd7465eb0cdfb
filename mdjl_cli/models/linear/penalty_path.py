"""Select a penalty by inner cross-validation on the training patients."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.stats.cox import CLINICAL_PENALTY, fit_cox
from mdjl_cli.stats.risk_sets import RiskSets

EARLY_STOP_LOSS_MARGIN = 5.0  # in log-likelihood units above the minimum

# (features, risk sets, penalty, starting point) -> coefficients
Solver = Callable[[np.ndarray, RiskSets, float, np.ndarray | None], np.ndarray]


class Fold(NamedTuple):
    """The training mask of one cross-validation fold, and the risk sets of those patients."""

    train: np.ndarray
    risk_sets: RiskSets


class InnerFolds:
    """The inner cross-validation folds of a training set."""

    def __init__(self, training: TrainingSet, n_folds: int) -> None:
        outcomes = training.outcomes
        self.full_risk_sets = RiskSets(outcomes)
        fold_index = training.assign_folds(max(n_folds, 2), np.random.default_rng(training.seed))
        train_masks = [fold_index != index for index in np.unique(fold_index)]
        self.folds = [Fold(mask, RiskSets(outcomes.take(mask))) for mask in train_masks]

    def compute_loss(self, risks: Sequence[np.ndarray]) -> float:
        """Return the cross-validated partial likelihood loss (Verweij and van Houwelingen).

        `risks` has, per fold, the risks of all patients from the fit without that fold. Unlike the loss
        within a held-out fold, this estimate is stable with few events.
        """
        pairs = zip(self.folds, risks, strict=True)
        return sum(
            self.full_risk_sets.loss(risk) - fold.risk_sets.loss(risk[fold.train]) for fold, risk in pairs
        )


def evaluate_penalty_path(
    x: np.ndarray, inner_folds: InnerFolds, penalties: Sequence[float], solve: Solver, notes: list[str]
) -> dict[float, float]:
    """Return the cross-validated loss of each of the descending `penalties`.

    Stops once the loss exceeds its minimum by `EARLY_STOP_LOSS_MARGIN`. A penalty whose fit overflows is
    skipped and reported in `notes`.
    """
    losses: dict[float, float] = {}
    warm_starts: Sequence[np.ndarray | None] = [None] * len(inner_folds.folds)
    for penalty in penalties:
        try:
            pairs = zip(inner_folds.folds, warm_starts, strict=True)
            coefficients = [solve(x[fold.train], fold.risk_sets, penalty, start) for fold, start in pairs]
        except FloatingPointError:
            notes.append(f"Penalty {penalty:.3g} was dropped from tuning: its fit overflowed.")
            continue
        warm_starts = coefficients
        losses[penalty] = inner_folds.compute_loss([x @ beta for beta in coefficients])
        if losses[penalty] > min(losses.values()) + EARLY_STOP_LOSS_MARGIN:
            break
    if not losses:
        raise MdjlError("No penalty gave a finite Cox fit. Check the covariates for extreme values.")
    return losses


def create_ridge_solver(n_covariates: int) -> Solver:
    """Return a ridge solver that applies `CLINICAL_PENALTY` to the first `n_covariates` columns."""

    def solve(x: np.ndarray, risk_sets: RiskSets, penalty: float, start: np.ndarray | None) -> np.ndarray:
        is_covariate = np.arange(x.shape[1]) < n_covariates
        return fit_cox(x, risk_sets, np.where(is_covariate, CLINICAL_PENALTY, penalty), start)

    return solve

"""Predicted survival curves, the time grid on which they are evaluated, and their Brier score."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.censoring import ObservationWeights
from mdjl_cli.stats.competing_risks import estimate_curve
from mdjl_cli.stats.kaplan_meier import KaplanMeier, evaluate_step_function

N_TIMES = 25
PATIENTS_PER_BLOCK = 256
FOLLOW_UP_RANGE = (0.1, 0.9)


class Horizons(NamedTuple):
    """The evaluation times; `is_truncated` if the training follow-up ends before the last of the grid."""

    times: np.ndarray
    is_truncated: bool


def select_evaluation_times(time: np.ndarray, max_training_time: float) -> Horizons:
    """Select the evaluation times of every time-dependent metric, in every command.

    They are evenly spaced over the middle 80% of the evaluated patients' follow-up `time`, without those at
    or after `max_training_time`, where the model has no curve.
    """
    first, last = np.quantile(time, FOLLOW_UP_RANGE)
    grid = np.unique(np.linspace(first, last, N_TIMES))
    grid = grid[grid < time.max()]
    supported = grid[grid < max_training_time]
    return Horizons(supported, len(supported) < len(grid))


def compute_brier_losses(
    reference: KaplanMeier, outcomes: Outcomes, survival: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Compute each patient's censoring-weighted squared error, averaged over the span of sorted `times`.

    Their mean is the integrated Brier score (Graf et al. 1999); lower is better. `survival` is
    1 minus the predicted cumulative incidence: (patients, times), or (times,) for all patients.
    See `ObservationWeights` for `reference`.
    """
    cases, controls = ObservationWeights(outcomes, reference).compute_status_weights(times)
    errors = cases * survival**2 + controls * (1 - survival) ** 2
    return np.trapezoid(errors, times) / np.ptp(times) if len(times) > 1 else errors[:, 0]


def predict_null_survival(training: Outcomes, outcomes: Outcomes, times: np.ndarray) -> np.ndarray:
    """Predict 1 minus the cumulative incidence for `outcomes` from the observed curve of `training` alone.

    With strata it is (patients, times), from the patient's stratum unless that is new; else (times,).
    """
    pooled = estimate_curve(training).get_survival(times)
    if training.stratum is None or outcomes.stratum is None:
        return pooled
    survival = np.tile(pooled, (len(outcomes), 1))
    for stratum in np.intersect1d(training.stratum, outcomes.stratum):
        curve = estimate_curve(training.take(training.stratum == stratum))
        survival[outcomes.stratum == stratum] = curve.get_survival(times)
    return survival


class Hazards(NamedTuple):
    """The proportional hazards of one cause, for n patients.

    Attributes:
        log_hazard: (n,) the log hazard ratio against the patient's baseline.
        time: (T,) the ascending times at which the baselines step.
        baseline: the cumulative baseline hazard at `time`: (T,), or (baselines, T) with strata.
        baseline_index: (n,) each patient's row of `baseline`; None without strata.
    """

    log_hazard: np.ndarray
    time: np.ndarray
    baseline: np.ndarray
    baseline_index: np.ndarray | None = None

    def compute_cumulative(self, times: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Compute the (`rows`, `times`) cumulative hazards."""
        baselines = np.array(
            [evaluate_step_function(self.time, row, times, 0.0) for row in np.atleast_2d(self.baseline)]
        )
        if self.baseline_index is not None:
            baselines = baselines[self.baseline_index[rows]]
        return baselines * np.exp(self.log_hazard[rows])[:, None]


@dataclass(frozen=True)
class PredictedCurves:
    """The curves of n patients, from the cause-specific hazards of the event and of any competing event."""

    event: Hazards
    competing: Hazards | None = None

    def compute_survival(self, times: np.ndarray) -> np.ndarray:
        """Compute the (n, `times`) probabilities of being free of the event and of any competing event."""
        hazard = self.event.compute_cumulative(times)
        return np.exp(
            -hazard if self.competing is None else -hazard - self.competing.compute_cumulative(times)
        )

    def compute_incidence(self, times: np.ndarray) -> np.ndarray:
        """Compute the (n, `times`) probabilities of the event: its cumulative incidence."""
        if self.competing is None:
            return 1 - self.compute_survival(times)
        grid = np.concatenate([[-np.inf], np.union1d(self.event.time, self.competing.time)])
        columns = np.searchsorted(grid, times, side="right") - 1
        incidence = np.empty((len(self.event.log_hazard), len(times)))
        for start in range(0, len(incidence), PATIENTS_PER_BLOCK):
            rows = slice(start, start + PATIENTS_PER_BLOCK)
            event_hazard = self.event.compute_cumulative(grid, rows)
            total_hazard = event_hazard + self.competing.compute_cumulative(grid, rows)
            # Each step's fall in survival is divided between the causes in proportion to their hazards.
            shares = np.diff(event_hazard, prepend=0) / np.diff(total_hazard, prepend=0).clip(min=1e-300)
            increments = -np.diff(np.exp(-total_hazard), prepend=1) * shares.clip(0, 1)
            incidence[rows] = np.cumsum(increments, axis=1)[:, columns]
        return incidence

    def compute_incidence_complement(self, times: np.ndarray) -> np.ndarray:
        """Compute 1 minus the cumulative incidence, which the metrics take as `survival`."""
        return self.compute_survival(times) if self.competing is None else 1 - self.compute_incidence(times)

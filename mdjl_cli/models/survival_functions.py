"""Survival functions of a directly fitted estimator, in the form that scikit-survival's scorers call."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.stats.kaplan_meier import evaluate_step_function
from mdjl_cli.stats.risk_calibration import Calibration, combine_out_of_fold_risks

if TYPE_CHECKING:
    from mdjl_cli.models.base import Model


@dataclass(frozen=True)
class SurvivalFunction:
    """One patient's survival probability, a step function of time. Call it with one or more times.

    Attributes:
        x: the ascending times of the steps.
        y: the survival probability from each of those times.
    """

    x: np.ndarray
    y: np.ndarray

    def __call__(self, times: ArrayLike) -> np.ndarray:
        """Return the survival probability at `times`, in their shape."""
        values = evaluate_step_function(self.x, self.y, np.atleast_1d(np.asarray(times, float)), 1.0)
        return values if np.ndim(times) else values[0]


def fit_calibration(model: Model, training: TrainingSet) -> Calibration:
    """Calibrate the `model` that was fitted on `training`, by the same refits as a pipeline."""
    held_out = training.create_refit_masks()
    risks = [outputs.risk for outputs in model.compute_refit_outputs(training, held_out)]
    out_of_fold = combine_out_of_fold_risks(held_out, risks)
    inputs = training.inputs
    return Calibration.fit(model.predict(inputs), out_of_fold, training.outcomes, inputs.covariates)

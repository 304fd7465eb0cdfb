"""Multiple kernel learning with the Cox loss."""

from dataclasses import dataclass, field

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import Effects, Model
from mdjl_cli.models.kernel.kernels import (
    compute_eigenfeatures,
    compute_gaussian_gradient,
    compute_gaussian_kernel,
    compute_median_distance,
    compute_squared_distances,
)
from mdjl_cli.models.linear.penalty_path import create_ridge_solver
from mdjl_cli.models.mrmr import select_features
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.settings.schema import Count, Positive
from mdjl_cli.stats.risk_sets import RiskSets

RELATIVE_BANDWIDTHS = (0.5, 1.0, 2.0)  # as multiples of the median training distance
TOLERANCE = 1e-3


@dataclass(kw_only=True, eq=False)
class MklCox(Model):
    """Multiple kernel Cox regression: alternate a kernel ridge fit with an update of the kernel weights.

    Each view contributes three Gaussian kernels and a linear kernel on its mRMR features. Each kernel is
    reweighted by the norm of its component of the fitted function.

    Args:
        features: the number of features that mRMR selects per view.
        penalty: the ridge penalty per training event.
        rounds: the maximum number of iterations.

    Attributes:
        selected_: per view, the column indices that mRMR selected.
        patients_: per view, the values of the n training patients in those columns.
        kernel_weights_: per view, the (4,) kernel weights. They sum to 1 over all views.
        dual_coef_: the (n,) dual coefficient of each training patient.
        covariate_coef_: the (c,) coefficient of each covariate.
    """

    features: Count = 50
    penalty: Positive = 0.1
    rounds: Count = 50

    selected_: dict[str, np.ndarray] = field(init=False, repr=False)
    patients_: dict[str, np.ndarray] = field(init=False, repr=False)
    kernel_weights_: dict[str, np.ndarray] = field(init=False, repr=False)
    dual_coef_: np.ndarray = field(init=False, repr=False)
    covariate_coef_: np.ndarray = field(init=False, repr=False)

    def patient_values(self) -> list[str]:
        """Report that the kernel centres are training patients."""
        return ["a row of values per training patient (the model compares new patients with them)"]

    def _fit(self, training: TrainingSet) -> None:
        self.selected_ = select_features(training, dict.fromkeys(training.inputs.views, self.features))
        self.patients_ = self._get_selected_values(training.inputs)
        kernels = np.concatenate([_compute_kernels(centres, centres) for centres in self.patients_.values()])
        try:
            weights = self._fit_alternating(kernels, training)
        except FloatingPointError:
            raise MdjlError(f"model.penalty={self.penalty:g} gives no finite Cox fit. Increase it.") from None
        self.kernel_weights_ = dict(zip(self.patients_, np.split(weights, len(self.patients_)), strict=True))

    def _fit_alternating(self, kernels: np.ndarray, training: TrainingSet) -> np.ndarray:
        """Set the coefficients, and return the kernel weights with which they were fitted."""
        covariates = training.inputs.covariates
        n_patients, n_covariates = covariates.shape
        risk_sets = RiskSets(training.outcomes)
        solve = create_ridge_solver(n_covariates)
        self.dual_coef_, self.covariate_coef_ = np.zeros(n_patients), np.zeros(n_covariates)
        updated_weights = np.full(len(kernels), 1 / len(kernels))
        for _ in range(self.rounds):
            weights = updated_weights
            eigenfeatures, dual = compute_eigenfeatures(np.tensordot(weights, kernels, 1))
            start = np.concatenate([self.covariate_coef_, self.dual_coef_ @ eigenfeatures])
            beta = solve(
                np.hstack([covariates, eigenfeatures]),
                risk_sets,
                self.penalty * training.outcomes.event.sum(),
                start,
            )
            self.covariate_coef_ = beta[:n_covariates]
            self.dual_coef_ = dual @ beta[n_covariates:]
            squared_norms = kernels @ self.dual_coef_ @ self.dual_coef_
            updated_weights = weights * np.sqrt(squared_norms.clip(1e-30))
            updated_weights /= updated_weights.sum()
            if np.abs(updated_weights - weights).max() < TOLERANCE:
                break
        return weights

    def _predict(self, inputs: Inputs) -> np.ndarray:
        risk = inputs.covariates @ self.covariate_coef_
        for view, x in self._get_selected_values(inputs).items():
            risk += self.kernel_weights_[view] @ (_compute_kernels(x, self.patients_[view]) @ self.dual_coef_)
        return risk

    def _effects(self, inputs: Inputs) -> Effects:
        gradients = {view: np.zeros(values.shape[1]) for view, values in inputs.views.items()}
        for view, x in self._get_selected_values(inputs).items():
            kernel_gradients = _compute_kernel_gradients(x, self.patients_[view], self.dual_coef_)
            gradients[view][self.selected_[view]] = self.kernel_weights_[view] @ kernel_gradients
        return Effects(gradients, self.covariate_coef_)

    def _get_selected_values(self, inputs: Inputs) -> dict[str, np.ndarray]:
        return {
            view: np.ascontiguousarray(values[:, self.selected_[view]], dtype=float)
            for view, values in inputs.views.items()
        }


def _compute_kernels(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the (4, n, m) kernels between `x` and `centres`, with a mean diagonal of 1 on `centres`."""
    distances_squared = compute_squared_distances(x, centres)
    gaussians = [compute_gaussian_kernel(distances_squared, sigma) for sigma in _compute_bandwidths(centres)]
    return np.stack([*gaussians, x @ centres.T / _compute_mean_squared_norm(centres)])


def _compute_kernel_gradients(x: np.ndarray, centres: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Return the (4, p) mean gradient over `x` of each of `_compute_kernels(x, centres) @ coef`."""
    distances_squared = compute_squared_distances(x, centres)
    gaussians = [
        compute_gaussian_gradient(compute_gaussian_kernel(distances_squared, sigma) * coef, x, centres, sigma)
        for sigma in _compute_bandwidths(centres)
    ]
    return np.stack([*gaussians, coef @ centres / _compute_mean_squared_norm(centres)])


def _compute_bandwidths(centres: np.ndarray) -> list[float]:
    median = compute_median_distance(compute_squared_distances(centres, centres))
    return [bandwidth * median for bandwidth in RELATIVE_BANDWIDTHS]


def _compute_mean_squared_norm(centres: np.ndarray) -> float:
    return max(float(np.square(centres).sum(1).mean()), 1e-30)

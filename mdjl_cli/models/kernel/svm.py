"""The linear and Laplacian support vector machines that the DBN paper uses as baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import Effects
from mdjl_cli.models.classifier import Classifier, Labels
from mdjl_cli.models.kernel.hinge import compute_laplacian, fit_grid
from mdjl_cli.models.kernel.kernels import (
    compute_eigenfeatures,
    compute_gaussian_gradient,
    compute_gaussian_kernel,
    compute_squared_distances,
)
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.settings.schema import Counts, NonNegative, Numbers

FEATURE_STEP = 5


class Candidate(NamedTuple):
    """One fit of the hyperparameter grid, ranked by validation error and then validation loss."""

    error: float
    loss: float
    n_used: int
    patients: np.ndarray
    dual_coef: np.ndarray
    intercept: float


@dataclass(kw_only=True, eq=False)
class Svm(Classifier):
    """A support vector machine whose feature count and penalties are tuned by validation accuracy.

    Ties are broken by the validation loss.

    Args:
        sigma: the bandwidth of the Gaussian kernel. None selects the linear kernel.
        ambient: candidate penalties on the norm of the decision function.
        intrinsic: candidate penalties on its roughness over the patient graph.
        neighbours: candidate neighbour counts of that graph. None disables the graph.

    Attributes:
        n_used_: the number of `selected_` columns used per view. With the covariates they form d inputs.
        patients_: with a Gaussian kernel, the (m, d) inputs of the fitting patients; otherwise None.
        coef_: the (m,) dual coefficients, or with a linear kernel the (d,) coefficients of the inputs.
        intercept_: the constant term of the risk.
    """

    sigma: NonNegative | None = None
    ambient: Numbers = field(default_factory=lambda: [100, 10, 1, 0.1, 0.01])
    intrinsic: Numbers = field(default_factory=lambda: [0])
    neighbours: Counts | None = None

    n_used_: int = field(init=False, repr=False)
    patients_: np.ndarray | None = field(init=False, repr=False)
    coef_: np.ndarray = field(init=False, repr=False)
    intercept_: float = field(init=False, repr=False)

    def patient_values(self) -> list[str]:
        """Report that the centres of a Gaussian kernel are training patients."""
        if self.patients_ is None:
            return []
        return ["a row of values per training patient (the model compares new patients with them)"]

    def estimate_memory(self, n_patients: int, feature_counts: Sequence[int]) -> float:
        """Estimate the peak bytes of the (n, n) kernel, graph and eigenvector matrices."""
        return 120 * n_patients**2

    def _check_params(self) -> None:
        if not self.ambient or min(self.ambient) == 0:
            raise MdjlError(
                f"model.ambient must be a list of numbers above 0, such as [10,1], not {self.ambient}."
            )
        if not self.intrinsic:
            raise MdjlError(
                "model.intrinsic must hold at least one number, not []. Use [0] to ignore the graph."
            )

    def _fit(self, training: TrainingSet) -> None:
        labels = self.label_and_select(training)
        best = min(
            self._fit_candidates(training.inputs, labels),
            key=lambda candidate: (candidate.error, candidate.loss),
        )
        self.n_used_, self.intercept_ = best.n_used, float(best.intercept)
        if self.sigma:
            self.patients_, self.coef_ = best.patients, best.dual_coef
        else:
            self.patients_, self.coef_ = None, best.dual_coef @ best.patients

    def _predict(self, inputs: Inputs) -> np.ndarray:
        x = self._concatenate_inputs(inputs, self.n_used_)
        basis = x if self.patients_ is None else self._compute_kernel(x, self.patients_)
        return basis @ self.coef_ + self.intercept_

    def _effects(self, inputs: Inputs) -> Effects:
        gradient = self.coef_
        if self.sigma and self.patients_ is not None:
            x = self._concatenate_inputs(inputs, self.n_used_)
            weighted = self._compute_kernel(x, self.patients_) * self.coef_
            gradient = compute_gaussian_gradient(weighted, x, self.patients_, self.sigma)
        gradients = {view: np.zeros(values.shape[1]) for view, values in inputs.views.items()}
        for view in inputs.views:
            columns = self.selected_[view][: self.n_used_]
            gradients[view][columns], gradient = np.split(gradient, [len(columns)])
        return Effects(gradients, gradient)

    def _fit_candidates(self, inputs: Inputs, labels: Labels) -> Iterator[Candidate]:
        rows = ~labels.validation if self.neighbours else labels.fitting
        signs = 2.0 * labels.label - 1
        y, validation_signs = np.where(labels.fitting, signs, 0)[rows], signs[labels.validation]
        grid = list(product(self.ambient, self.intrinsic))
        max_feature_count = max(len(columns) for columns in self.selected_.values())
        for n_used in range(FEATURE_STEP, max_feature_count + FEATURE_STEP, FEATURE_STEP):
            x = self._concatenate_inputs(inputs, n_used)
            training_values = x[rows]
            spectrum = compute_eigenfeatures(self._compute_kernel(training_values, training_values))
            validation_kernel = self._compute_kernel(x[labels.validation], training_values)
            for graph_laplacian in self._compute_laplacians(training_values):
                for dual_coef, intercept in fit_grid(spectrum, graph_laplacian, y, grid):
                    score = validation_kernel @ dual_coef + intercept
                    error = float(np.mean((score > 0) != (validation_signs > 0)))
                    loss = float(np.mean((1 - validation_signs * score).clip(0) ** 2))
                    yield Candidate(error, loss, n_used, training_values, dual_coef, intercept)

    def _compute_laplacians(self, training_values: np.ndarray) -> Sequence[np.ndarray | None]:
        if not self.neighbours:
            return [None]
        distances_squared = compute_squared_distances(training_values, training_values)
        return [compute_laplacian(distances_squared, n_neighbours) for n_neighbours in self.neighbours]

    def _compute_kernel(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return compute_gaussian_kernel(compute_squared_distances(a, b), self.sigma) if self.sigma else a @ b.T

    def _concatenate_inputs(self, inputs: Inputs, n_used: int) -> np.ndarray:
        """Return the (n, d) first `n_used` selected columns of each view, followed by the covariates."""
        parts = [values[:, self.selected_[view][:n_used]] for view, values in inputs.views.items()]
        return np.ascontiguousarray(np.hstack([*parts, inputs.covariates]), dtype=float)

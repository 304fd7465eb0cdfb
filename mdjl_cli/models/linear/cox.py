"""Linear Cox models: covariate-only, ridge and lasso."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.kernel.kernels import compute_eigenfeatures, compute_gram_matrix
from mdjl_cli.models.linear.base import LinearModel
from mdjl_cli.models.linear.lasso import create_lasso_solver
from mdjl_cli.models.linear.penalty_path import InnerFolds, Solver, create_ridge_solver, evaluate_penalty_path
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.patients import Patients
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.schema import Count
from mdjl_cli.stats.cox import fit_clinical_cox
from mdjl_cli.stats.risk_sets import RiskSets


@dataclass(kw_only=True, eq=False)
class ClinicalCox(LinearModel):
    """Cox regression on the covariates with a weak ridge penalty. It requires no view."""

    min_views: ClassVar[int] = 0
    uses_views: ClassVar[bool] = False

    def adapt_preprocessor(self, preprocessor: Preprocessor, patients: Patients) -> Preprocessor:
        """Remove all views from `preprocessor`."""
        return replace(preprocessor, scalers={})

    def estimate_memory(self, n_patients: int, feature_counts: Sequence[int]) -> float:
        """Estimate the peak bytes, which are linear in `n_patients`."""
        return 1e3 * n_patients

    def _fit(self, training: TrainingSet) -> None:
        if not self.covariate_names_:
            raise MdjlError("ClinicalCox has no covariates to fit. Pass a table of covariates as X.")
        self.features_, self.coef_ = {}, {}
        self.covariate_coef_ = fit_clinical_cox(training.inputs.covariates, training.outcomes)


@dataclass(kw_only=True, eq=False)
class TunedCox(LinearModel):
    """A Cox model whose feature penalty is selected by cross-validation on the training patients.

    Args:
        folds: the number of cross-validation folds.
        n_penalties: the maximum number of candidate penalties.

    Attributes:
        penalty_: the selected penalty.
    """

    folds: Count = 5
    n_penalties: Count

    penalty_: float = field(init=False, repr=False)

    def _tune_penalty(
        self, x: np.ndarray, training: TrainingSet, penalties: np.ndarray, solve: Solver
    ) -> np.ndarray:
        """Select `penalty_` from `penalties`, and return the coefficients fitted on all of `training`."""
        inner_folds = InnerFolds(training, self.folds)
        losses = evaluate_penalty_path(x, inner_folds, penalties.tolist(), solve, self.notes_)
        self.penalty_ = min(losses, key=losses.__getitem__)
        return solve(x, inner_folds.full_risk_sets, self.penalty_, None)


@dataclass(kw_only=True, eq=False)
class RidgeCox(TunedCox):
    """Ridge Cox regression on all views.

    With more features than patients, it is solved exactly in the span of the training patients.
    """

    n_penalties: Count = 13

    def estimate_memory(self, n_patients: int, feature_counts: Sequence[int]) -> float:
        """Estimate the peak bytes of Newton steps in min(patients, features) dimensions."""
        rank = min(n_patients, sum(feature_counts))
        return 160 * n_patients * rank

    def _fit(self, training: TrainingSet) -> None:
        views = training.inputs.views
        feature_counts = [values.shape[1] for values in views.values()]
        if sum(feature_counts) < len(training.outcomes):
            coef = self._fit_columns(list(views.values()), training, sum(feature_counts))
            self.coef_ = dict(zip(views, np.split(coef, np.cumsum(feature_counts)[:-1]), strict=True))
            return
        eigenfeatures, dual = compute_eigenfeatures(
            np.sum([compute_gram_matrix(values) for values in views.values()], axis=0)
        )
        dual_coef = dual @ self._fit_columns([eigenfeatures], training, sum(feature_counts))
        self.coef_ = {view: np.einsum("np,n->p", values, dual_coef) for view, values in views.items()}

    def _fit_columns(self, columns: list[np.ndarray], training: TrainingSet, n_features: int) -> np.ndarray:
        """Set `penalty_` and `covariate_coef_`, and return the coefficients of `columns`."""
        n_covariates = len(self.covariate_names_)
        x = np.hstack([training.inputs.covariates, *columns], dtype=float)
        penalties = n_features * np.geomspace(100, 0.01, self.n_penalties)
        beta = self._tune_penalty(x, training, penalties, create_ridge_solver(n_covariates))
        self.covariate_coef_ = beta[:n_covariates]
        return beta[n_covariates:]


@dataclass(kw_only=True, eq=False)
class LassoCox(TunedCox):
    """Lasso Cox regression on all views.

    The penalty path starts just below the smallest penalty that selects no feature. The fitted model requires
    only the selected features.
    """

    n_penalties: Count = 15

    def estimate_memory(self, n_patients: int, feature_counts: Sequence[int]) -> float:
        """Estimate the peak bytes of the float64 copies of the views."""
        return 16 * n_patients * sum(feature_counts)

    def load_libraries(self) -> None:
        """Import SciPy's optimiser."""
        importlib.import_module("scipy.optimize")

    def _fit(self, training: TrainingSet) -> None:
        covariates = training.inputs.covariates
        n_covariates = covariates.shape[1]
        x = np.hstack([covariates, *training.inputs.views.values()], dtype=float)
        clinical_risk = covariates @ fit_clinical_cox(covariates, training.outcomes)
        residuals = training.outcomes.event - RiskSets(training.outcomes).expected(clinical_risk)
        max_penalty = max(np.abs(residuals @ x[:, n_covariates:]).max() / len(x), 1e-9)
        penalties = max_penalty * np.geomspace(0.9, 0.05, self.n_penalties)
        beta = self._tune_penalty(x, training, penalties, create_lasso_solver(n_covariates))
        self.covariate_coef_ = beta[:n_covariates]
        self._set_nonzero_coefficients(beta[n_covariates:])

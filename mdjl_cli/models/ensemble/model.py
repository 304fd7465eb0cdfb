"""A Bayesian average of Cox models that differ in the prior variance of each view.

The log hazard is a sum of linear terms with normal priors: three per view, and one for the covariates. Each
member is one draw of the prior variances, weighted by its marginal likelihood under a quadratic approximation
of the Cox likelihood. A member therefore costs one Cholesky factorisation and no cross-validation.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from pydantic import InstanceOf

from mdjl_cli.models.base import Effects, ModelOutputs, SharedRefitModel
from mdjl_cli.models.ensemble.design import Design
from mdjl_cli.models.ensemble.external_scores import SourceRow, compute_external_scores, with_source_weight
from mdjl_cli.models.ensemble.posterior import PosteriorSolver
from mdjl_cli.models.ensemble.sources import Evidence
from mdjl_cli.models.ensemble.terms import Coefficients, ViewTerms, rank_training_view, rank_view
from mdjl_cli.models.ensemble.weights import BLOCK_PATIENTS
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.settings.schema import Count


@dataclass(kw_only=True, eq=False)
class Ensemble(SharedRefitModel):
    """A Bayesian Cox model on the ranks of any number of views, without hyperparameter tuning.

    Args:
        members: the number of draws of the prior variances.
        single_effects: the maximum number of additional sparse effects of individual features.
        evidence: external priors and source cohorts, as loaded by `mdjl_cli.evidence`. They are not required
            for prediction and not stored in bundles.

    Attributes:
        sorted_values_: per view, the (n, p) sorted training values of each feature, which define the ranks.
        score_means_: per view, the (p,) training means of the normal scores.
        coefficients_: the coefficients per view and term; see `terms`.
        centres_: per view, the mean of its terms over the training patients who have the view.
        covariate_coefficients_: the (c,) coefficients of the covariates.
        sources_: the contribution of each external source; see `external_scores.SourceRow`.

    Example:
        >>> risk = Ensemble().fit({"mrna": mrna, "mirna": mirna}, outcomes).predict(new_views)
    """

    members: Count = 256
    single_effects: Count | None = 3
    evidence: InstanceOf[Evidence] | None = field(default=None, repr=False, metadata={"stored": False})

    sorted_values_: dict[str, np.ndarray] = field(init=False, repr=False)
    score_means_: dict[str, np.ndarray] = field(init=False, repr=False)
    coefficients_: dict[str, Coefficients] = field(init=False, repr=False)
    centres_: dict[str, float] = field(init=False, repr=False)
    covariate_coefficients_: np.ndarray = field(init=False, repr=False)
    sources_: list[SourceRow] = field(init=False, repr=False)

    def fit_with_refits(
        self, training: TrainingSet, held_out: Sequence[np.ndarray], permutation: np.ndarray | None = None
    ) -> tuple[Self, list[ModelOutputs]]:
        """Reuse the ranks and kernels, and re-estimate everything that depends on outcomes."""
        model, training = self._initialize_fit(training)
        solver = model._prepare_solver(training)
        model._fit_coefficients(solver, np.arange(len(training.outcomes)))
        outputs = [model._evaluate_terms(solver.views, training.inputs.covariates, permutation)]
        for mask in held_out:
            refit = copy.copy(model)
            refit._fit_coefficients(solver, np.flatnonzero(~mask))
            outputs.append(refit._evaluate_terms(solver.views, training.inputs.covariates, permutation))
        return model, outputs

    def compute_outputs(self, inputs: Inputs, permutation: np.ndarray | None = None) -> ModelOutputs:
        """Compute the same outputs as `Model.compute_outputs`, ranking `inputs` only once."""
        inputs = self._align_inputs(inputs)
        return self._evaluate_terms(self._compute_terms(inputs), inputs.covariates, permutation)

    def patient_values(self) -> list[str]:
        """Report the sorted training values, which are stored without patient IDs."""
        return [f"each {view} feature's sorted values (for ranks)" for view in self.sorted_values_]

    def estimate_memory(self, n_patients: int, feature_counts: Sequence[int]) -> float:
        """Estimate the peak bytes: ranks are linear in the data size, kernels quadratic in patients."""
        value_count, block_size = n_patients * sum(feature_counts), min(n_patients, BLOCK_PATIENTS)
        rank_bytes = 9 * value_count + 200 * sum(feature_counts)
        kernel_bytes = 8 * len(feature_counts) * n_patients**2
        factor_bytes = 28 * n_patients**2
        weighting_bytes = (72 * len(feature_counts) + 280) * block_size**2
        return rank_bytes + kernel_bytes + max(factor_bytes, weighting_bytes)

    def _fit(self, training: TrainingSet) -> None:
        self._fit_coefficients(self._prepare_solver(training), np.arange(len(training.outcomes)))

    def _predict(self, inputs: Inputs) -> np.ndarray:
        return self._evaluate_terms(self._compute_terms(inputs), inputs.covariates).risk

    def _effects(self, inputs: Inputs) -> Effects:
        return self._compute_gradients(self._compute_terms(inputs))

    def _prepare_solver(self, training: TrainingSet) -> PosteriorSolver:
        """Fit the ranks, and compute the design that the refits share."""
        self.sorted_values_, self.score_means_, views = {}, {}, {}
        for name, values in training.inputs.views.items():
            ranked = rank_training_view(values, training.inputs.get_tolerance(name))
            views[name], self.sorted_values_[name], self.score_means_[name] = ranked
        design = Design.from_views(list(views.values()), training.inputs.covariates)
        scores, self.sources_, notes = compute_external_scores(
            self.evidence or Evidence(), training, views, design
        )
        self.notes_ += notes
        return PosteriorSolver(
            training, views, design.with_external_scores(scores), self.members, self.single_effects or 0
        )

    def _fit_coefficients(self, solver: PosteriorSolver, rows: np.ndarray) -> None:
        """Set the coefficients from the outcomes of the patients at `rows`."""
        self.coefficients_, self.covariate_coefficients_, source_weights = solver.fit(rows)
        self.sources_ = [with_source_weight(row, source_weights) for row in self.sources_]
        self.centres_ = {
            name: float(view.compute_risk(self.coefficients_[name]).sum() / max(view.present.sum(), 1))
            for name, view in solver.views.items()
        }

    def _compute_terms(self, inputs: Inputs) -> dict[str, ViewTerms]:
        return {
            name: rank_view(
                values, self.sorted_values_[name], self.score_means_[name], inputs.get_tolerance(name)
            )
            for name, values in inputs.views.items()
        }

    def _evaluate_terms(
        self, views: dict[str, ViewTerms], covariates: np.ndarray, permutation: np.ndarray | None = None
    ) -> ModelOutputs:
        contributions = [
            view.compute_risk(self.coefficients_[name]) - self.centres_[name] * view.present
            for name, view in views.items()
        ]
        if self.covariate_names_:
            contributions.append(covariates @ self.covariate_coefficients_)
        risk = np.sum(contributions, axis=0)
        if permutation is None:
            return ModelOutputs(risk)
        permuted_risks = np.array(
            [risk - contribution + contribution[permutation] for contribution in contributions]
        )
        return ModelOutputs(risk, self._compute_gradients(views), permuted_risks)

    def _compute_gradients(self, views: dict[str, ViewTerms]) -> Effects:
        """Return the gradients per SD of the normal scores, because ranks are not differentiable."""
        gradients = {
            name: view.compute_mean_gradient(self.coefficients_[name]) for name, view in views.items()
        }
        return Effects(gradients, self.covariate_coefficients_)

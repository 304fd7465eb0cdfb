"""Compute the posterior mean coefficients from the terms and the outcomes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdjl_cli.models.ensemble.design import TERMS_PER_VIEW, Design
from mdjl_cli.models.ensemble.likelihood import QuadraticLikelihood, fit_pilot_risk, solve_cholesky
from mdjl_cli.models.ensemble.members import Members, draw_members
from mdjl_cli.models.ensemble.single_effects import fit_single_effects
from mdjl_cli.models.ensemble.terms import Coefficients, ViewTerms
from mdjl_cli.models.ensemble.weights import compute_member_weights, resample_members
from mdjl_cli.models.strata import get_stratum_indices
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.stats.risk_sets import RiskSets


class Posterior(NamedTuple):
    """The posterior mean coefficients.

    Attributes:
        views: the coefficients of each view's terms, including the contributions of external scores.
        covariates: the (c,) coefficients of the covariates.
        source_weights: by source, its probability of being concordant and its log hazard ratio per SD.
    """

    views: dict[str, Coefficients]
    covariates: np.ndarray
    source_weights: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class PosteriorSolver:
    """The outcome-independent state that all fits on one training set share."""

    training: TrainingSet
    views: dict[str, ViewTerms]
    design: Design
    n_members: int
    n_single_effects: int

    def fit(self, rows: np.ndarray) -> Posterior:
        """Compute the posterior using only the outcomes of the patients at `rows`."""
        design, rng = self.design, np.random.default_rng(self.training.seed)
        scores = [view.scores for view in self.views.values()]
        members = draw_members(design, [view_scores.shape[1] for view_scores in scores], self.n_members, rng)

        outcomes = self.training.outcomes.take(rows)
        risk_sets, strata = RiskSets(outcomes), get_stratum_indices(outcomes)
        pilot_variances = members.variances.mean(axis=0) / 2
        pilot = fit_pilot_risk(design.compute_covariance(pilot_variances, rows), risk_sets, strata)
        quadratic = QuadraticLikelihood.from_risk(pilot, risk_sets, strata)
        weights = compute_member_weights(design, members, rows, quadratic, rng)

        sparse_coefficients, sparse_risk = fit_single_effects(
            scores,
            rows,
            quadratic.subtract_offset(design.columns[rows] @ (weights @ members.means)),
            quadratic.compute_cholesky(design.compute_covariance(weights @ members.variances, rows)),
            self.n_single_effects,
        )
        duals, column_coefficients = self._average_members(
            members, weights, rows, quadratic.subtract_offset(sparse_risk)
        )

        views = {}
        for index, (name, view) in enumerate(self.views.items()):
            profile_dual, extremes_dual = duals[TERMS_PER_VIEW * index :][:2]
            views[name] = view.convert_duals(profile_dual, extremes_dual)
            views[name] |= {"level": column_coefficients[[index]], "linear": sparse_coefficients[index]}
        self._add_external_coefficients(views, column_coefficients)
        covariates = column_coefficients[design.term_of_column == TERMS_PER_VIEW * len(views)]
        return Posterior(
            views, covariates, self._compute_source_weights(members, weights, column_coefficients)
        )

    def _average_members(
        self, members: Members, weights: np.ndarray, rows: np.ndarray, quadratic: QuadraticLikelihood
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted mean of the members' (terms, n) dual coefficients and column coefficients.

        A term's coefficients are their prior mean plus the inner products of its values with its duals.
        """
        design = self.design
        duals = np.zeros((len(design.unit_variances), len(design.columns)))
        prior_means = np.zeros(design.columns.shape[1])
        variance_order = np.argsort(
            (members.variances / design.unit_variances)[:, list(design.kernels)].sum(axis=1)
        )
        for member, fraction in resample_members(weights, variance_order, len(rows)).items():
            variances, means = members.variances[member], members.means[member]
            residual = quadratic.subtract_offset(design.columns[rows] @ means).response
            dual = quadratic.sqrt_weights * solve_cholesky(
                quadratic.compute_cholesky(design.compute_covariance(variances, rows)), residual
            )
            duals[:, rows] += fraction * np.outer(variances, dual)
            prior_means += fraction * means
        return duals, prior_means + np.einsum("cn,nc->c", duals[design.term_of_column], design.columns)

    def _add_external_coefficients(
        self, views: dict[str, Coefficients], column_coefficients: np.ndarray
    ) -> None:
        """Add the external scores to the coefficients in `views`, so that prediction needs no source."""
        for index, score in enumerate(self.design.external_scores):
            factors = column_coefficients[self.design.get_external_columns(index)]
            for view, terms in score.coefficients.items():
                for term, coefficients in terms.items():
                    views[view][term] += coefficients @ factors

    def _compute_source_weights(
        self, members: Members, weights: np.ndarray, column_coefficients: np.ndarray
    ) -> dict[str, tuple[float, float]]:
        source_weights = {}
        for index, score in enumerate(self.design.external_scores):
            if score.is_main:
                (column,) = self.design.get_external_columns(index)
                probability = weights @ (members.means[:, column] > 0)
                source_weights[score.source] = (
                    float(probability),
                    float(column_coefficients[column] * score.values.std()),
                )
        return source_weights

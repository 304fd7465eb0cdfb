"""Cox regression for inference: no penalty, Efron's ties, and a test of proportional hazards.

The models' penalised fit, with Breslow's ties and no standard errors, is in `stats/cox.py`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.intervals import compute_wald_interval
from mdjl_cli.stats.kaplan_meier import KaplanMeier
from mdjl_cli.stats.risk_sets import RiskSets, encode_strata
from mdjl_cli.stats.score import Interval

# On standardised columns, this ridge is too weak to affect a finite estimate. Under separation it
# stops Newton's method, at a coefficient or a standard error beyond `DIVERGENCE_THRESHOLD`.
RIDGE = 1e-7
DIVERGENCE_THRESHOLD = 20.0
COLLINEARITY_TOLERANCE = 1e-5
CONVERGENCE_TOLERANCE = 1e-14
LIKELIHOOD_TOLERANCE = 1e-9
MAX_ITERATIONS = 60
MAX_HALVINGS = 30


class _Terms(NamedTuple):
    """The partial likelihood at given coefficients. Rows of `means` and `residuals` are events."""

    log_likelihood: float
    weights: np.ndarray
    totals: np.ndarray
    means: np.ndarray
    residuals: np.ndarray


class _Likelihood:
    """Efron's partial likelihood of the columns `x`."""

    def __init__(self, x: np.ndarray, risk_sets: RiskSets) -> None:
        self.x = x
        self._risk_sets = risk_sets

    def compute_terms(self, coefficients: np.ndarray) -> _Terms:
        """Compute the log-likelihood, which is -inf on underflow, and the Schoenfeld residuals."""
        risk_sets, event_rows = self._risk_sets, self._risk_sets.event_rows
        risk = self.x @ coefficients
        risk -= risk.max()
        weights = np.exp(risk)
        weighted = np.column_stack([weights, weights[:, None] * self.x])
        tie_correction = risk_sets.tie_fractions[:, None] * risk_sets.sum_tied(weighted[event_rows])
        sums = risk_sets.sum_at_risk(weighted) - tie_correction
        totals = sums[:, 0].clip(min=1e-250)
        means = sums[:, 1:] / totals[:, None]
        value = np.sum(risk[event_rows] - np.log(totals)) if (totals == sums[:, 0]).all() else -np.inf
        return _Terms(value, weights, totals, means, self.x[event_rows] - means)

    def compute_information(self, terms: _Terms, factor: np.ndarray | float = 1.0) -> np.ndarray:
        """Sum over events `factor` times the covariance of the columns in the event's risk set."""
        risk_sets = self._risk_sets
        hazard = factor / terms.totals
        cumulative_hazard = risk_sets.sum_over_events(hazard)
        cumulative_hazard[risk_sets.event_rows] -= risk_sets.sum_tied(hazard * risk_sets.tie_fractions)
        expected = terms.weights * cumulative_hazard
        return (self.x.T * expected) @ self.x - (terms.means.T * factor) @ terms.means


@dataclass(frozen=True)
class EfronFit:
    """A fitted Cox model.

    Attributes:
        coefficients: (d,) log hazard ratios per unit. NaN for a column that is constant, or collinear with
            earlier columns; infinite for one that separates the patients with events from the others.
        errors: (d,) standard errors, NaN where the coefficient is not finite.
        drift_score: (d,) the score for a time-varying coefficient.
        drift_variance: (d, d) its variance, given that the constant coefficients were estimated.
        log_likelihood: the maximised partial log-likelihood.
    """

    coefficients: np.ndarray
    errors: np.ndarray
    drift_score: np.ndarray
    drift_variance: np.ndarray
    log_likelihood: float = 0.0

    def get_hazard_ratio(self, column: int) -> Interval:
        """Return the hazard ratio per unit of `column`, with its Wald interval if positive and finite."""
        with np.errstate(over="ignore"):
            ratio = float(np.exp(self.coefficients[column]))
        return (
            compute_wald_interval(ratio, self.errors[column], "ratio")
            if 0 < ratio < np.inf
            else Interval(ratio)
        )

    def compute_proportional_hazards_p(self, columns: np.ndarray) -> float:
        """Compute the p-value of Grambsch and Therneau's test for the `columns`, a mask.

        It is the score test of R's `cox.zph`, on the Kaplan-Meier scale of time.
        """
        tested = columns & np.isfinite(self.coefficients)
        variances, eigenvectors = np.linalg.eigh(self.drift_variance[np.ix_(tested, tested)])
        informative = variances > COLLINEARITY_TOLERANCE
        if not informative.any():
            return np.nan
        scores = self.drift_score[tested] @ eigenvectors[:, informative]
        return float(chdtrc(informative.sum(), np.sum(scores**2 / variances[informative])))


def fit_efron(x: np.ndarray, outcomes: Outcomes) -> EfronFit:
    """Fit a Cox model to the finite columns `x`, (patients, d). See `EfronFit` for degenerate input."""
    column_count = x.shape[1]
    fit = EfronFit(
        np.full(column_count, np.nan),
        np.full(column_count, np.nan),
        np.zeros(column_count),
        np.zeros((column_count, column_count)),
    )
    if not outcomes.event.any():
        return fit
    x = x.astype(float)
    column_sds = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    standardised = (x - x.mean(axis=0)) / column_sds
    risk_sets = RiskSets(outcomes)
    event_times = outcomes.time[risk_sets.event_rows]
    is_ever_at_risk = risk_sets.sum_over_events(np.ones(len(event_times))) > 0
    if outcomes.stratum is not None:
        standardised = _centre_within_strata(standardised, encode_strata(outcomes), is_ever_at_risk)
    independent = _find_independent_columns(standardised[is_ever_at_risk])
    if not independent:
        null_terms = _Likelihood(standardised[:, :0], risk_sets).compute_terms(np.zeros(0))
        return replace(fit, log_likelihood=null_terms.log_likelihood)

    likelihood = _Likelihood(standardised[:, independent], risk_sets)
    coefficients, terms = _maximise_likelihood(likelihood)
    covariance = np.linalg.inv(likelihood.compute_information(terms) + RIDGE * np.eye(len(independent)))
    errors = np.sqrt(np.abs(np.diag(covariance)))
    finite = np.maximum(errors, np.abs(coefficients)) < DIVERGENCE_THRESHOLD
    fit.coefficients[independent] = np.where(
        finite, coefficients / column_sds[independent], np.copysign(np.inf, coefficients)
    )
    fit.errors[independent] = np.where(finite, errors / column_sds[independent], np.nan)

    transformed_time = 1 - KaplanMeier(outcomes).get_survival(np.nextafter(event_times, -np.inf))
    transformed_time -= transformed_time.mean()
    cross = likelihood.compute_information(terms, transformed_time)
    fit.drift_score[independent] = transformed_time @ terms.residuals
    fit.drift_variance[np.ix_(independent, independent)] = (
        likelihood.compute_information(terms, transformed_time**2) - cross @ covariance @ cross
    )
    return replace(fit, log_likelihood=terms.log_likelihood)


def _centre_within_strata(x: np.ndarray, strata: np.ndarray, is_included: np.ndarray) -> np.ndarray:
    """Subtract each stratum's mean over `is_included`, so that a function of the stratum becomes 0."""
    centred = np.zeros_like(x)
    for stratum in np.unique(strata[is_included]):
        members = is_included & (strata == stratum)
        centred[members] = x[members] - x[members].mean(axis=0)
    return centred


def _find_independent_columns(x: np.ndarray) -> list[int]:
    """Return the indices of the columns that are neither constant nor collinear with earlier ones."""
    basis = np.full((len(x), 1), 1 / np.sqrt(len(x)))
    independent = []
    for index, column in enumerate(x.T):
        residual = column - basis @ (basis.T @ column)
        if residual.std() > COLLINEARITY_TOLERANCE:
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
            independent.append(index)
    return independent


def _maximise_likelihood(likelihood: _Likelihood) -> tuple[np.ndarray, _Terms]:
    """Run Newton's method, halving each step that lowers the likelihood."""
    coefficients = np.zeros(likelihood.x.shape[1])
    terms = likelihood.compute_terms(coefficients)
    for _ in range(MAX_ITERATIONS):
        gradient = terms.residuals.sum(axis=0) - RIDGE * coefficients
        step = np.linalg.solve(
            likelihood.compute_information(terms) + RIDGE * np.eye(len(gradient)), gradient
        )
        if gradient @ step < CONVERGENCE_TOLERANCE:
            break
        for _ in range(MAX_HALVINGS):
            trial = likelihood.compute_terms(coefficients + step)
            if trial.log_likelihood >= terms.log_likelihood - LIKELIHOOD_TOLERANCE:
                coefficients, terms = coefficients + step, trial
                break
            step /= 2
        else:
            break
    return coefficients, terms

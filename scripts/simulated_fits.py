"""Simulated cohorts with a known C-index, and a linear learner that is fast enough for thousands of fits."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.ranking import compute_jackknife_concordance

SIGNALS = {"null": 0.0, "weak": 0.5, "strong": 1.5}  # the SD of the true log hazard


@dataclass(frozen=True)
class View:
    """`width` features, of which the first `informative` measure the true log hazard with noise.

    Attributes:
        loading: the length of the vector of the features' slopes on the standardised log hazard.
        threshold: the learner shrinks each feature's z-score towards 0 by this much, as a lasso does.
    """

    n_features: int
    informative: int
    loading: float
    threshold: float = 0.0

    @property
    def slopes(self) -> np.ndarray:
        """Each feature's slope on the standardised log hazard."""
        return (np.arange(self.n_features) < self.informative) * self.loading / np.sqrt(self.informative)


VIEWS = {
    "single": View(1, 1, 1.5),
    "narrow": View(5, 2, 2.0),
    "wide": View(300, 300, 2.5),
    "sparse": View(300, 3, 1.5, threshold=2.5),
}


@dataclass(frozen=True)
class Setting:
    """A simulation setting: keys of `VIEWS` and `SIGNALS`, the cohort size, and the censored fraction."""

    view: str
    signal: str
    n_patients: int
    censoring: float


def draw_outcomes(
    rng: np.random.Generator, n: int, signal: str, censoring: float
) -> tuple[Outcomes, np.ndarray]:
    """Draw outcomes and the standardised true log hazard, sorted by time."""
    hazard = rng.standard_normal(n)
    death = rng.exponential(np.exp(-SIGNALS[signal] * hazard))
    dropout = rng.exponential(_find_dropout_scale(signal, censoring), n)
    time = np.minimum(death, dropout)
    order = np.argsort(time)
    return Outcomes(time, death <= dropout).take(order), hazard[order]


def draw_views(rng: np.random.Generator, hazard: np.ndarray, view: View) -> np.ndarray:
    """Draw (2, patients, features) values: two equally informative views with independent noise."""
    noise = rng.standard_normal((2, len(hazard), view.n_features), dtype=np.float32)
    return noise + np.outer(hazard, view.slopes).astype(np.float32)


def fit_splits(x: np.ndarray, event: np.ndarray, training: np.ndarray, view: View) -> np.ndarray:
    """Compute (views, splits, features) soft-thresholded Cox scores on each split's `training` patients.

    Patients are in order of time, and `training` is a (splits, patients) mask.
    """
    at_risk = np.cumsum(training[:, ::-1], axis=1)[:, ::-1]
    deaths = training & event
    residuals = deaths - training * np.cumsum(deaths / np.maximum(at_risk, 1), axis=1)
    z = (residuals / np.sqrt(deaths.sum(axis=1, keepdims=True).clip(min=1))).astype(np.float32) @ x
    return np.sign(z) * np.maximum(np.abs(z) - view.threshold, 0)


def compute_true_c_index(weights: np.ndarray, setting: Setting) -> np.ndarray:
    """Compute the population C-index of each linear model in the last axis of `weights`."""
    signal_loading = weights @ VIEWS[setting.view].slopes
    risk_sd = np.sqrt(signal_loading**2 + np.sum(weights**2, axis=-1))
    correlation = np.divide(signal_loading, risk_sd, out=np.zeros_like(signal_loading), where=risk_sd > 0)
    return np.interp(correlation, *_tabulate_c_index_by_correlation(setting.signal, setting.censoring))


@cache
def _find_dropout_scale(signal: str, censoring: float) -> float:
    rng, n = np.random.default_rng(0), 100_000
    death = rng.exponential(np.exp(-SIGNALS[signal] * rng.standard_normal(n)))
    return float(np.quantile(death / rng.exponential(1, n), 1 - censoring))


@cache
def _tabulate_c_index_by_correlation(signal: str, censoring: float) -> tuple[np.ndarray, np.ndarray]:
    """Tabulate a normal risk's C-index, which depends only on its correlation with the true log hazard."""
    correlations = np.linspace(-1, 1, 21)
    if not SIGNALS[signal]:
        return correlations, np.full(len(correlations), 0.5)
    rng, n, samples = np.random.default_rng(0), 200, []
    for _ in range(300):
        outcomes, hazard = draw_outcomes(rng, n, signal, censoring)
        noise = rng.standard_normal(n)
        risks = [correlation * hazard + np.sqrt(1 - correlation**2) * noise for correlation in correlations]
        samples.append([compute_jackknife_concordance(outcomes, risk).value for risk in risks])
    measured = np.mean(samples, axis=0)
    return correlations, (measured + 1 - measured[::-1]) / 2

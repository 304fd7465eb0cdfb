"""Paired tests of the C-index between models, within each cohort and over cohorts."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.intervals import compute_wald_interval
from mdjl_cli.stats.ranking import compute_jackknife_concordance
from mdjl_cli.stats.resampling import apply_holm_correction
from mdjl_cli.stats.score import NAN, Interval
from mdjl_cli.stats.validation import pool
from mdjl_cli.validation.reading import POOLED

PAIRED_COLUMNS = ["cohort", "model", "against", "difference", "low", "high", "p"]
POOLED_COLUMNS = ["p_random_effects", "i_squared"]


class Concordances(NamedTuple):
    """The C-indices of m models on the same patients.

    Attributes:
        values: (m,) NaN for a model without a result.
        covariance: (m, m) their sampling covariance, by the infinitesimal jackknife.
    """

    values: np.ndarray
    covariance: np.ndarray
    n_events: int

    def estimate_difference(self, first: int, second: int) -> Interval:
        """Estimate the C-index of model `first` minus that of `second`."""
        difference, covariance = float(self.values[first] - self.values[second]), self.covariance
        if self.n_events < 2 or not abs(difference) < 1:
            return Interval(difference)
        variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
        error = float(np.sqrt(max(variance, 0))) if difference or variance > 1e-15 else 0.0
        return compute_wald_interval(difference, error, "difference", self.n_events - 1)


def compute_concordances(outcomes: Outcomes, risks: Sequence[np.ndarray | None]) -> Concordances:
    """Compute the C-index of each of `risks`, which is None for a model without a result."""
    values, influence = np.full(len(risks), np.nan), np.zeros((len(risks), len(outcomes)))
    for index, risk in enumerate(risks):
        if risk is not None:
            values[index], influence[index] = compute_jackknife_concordance(outcomes, risk)
    return Concordances(values, influence @ influence.T, int(outcomes.event.sum()))


def average_concordances(cohorts: Sequence[Concordances]) -> Concordances:
    """Average over independent `cohorts`, weighted by their events, so that all models have equal weights."""
    n_events = sum(cohort.n_events for cohort in cohorts)
    weights = np.array([cohort.n_events for cohort in cohorts]) / n_events
    values = weights @ np.array([cohort.values for cohort in cohorts])
    covariance = np.tensordot(weights**2, np.array([cohort.covariance for cohort in cohorts]), axes=1)
    return Concordances(values, covariance, n_events)


def build_paired_table(
    labels: Sequence[str], by_cohort: Mapping[str, Concordances], pooled_names: Sequence[str]
) -> pd.DataFrame:
    """Tabulate `model` minus `against` for each pair of `labels`, per cohort and over `pooled_names`.

    `p_holm` is adjusted over the pairs of one cohort. A pooled row tests the mean difference in these
    cohorts; its `p_random_effects` tests the mean in a population of such cohorts.
    """
    pairs = list(combinations(range(len(labels)), 2))
    differences = {
        name: [cohort.estimate_difference(*pair) for pair in pairs] for name, cohort in by_cohort.items()
    }
    if len(pooled_names) > 1:
        mean = average_concordances([by_cohort[name] for name in pooled_names])
        differences[POOLED] = [mean.estimate_difference(*pair) for pair in pairs]
    tables = []
    for name, estimates in differences.items():
        rows = [
            (name, labels[first], labels[second], *estimate[:3], estimate.p)
            for (first, second), estimate in zip(pairs, estimates, strict=True)
        ]
        table = pd.DataFrame(rows, columns=PAIRED_COLUMNS).assign(
            p_holm=NAN, p_random_effects=NAN, i_squared=NAN
        )
        if name == POOLED and pairs:
            members = zip(*(differences[member] for member in pooled_names), strict=True)
            random_effects = [pool(member_estimates, "difference") for member_estimates in members]
            table[POOLED_COLUMNS] = [(result.estimate.p, result.i_squared) for result in random_effects]
        table = table[table["difference"].notna()]
        tables.append(table.assign(p_holm=apply_holm_correction(table["p"].to_numpy(float))))
    columns = [*PAIRED_COLUMNS, "p_holm", *POOLED_COLUMNS]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)

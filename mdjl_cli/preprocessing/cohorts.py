"""Standardise one view of a pooled cohort within each of its cohorts, which may be on different platforms."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.preprocessing.columns import compute_moments
from mdjl_cli.preprocessing.views import ViewScaler

MIN_COHORT_PATIENTS = 20  # with fewer, the standard error of a mean is about a quarter of an SD or more
MAX_CALL = 2  # mutation calls are 0 or 1, and copy number calls range from -2 to 2


def holds_calls(values: np.ndarray) -> bool:
    """Return whether all observed `values` are discrete calls, which have one scale on every platform."""
    if np.fmax.reduce(np.abs(values), axis=None) > MAX_CALL:
        return False
    return bool(np.array_equal(values, values.round(), equal_nan=True))


class FittedCohort(NamedTuple):
    """The indices of the features that one cohort measures, and the scaler fitted to those columns."""

    columns: np.ndarray
    scaler: ViewScaler


@dataclass(eq=False)
class CohortScaler:
    """Converts each cohort to z-scores on its own scale. Unmeasured features and missing views stay NaN.

    Args:
        template: the unfitted scaler whose settings apply to each cohort.

    Attributes:
        cohorts_: the fit of each cohort with training patients.
        variability_: (p,) the sum over those cohorts of each feature's variance percentile.
    """

    template: ViewScaler
    cohorts_: dict[str, FittedCohort] = field(default_factory=dict)
    variability_: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)

    def fit(self, values: np.ndarray, cohorts: np.ndarray) -> Self:
        """Fit a scaler to the rows of each cohort in the (n, p) training `values`."""
        self.cohorts_, self.variability_ = {}, np.zeros(values.shape[1])
        for name in np.unique(cohorts):
            rows = np.flatnonzero(_has_view(values) & (cohorts == name))
            if len(rows):
                columns, scaler = self.cohorts_[str(name)] = self._fit_cohort(values[rows])
                sd = compute_moments(scaler.convert_to_scale(values[np.ix_(rows, columns)]))[1]
                self.variability_[columns] += pd.Series(sd.astype(np.float32)).rank(pct=True).to_numpy()
        return self

    def transform(self, values: np.ndarray, cohorts: np.ndarray) -> np.ndarray:
        """Standardise (n, p) `values`. A cohort without training patients is standardised by its own rows."""
        scores = np.full(values.shape, np.nan, dtype=np.float32)
        has_view = _has_view(values)
        for name in np.unique(cohorts[has_view]):
            rows = np.flatnonzero(has_view & (cohorts == name))
            if name not in self.cohorts_ and len(rows) < MIN_COHORT_PATIENTS:
                raise MdjlError(
                    f"The cohort {name} has no training patients, and its {len(rows)} test patients with "
                    f"{self.template.name} are too few to standardise it, which requires "
                    f"{MIN_COHORT_PATIENTS}. Hold out whole cohorts with splits.column=cohort."
                )
            columns, scaler = self.cohorts_.get(name) or self._fit_cohort(values[rows])
            scores[np.ix_(rows, columns)] = scaler.transform(values[np.ix_(rows, columns)])
        return scores

    def select_features(self, candidate_mask: np.ndarray | None) -> np.ndarray:
        """Return the (p,) mask of the candidates, limited to the `max_features` most variable."""
        selected = np.zeros(len(self.variability_), dtype=bool)
        candidates = np.arange(len(selected)) if candidate_mask is None else np.flatnonzero(candidate_mask)
        order = np.argsort(-self.variability_[candidates], kind="stable")
        selected[candidates[order[: self.template.max_features]]] = True
        return selected

    def _fit_cohort(self, values: np.ndarray) -> FittedCohort:
        columns = np.flatnonzero(~np.isnan(values).all(0))
        scaler = replace(self.template, rank=False, max_features=None)
        scaler.fit_transform(values[:, columns])
        return FittedCohort(columns, scaler)


def _has_view(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(np.fmax.reduce(values, axis=1))

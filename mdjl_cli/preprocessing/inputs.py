"""The preprocessed inputs of a model."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.preprocessing.ties import Z_SCORE_TOLERANCE


@dataclass(frozen=True)
class Inputs:
    """Preprocessed patients, without outcomes.

    Attributes:
        views: per view, (n, p) float32 z-scores without NaN. A patient with a missing view has zeros.
        features: per view, the (p,) names of its columns.
        covariates: (n, c) float32, encoded.
        covariate_names: one per encoded column, such as `age` or `stage: ii`.
        metadata: indexed by patient ID, with the clinical columns that the model requests, as read.
        tolerances: per view, the (p,) rounding errors of its columns, where they are known.
        cohorts: (n,) each patient's source cohort, if several were pooled.
    """

    views: dict[str, np.ndarray]
    features: dict[str, np.ndarray]
    covariates: np.ndarray
    covariate_names: list[str]
    metadata: pd.DataFrame
    tolerances: dict[str, np.ndarray] = field(default_factory=dict)
    cohorts: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.covariates)

    def get_tolerance(self, view: str) -> np.ndarray:
        """Return the (p,) largest difference that counts as a tie in each column of `view`."""
        if view in self.tolerances:
            return self.tolerances[view]
        return np.full(self.views[view].shape[1], Z_SCORE_TOLERANCE)

    def take(self, rows: np.ndarray) -> Self:
        """Select the patients at `rows`, an index array or a mask."""
        views = {name: values[rows] for name, values in self.views.items()}
        return replace(
            self,
            views=views,
            covariates=self.covariates[rows],
            metadata=self.metadata.iloc[rows],
            cohorts=None if self.cohorts is None else self.cohorts[rows],
        )

    def select(self, features: dict[str, np.ndarray], covariate_names: list[str]) -> Self:
        """Select `features` and `covariate_names` by name, in the requested order."""
        _find_indices(list(features), list(self.views), "view")
        columns = {
            view: _find_indices(names, self.features[view], f"{view} feature")
            for view, names in features.items()
        }
        views = {view: self.views[view][:, indices] for view, indices in columns.items()}
        tolerances = {view: self.get_tolerance(view)[indices] for view, indices in columns.items()}
        covariates = self.covariates[:, _find_indices(covariate_names, self.covariate_names, "covariate")]
        return replace(
            self,
            views=views,
            features=features,
            covariates=covariates,
            covariate_names=covariate_names,
            tolerances=tolerances,
        )


def _find_indices(
    expected: np.ndarray | list[str], available: np.ndarray | list[str], noun: str
) -> np.ndarray | slice:
    if expected is available or np.array_equal(expected, available):
        return slice(None)
    indices = pd.Index(available).get_indexer(expected)
    if (indices < 0).any():
        raise MdjlError(
            f"The model was fitted with the {noun} {expected[indices.argmin()]}, which is not given. "
            "Add it to the input."
        )
    return indices

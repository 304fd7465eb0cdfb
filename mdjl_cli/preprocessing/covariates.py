"""Numeric encoding of clinical covariates."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.preprocessing.columns import compute_moments

MAX_LEVELS = 30


@dataclass
class CovariateEncoder:
    """Encodes numeric columns as z-scores, and categorical columns as one centred indicator per level.

    A missing value or a level not seen in training becomes 0, the training mean.

    Attributes:
        columns_: per column, its `mean` and `sd`, or its `levels` with their frequencies.
    """

    columns_: dict[str, dict[str, Any]] = field(default_factory=dict)

    def fit(self, clinical: pd.DataFrame) -> Self:
        """Learn the mean and SD of each numeric column, and the level frequencies of the others."""
        self.columns_ = {}
        for name, column in clinical.items():
            if pd.api.types.is_numeric_dtype(column):
                mean, sd = compute_moments(column.to_numpy(float)[:, None])
                self.columns_[str(name)] = {"mean": float(mean[0]), "sd": float(sd[0])}
                continue
            frequencies = column.value_counts(normalize=True).sort_index()
            if len(frequencies) > MAX_LEVELS:
                raise MdjlError(
                    f"Covariate {name} has {len(frequencies)} levels, such as {frequencies.index[0]!r}; "
                    f"expected at most {MAX_LEVELS}. Make it numeric, merge levels, or exclude it."
                )
            self.columns_[str(name)] = {"levels": frequencies.to_dict()}
        return self

    def transform(self, clinical: pd.DataFrame, n_patients: int) -> np.ndarray:
        """Encode `clinical` as (n, c) float32 in the order of `names`, matching columns by name."""
        encoded = [np.zeros((n_patients, 0))]
        for name, encoding in self.columns_.items():
            column = clinical[name]
            if "levels" in encoding:
                one_hot = column.to_numpy(object)[:, None] == np.array(list(encoding["levels"]), dtype=object)
                encoded.append(
                    (one_hot - np.array(list(encoding["levels"].values()))) * one_hot.any(1, keepdims=True)
                )
            else:
                scores = (column.to_numpy(float) - encoding["mean"]) / (encoding["sd"] or np.inf)
                encoded.append(np.nan_to_num(scores)[:, None])
        return np.hstack(encoded).astype(np.float32)

    @property
    def names(self) -> list[str]:
        """The name of each encoded column."""
        return [
            name if level is None else f"{name}: {level}"
            for name, encoding in self.columns_.items()
            for level in encoding.get("levels", [None])
        ]

"""A run's test of whether its model adds to the clinical covariates."""

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.records import RunRecord
from mdjl_cli.evaluation.scoring import Predictions
from mdjl_cli.stats.resampling.added_value import compute_added_value_p


def compute_omics_p(record: RunRecord, test_sets: list[Predictions]) -> float:
    """Compute the p-value of the held-out risks, adjusted for the covariates; NaN if none are stored."""
    if not record.clinical or any(test_set.clinical_risk is None for test_set in test_sets):
        return np.nan
    # The covariate-only risk accounts for the split's own imputation and transformation of covariates.
    risks = [np.array([test_set.risk, test_set.clinical_risk], float).T for test_set in test_sets]
    tests = [test_set.rows for test_set in test_sets]
    return compute_added_value_p(record.outcomes, _encode_covariates(record), tests, risks, record.pooled)


def _encode_covariates(record: RunRecord) -> np.ndarray:
    """Encode numbers as z-scores, and levels and missing values as indicators."""
    columns = []
    for stored_values in record.clinical.values():
        values = pd.Series(stored_values)
        if pd.api.types.is_numeric_dtype(values):
            centred = (values - values.mean()).fillna(0).to_numpy(float)
            columns.append(centred / (centred.std() or 1.0))
        else:
            columns += [(values == level).to_numpy(float) for level in values.dropna().unique()]
        if values.isna().any():
            columns.append(values.isna().to_numpy(float))
    return np.column_stack(columns)

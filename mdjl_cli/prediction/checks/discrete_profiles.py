"""Hash whole profiles of mutations or copy number calls, in which no small group of features is unique."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import numpy as np

from mdjl_cli.matching.equal_values import estimate_surprisal, select_profile_columns
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.matching.features import match_features
from mdjl_cli.patients import Patients

MAX_CALL = 10
MAX_REFERENCE_PATIENTS = 300


def is_discrete(values: np.ndarray) -> bool:
    """Test whether the (n, p) `values` are all small integers or missing."""
    for row in values:
        observed = row[~np.isnan(row)]
        calls = np.rint(observed).clip(-MAX_CALL, MAX_CALL)
        if not np.array_equal(observed, calls):
            return False
    return True


def hash_profiles(
    patients: Patients, profile: Mapping[str, Any], feature_map: FeatureMap | None
) -> list[int | None]:
    """Hash each patient's non-zero values of the `view` and `features` in `profile`; None if all are NaN."""
    if (view := profile["view"]) not in patients.views:
        return [None] * len(patients)
    values = match_features(profile["features"], patients.features[view], feature_map).take(
        patients.views[view]
    )

    def hash_row(row: np.ndarray) -> int:
        columns = np.flatnonzero(np.nan_to_num(row))
        content = columns.astype("<i8").tobytes() + row[columns].astype("<f4").tobytes()
        return int.from_bytes(blake2b(view.encode() + content, digest_size=8).digest())

    return [None if np.isnan(row).all() else hash_row(row) for row in values]


def find_distinctive_rows(values: np.ndarray, min_bits: float) -> np.ndarray:
    """Return a mask of the rows of `values` with enough information not to recur or be guessed."""
    reference = np.arange(len(values))[:: 1 + len(values) // MAX_REFERENCE_PATIENTS]
    mask = np.zeros(len(values), dtype=bool)
    for index, row in enumerate(values):
        columns = select_profile_columns(row)
        others = values[np.ix_(reference[reference != index], columns)]
        mask[index] = estimate_surprisal(row[columns], others) >= min_bits
    return mask

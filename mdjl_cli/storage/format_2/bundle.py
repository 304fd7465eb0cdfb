"""A bundle in format 2: no clinical designs, and statistics of every feature, however rare."""

from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.matching.carriers import MIN_CARRIERS, count_carriers

Tree = dict[str, Any]

DEFAULT_SETTINGS: Tree = {"strata": None, "risk_groups": 2, "times": [], "treatment": None}
MAX_DUPLICATE_FRACTION = 0.05
INTEGER_TOLERANCE = 1e-3
MIN_CONTINUOUS_VALUES = 3  # the number of features from which format 2 could tell a continuous view
MAX_CALL_SQUARES = 4 * (MIN_CARRIERS - 1) + 0.5  # four carriers of a call of 2
MIN_FEATURES_FOR_SIGN = 20  # fewer centred features can all have positive means by chance


def migrate_bundle(tree: Tree) -> Tree:
    """Convert the tree of format 2 to that of format 3. What format 2 did not record is None or empty."""
    return tree | {
        "settings": tree["settings"] | DEFAULT_SETTINGS,
        "pipeline": _migrate_pipeline(tree["pipeline"]),
        "clinical": tree["clinical"] and _migrate_pipeline(tree["clinical"]),
        "ranges": tree["ranges"] | {"codes": _infer_binary_codes(tree), "ties": {}, "risk": None},
        "fingerprints": tree["fingerprints"] | {"profiles": [], "linkage": None},
        "explanation": _withhold_rare_columns(tree),
        "treatment": None,
        "has_time_grid": False,
    }


def _migrate_pipeline(pipeline: Tree) -> Tree:
    return pipeline | {"tertile_cutoffs": None}


def _infer_binary_codes(tree: Tree) -> dict[str, list[int]]:
    """Find the numeric covariates that took two adjacent integers, from their means and SDs."""
    codes = {}
    for name, encoding in tree["pipeline"]["preprocessor"]["covariates"].items():
        if encoding.get("sd"):
            mean, sd = np.array([encoding["mean"]]), np.array([encoding["sd"]])
            if _count_binary_carriers(mean, sd, tree["training"]["n_patients"])[0]:
                codes[name] = [int(mean[0] // 1), int(mean[0] // 1) + 1]
    return codes


def _count_binary_carriers(mean: np.ndarray, sd: np.ndarray, patient_count: int) -> np.ndarray:
    """Count the rarer value of each column of two adjacent integers; 0 for any other column.

    With m observed values, of which a fraction q are the rarer, the variance is q (1 - q) m / (m - 1).
    """
    fraction = np.abs(mean - np.rint(mean))
    excess = np.square(sd) - fraction * (1 - fraction)
    observed_count = np.divide(np.square(sd), excess, out=np.zeros_like(sd), where=excess > 0)
    counts = fraction * observed_count
    is_binary = _is_integer(observed_count) & _is_integer(counts) & (observed_count < patient_count + 0.5)
    return np.where(is_binary, np.rint(counts), 0)


def _is_integer(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.rint(values)) < INTEGER_TOLERANCE


def _withhold_rare_columns(tree: Tree) -> Tree:
    """Return the explanation of `tree` without the statistics of the columns that may be rare."""
    explanation, state = tree["explanation"], tree["pipeline"]["preprocessor"]
    associations, patient_count = explanation["associations"], tree["training"]["n_patients"]
    masks, start = [], 0
    for view, names in explanation["features"].items():
        scaler = state["views"].get(view)
        retained = np.array([], str) if scaler is None else scaler["features"][scaler["kept"]]
        names = retained if names is None else names
        is_rare = np.zeros(len(names), dtype=bool)
        if len(retained) < len(names) and associations is not None:
            draws = associations["null_draws"][:, start : start + len(names)]
            is_discrete = _is_discrete(scaler, tree["ranges"]["continuous"].get(view), patient_count)
            is_rare = _infer_rare_from_draws(draws, is_discrete)
        if scaler is not None:
            is_rare[pd.Index(names).get_indexer(retained)] = _infer_rare_from_scaler(scaler, patient_count)
        masks.append(is_rare)
        start += len(names)
    for encoding in state["covariates"].values():
        if "levels" in encoding:
            fractions = np.array(list(encoding["levels"].values()))
            counts = np.minimum(fractions, 1 - fractions) * patient_count
            masks.append((counts > 0) & (counts < MIN_CARRIERS - 0.5))
        else:
            mean, sd = np.array([encoding["mean"]]), np.array([encoding["sd"]])
            masks.append(_infer_rare_from_moments(mean, sd, patient_count))
    is_withheld = np.concatenate([np.zeros(0, dtype=bool), *masks])

    def withhold(values: np.ndarray) -> np.ndarray:
        return np.where(is_withheld, np.nan, values).astype(values.dtype)

    if associations is not None:
        unknown = np.full(len(is_withheld), np.nan, np.float32)
        associations = {
            "z": withhold(associations["z"]),
            "p": withhold(associations["p"]),
            "null_draws": associations["null_draws"] * ~is_withheld[:start],
            "log_hazard_ratio": unknown,
            "standard_error": unknown,
            "is_binary": np.zeros(len(is_withheld), dtype=bool),
        }
    return explanation | {"effects": withhold(explanation["effects"]), "associations": associations}


def _infer_rare_from_draws(draws: np.ndarray, is_discrete: bool) -> np.ndarray:
    """Find the possibly rare features of a view for which a sparse model kept no means.

    Features with the same carriers have equal draws, and many such features make a view discrete too. The
    number of carriers is unknown, so all features of a discrete view are withheld.
    """
    is_duplicate = pd.DataFrame(draws.T).duplicated(keep=False).to_numpy() & draws.any(axis=0)
    return is_duplicate | (is_discrete or is_duplicate.mean() > MAX_DUPLICATE_FRACTION)


def _is_discrete(scaler: Tree | None, is_continuous: bool | None, patient_count: int) -> bool:
    """Judge a view by the features that `scaler` retains. `is_continuous` is false for too few of them."""
    if scaler is None:
        return False
    if len(scaler["kept"]) >= MIN_CONTINUOUS_VALUES:
        return is_continuous is False
    return bool(_count_binary_carriers(scaler["mean"], scaler["sd"], patient_count).any())


def _infer_rare_from_scaler(scaler: Tree, patient_count: int) -> np.ndarray:
    if scaler["ordered"] is not None:
        counts = count_carriers(scaler["ordered"])
        return (counts > 0) & (counts < MIN_CARRIERS)
    return _infer_rare_from_moments(scaler["mean"], scaler["sd"], patient_count)


def _infer_rare_from_moments(mean: np.ndarray, sd: np.ndarray, patient_count: int) -> np.ndarray:
    """Find the columns that may have too few carriers, from their means and SDs.

    Small integer calls have a small sum of squares around their mode. For non-negative values, the number of
    non-zero ones is at least the squared sum divided by the sum of squares.
    """
    mean, sd = mean.astype(float), sd.astype(float)
    variance, limit = np.square(sd) * (1 - 1 / patient_count), MIN_CARRIERS - 0.5
    offset = np.abs(mean - np.rint(mean))
    total, squares = patient_count * offset, patient_count * (variance + offset**2)
    is_call = _is_integer(total) & _is_integer(squares) & (squares > 0.5) & (squares < MAX_CALL_SQUARES)
    # Missing values make those sums non-integer, but a binary column still shows its count.
    binary_counts = _count_binary_carriers(mean, sd, patient_count)
    is_rare = (is_call & (total**2 < limit * squares)) | ((binary_counts > 0) & (binary_counts < limit))
    if len(mean) >= MIN_FEATURES_FOR_SIGN and mean.min() >= 0:
        is_rare |= patient_count * mean**2 < limit * (variance + mean**2)
    return is_rare & (sd > 0)

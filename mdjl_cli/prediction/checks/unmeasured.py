"""Detect features that are in the file but were not measured, such as a gene that is 0 in every patient."""

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import truncate_list
from mdjl_cli.patients import Patients
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.preprocessing.preprocessor import Preprocessor

MAX_CHANCE = 1e-6  # of a feature being constant in a cohort like the training cohort
MAIN_FEATURE_WEIGHT, MAX_TOTAL_WEIGHT = 0.05, 0.2  # fractions of the model's weight in a view
MIN_ZERO_DISTANCE = 6  # training SDs below the mean, beyond which a 0 is a failed measurement
MAX_LISTED_FEATURES = 5


def compute_feature_weights(bundle: Bundle, view: str) -> np.ndarray:
    """Compute each model feature's fraction of the absolute effects in `view`; equal if they are unknown."""
    names, explanation = bundle.pipeline.preprocessor.features_out_[view], bundle.explanation
    weights = np.zeros(len(names))
    if explanation is not None:
        effects = pd.Series(
            explanation.effects[0, explanation.get_view_columns(view)], explanation.features[view]
        )
        weights = effects.reindex(names).abs().fillna(0).to_numpy(float)
    return weights / weights.sum() if weights.any() else np.full(len(names), 1 / max(len(names), 1))


def check_constant_features(
    bundle: Bundle, preprocessor: Preprocessor, patients: Patients, allow_shift: bool
) -> list[str]:
    """Return a notice per view with features that are implausibly constant over `patients`.

    Raises:
        MdjlError: they carry much of the model's weight, and `allow_shift` is false.
    """
    notices = []
    for view in preprocessor.scalers:
        constant = _find_constant_features(bundle, preprocessor, patients, view)
        if not constant.any():
            continue
        weights = compute_feature_weights(bundle, view)[constant]
        names = bundle.pipeline.preprocessor.features_out_[view][constant][
            np.argsort(-weights, kind="stable")
        ]
        evidence = (
            f"In view {view}, {len(names)} of the model's features "
            f"({truncate_list(names, MAX_LISTED_FEATURES)}), with {weights.sum():.0%} of its weight, have "
            "one value in every patient, unlike in training. They were probably not measured."
        )
        if not allow_shift and (weights.max() >= MAIN_FEATURE_WEIGHT or weights.sum() > MAX_TOTAL_WEIGHT):
            raise MdjlError(
                f"{evidence} Remove them from the file, so that they count as absent. If the values are "
                "real, add allow_shift=true."
            )
        notices.append(evidence)
    return notices


def _find_constant_features(
    bundle: Bundle, preprocessor: Preprocessor, patients: Patients, view: str
) -> np.ndarray:
    scaler, trained = preprocessor.scalers[view], bundle.pipeline.preprocessor.scalers[view]
    values = preprocessor.align_view(patients, view)
    is_constant = (np.fmin.reduce(values) == np.fmax.reduce(values))[scaler.kept_] & trained.varies_
    if not is_constant.any():
        return is_constant
    if is_constant.sum() == trained.varies_.sum() and np.nan_to_num(values).any():
        return np.zeros_like(is_constant)  # copies of one patient
    counts = (len(values) - np.isnan(values).sum(axis=0))[scaler.kept_]
    # Two bounds on the chance that a patient has this value: the largest tie, and Cantelli's inequality.
    probability = bundle.ranges.ties.get(view, np.full(len(counts), 10)) / 10
    if scaler is trained:
        scores = np.fmax.reduce(scaler.compute_observed_scores(values))
        bound: np.ndarray = 1 / (1 + scores**2)
        probability = np.fmin(probability, bound)
    return is_constant & (probability ** (counts - 1).clip(0) < MAX_CHANCE)


def check_zero_values(bundle: Bundle, preprocessor: Preprocessor, patients: Patients) -> np.ndarray:
    """Return, per patient, a rejection reason or "": a main feature is 0, far below its training values."""
    reasons = np.full(len(patients), "", dtype=object)
    for view, scaler in preprocessor.scalers.items():
        if scaler is not bundle.pipeline.preprocessor.scalers[view] or scaler.rank:
            continue
        is_main = compute_feature_weights(bundle, view) >= MAIN_FEATURE_WEIGHT
        is_never_zero = scaler.varies_ & (scaler.mean_ > MIN_ZERO_DISTANCE * scaler.sd_)
        for column in np.flatnonzero(is_main & is_never_zero):
            is_zero = preprocessor.align_view(patients, view)[:, scaler.kept_[column]] == 0
            reasons[is_zero] = (
                f"has {preprocessor.features_out_[view][column]} at 0, far below its training values. Leave "
                "a value that was not measured empty"
            )
    return reasons

"""Detect distribution shift between a cohort and the training patients, and standardise shifted views."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.patients import Patients
from mdjl_cli.preprocessing import abundances
from mdjl_cli.preprocessing.columns import compute_moments
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.views import ViewScaler

MIN_PATIENTS = 20  # with fewer, the standard error of a mean is about a quarter of an SD or more
MIN_PATIENTS_FOR_SD, MIN_PATIENTS_FOR_OUTLIERS = 5, 10
# Each threshold is a case-mix term plus a sampling term divided by the square root of the cohort size.
# Between the sites and the ER groups of METABRIC the shift is at most 0.28.
MEAN_CASE_MIX, MEAN_SAMPLING = 0.3, 2.0  # training SDs
SD_CASE_MIX, SD_SAMPLING = 0.2, 2.5  # log of the ratio of SDs
OUTLIER_CASE_MIX, OUTLIER_SAMPLING = 1.5, 3.0  # training SDs of one feature's median
MAX_INLIER_DISTANCE = 5  # times the median patient's distance from the cohort's median profile
SAMPLED_FEATURES = 2000
MAX_COVARIATE_SHIFT = 4  # training SDs of its median
MAX_OUTLIER_FRACTION = (
    0.05  # a few features, such as ESR1 or those of the Y chromosome, do depend that much on case mix
)


def find_shifted_views(preprocessor: Preprocessor, patients: Patients) -> dict[str, str]:
    """Find the views whose scale differs from training, each with a description of the evidence.

    A view is shifted if its median feature differs in mean or SD by more than sampling error and case mix
    explain, or if more than `MAX_OUTLIER_FRACTION` of its features are outliers.

    Args:
        preprocessor: fitted on the training patients.
        patients: aligned to the preprocessor's features by `align_views`.
    """
    evidence = {
        name: _describe_shift(scaler, preprocessor.align_view(patients, name))
        for name, scaler in preprocessor.scalers.items()
    }
    return {name: text for name, text in evidence.items() if text}


def find_shifted_covariates(preprocessor: Preprocessor, patients: Patients) -> list[str]:
    """Describe each numeric covariate whose median suggests a different unit than in training."""
    evidence = []
    for name, fitted in preprocessor.encoder.columns_.items():
        values = patients.clinical[name].dropna()
        # A binary covariate has no unit, and a tiny SD if one value was rare in training.
        if not fitted.get("sd") or values.nunique() <= 2:
            continue
        if abs(values.median() - fitted["mean"]) > MAX_COVARIATE_SHIFT * fitted["sd"]:
            evidence.append(
                f"the median {name} is {values.median():g}, and its training mean was {fitted['mean']:.4g}"
            )
    return evidence


def _describe_shift(scaler: ViewScaler, values: np.ndarray) -> str | None:
    values = values[~np.isnan(values).all(1)]
    if not len(values):
        return None
    values = _drop_outlier_rows(values)
    unusable = scaler.find_scale_errors(values)
    if np.mean(unusable != "") > 0.5:
        return f"the typical patient {max(unusable).partition(';')[0]}"
    scores = scaler.compute_observed_scores(values)
    evaluated = scaler.varies_ & ~np.isnan(scores).all(0)
    if not evaluated.any():
        return None
    mean, sd = compute_moments(scores[:, evaluated])
    sqrt_n = np.sqrt(len(values))

    shift = np.median(np.abs(mean))
    if shift > MEAN_CASE_MIX + MEAN_SAMPLING / sqrt_n:
        return f"the typical feature's mean lies {shift:,.2f} training SDs from its training mean"
    if len(values) >= MIN_PATIENTS_FOR_SD and sd.any():
        log_sd = np.log(sd[sd > 0])
        log_ratio = np.median(np.abs(log_sd))
        if log_ratio > SD_CASE_MIX + SD_SAMPLING / sqrt_n:
            return f"the typical feature's SD differs {np.exp(log_ratio):,.2f}-fold from its training SD"
    if len(values) >= MIN_PATIENTS_FOR_OUTLIERS:
        is_outlier = (
            np.abs(np.nanmedian(scores[:, evaluated], axis=0)) > OUTLIER_CASE_MIX + OUTLIER_SAMPLING / sqrt_n
        )
        if is_outlier.mean() > MAX_OUTLIER_FRACTION:
            return f"{is_outlier.sum()} of its {len(is_outlier)} features lie far from their training values"
    return None


def _drop_outlier_rows(values: np.ndarray) -> np.ndarray:
    """Drop outlier rows from `values`. One untransformed row would dominate every feature's mean and SD."""
    inliers = values[_is_inlier(values)]
    if len(inliers) == len(values) or abundances.detect_scale(inliers) != "log_cpm":
        return inliers
    # Among counts, a deeply sequenced sample is not an outlier.
    totals, _ = abundances.estimate_library_sizes(values, abundances.compute_feature_fractions(inliers))
    return values[_is_inlier(abundances.log_transform(values, totals)) & ~np.isnan(totals)]


def _is_inlier(values: np.ndarray) -> np.ndarray:
    measured = np.flatnonzero(~np.isnan(values).all(0))
    sample = values[:, measured[:: 1 + len(measured) // SAMPLED_FEATURES]]
    median = np.nanmedian if np.isnan(sample).any() else np.median  # np.median is several times faster
    deviations = np.abs(sample - median(sample, axis=0))
    deviations[np.isnan(sample).all(1)] = 0
    distance = median(deviations, axis=1)
    median_distance = np.median(distance)
    return (distance <= MAX_INLIER_DISTANCE * median_distance) | (median_distance == 0)


def standardise_views(
    preprocessor: Preprocessor, patients: Patients, views: Iterable[str], cohort_name: str
) -> Preprocessor:
    """Copy `preprocessor`, with the scalers of `views` refitted on the values of another cohort.

    Untransformed abundances are detected again, and each feature is scaled to its training mean and SD. A
    patient's inputs then depend on the rest of the cohort, but not on any outcome.

    Args:
        preprocessor: fitted on the training patients; it is not modified.
        patients: the entire other cohort, from `align_views` with `keep_unmatched`. A library size is the
            total over all features, including those that the model does not use.
        views: the names of the views to standardise.
        cohort_name: for error messages.

    Raises:
        MdjlError: fewer than `MIN_PATIENTS` patients have one of the views, or the model does not use
            z-scores.
    """
    scalers, features = dict(preprocessor.scalers), dict(preprocessor.features_)
    standardised = replace(preprocessor, scalers=scalers, features_=features)
    for name in views:
        if not scalers[name].z_scores:
            raise MdjlError(
                f"The model's weights apply to {name} values on one fixed scale, so {cohort_name} cannot be "
                "standardised for it. Provide values on that scale, fit with model.scale=z_score, or use "
                "them unchanged with standardise=false."
            )
        available = patients.features[name]
        features[name] = np.concatenate(
            [features[name], available[~pd.Index(available).isin(features[name])]]
        )
        values = standardised.align_view(patients, name)
        values = values[~np.isnan(values).all(1)]
        if len(values) < MIN_PATIENTS:
            raise MdjlError(
                f"{cohort_name} has {len(values)} patients with {name}, too few to standardise it by its own "
                f"values, which requires {MIN_PATIENTS}. Add patients of the same platform, with or without "
                "outcomes, or process the values as the training data were."
            )
        scalers[name] = scalers[name].refit_standardisation(_drop_outlier_rows(values))
    return standardised

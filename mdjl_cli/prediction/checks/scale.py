"""Check the scale of a cohort as a whole, which shows errors that no single patient's values do.

These checks stop the command and reject no patient, so that a score never depends on the batch.
"""

from collections.abc import Iterator

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.scale import MIN_PATIENTS_FOR_SD, find_shifted_covariates, find_shifted_views
from mdjl_cli.patients import Patients
from mdjl_cli.prediction.checks.ranges import MAX_PANEL_FEATURES
from mdjl_cli.prediction.scoring import Scores
from mdjl_cli.preprocessing.abundances import SCALE_NAMES
from mdjl_cli.preprocessing.views import ViewScaler
from mdjl_cli.settings.commands.bundles import NewPatientSettings

DEGREES_OF_FREEDOM = 6  # of the Student distribution assumed for training z-scores
MIN_MEAN_CHANGE = 0.5  # training SDs; a conversion that changes less hardly changes the risk
# The log-likelihood ratio at which another scale is plausible. A panel is assayed or exported separately, so
# a tie is enough. A whole view usually comes from the pipeline that produced the training data.
PANEL_THRESHOLD, WHOLE_VIEW_THRESHOLD = -1.0, 5.0


def check_view_scales(scores: Scores, as_read: Patients, settings: NewPatientSettings) -> list[str]:
    """Return a notice per view whose values are, or may be, on another scale than in training.

    Args:
        scores: of the patients who passed the checks of single patients.
        as_read: all patients, with every feature of their files.

    Raises:
        MdjlError: there is such a view, and neither `same_scale` nor `allow_shift` is set.
    """
    if settings.standardise:
        return [
            "Each view was standardised by this cohort's own values, never its outcomes. So a patient's risk "
            "depends on who else is in it, and the cohort as a whole gets about the training cohort's risk."
        ]
    is_accepted = settings.same_scale or settings.allow_shift
    if not is_accepted:
        _require_unambiguous_panels(scores, as_read)
    notices = [
        f"As a group, these patients differ from the training patients in {view}: {evidence}. If they come "
        "from another platform or batch, their groups and survival are biased; add standardise=true."
        for view, evidence in find_shifted_views(scores.pipeline.preprocessor, scores.patients).items()
    ]
    if notices and not is_accepted and len(scores.patients) >= MIN_PATIENTS_FOR_SD:
        raise MdjlError(f"{notices[0]} If they are on the training scale, add same_scale=true.")
    return notices


def check_covariate_units(scores: Scores, allow_shift: bool) -> list[str]:
    """Return a notice per covariate whose median suggests another unit; raise it unless `allow_shift`."""
    notices = [
        f"Among these patients {evidence}. If it is in another unit, their risks are wrong."
        for evidence in find_shifted_covariates(scores.pipeline.preprocessor, scores.patients)
    ]
    if notices and not allow_shift:
        raise MdjlError(f"{notices[0]} Convert it. If the difference is real, add allow_shift=true.")
    return notices


def _require_unambiguous_panels(scores: Scores, as_read: Patients) -> None:
    """Check the views of few model features, whose values often pass the range checks on any scale."""
    preprocessor, ranges = scores.pipeline.preprocessor, scores.bundle.ranges
    for view, scaler in preprocessor.scalers.items():
        if scaler.rank or scaler.varies_.sum() > MAX_PANEL_FEATURES or ranges.continuous.get(view) is False:
            continue
        is_panel = len(as_read.features[view]) <= MAX_PANEL_FEATURES
        values = scaler.convert_to_scale(preprocessor.align_view(scores.patients, view))
        if name := _find_plausible_scale(
            scaler, values, PANEL_THRESHOLD if is_panel else WHOLE_VIEW_THRESHOLD
        ):
            expected = _describe_scale(scaler, preprocessor.features_out_[view])
            raise MdjlError(
                f"The model's {len(scaler.kept_)} {view} feature(s) may be on another scale than in "
                f"training: they could be {name}. {expected} "
                "Convert them, or add same_scale=true to state that they are on that scale."
            )


def _describe_scale(scaler: ViewScaler, names: np.ndarray) -> str:
    expected = {
        "as_given": "It takes values on the scale of the training file",
        "log": "It takes unlogged values",
        "log_cpm": f"It takes the whole view unlogged, or only these features as {SCALE_NAMES['log_cpm']}",
    }[scaler.scale_]
    logged = "" if scaler.scale_ == "as_given" else " after the log"
    moments = f"a mean of {scaler.mean_[0]:.3g} and an SD of {scaler.sd_[0]:.3g}"
    return f"{expected}; {names[0]} had {moments}{logged}."


def _find_plausible_scale(scaler: ViewScaler, values: np.ndarray, threshold: float) -> str | None:
    """Name an error whose correction makes the (n, k) `values` at least about as likely under training."""
    rows, columns = np.nonzero(~np.isnan(values) & scaler.varies_)
    given, mean, sd = values[rows, columns].astype(float), scaler.mean_[columns], scaler.sd_[columns]
    if not len(given):
        return None

    def compute_log_likelihood(converted: np.ndarray) -> float:
        squared_scores = np.square((converted - mean) / sd)
        return float(-(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared_scores / DEGREES_OF_FREEDOM).sum())

    ratios = {
        name: compute_log_likelihood(converted) + np.log(slope).sum() - compute_log_likelihood(given)
        for name, converted, slope in _iterate_conversions(given, mean, sd)
        if np.mean(np.abs(converted - given) / sd) > MIN_MEAN_CHANGE
    }
    best = max(ratios, key=ratios.__getitem__, default=None)
    return best if best is not None and ratios[best] > threshold else None


def _iterate_conversions(
    given: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each common error's name, the values with it undone, and the derivative of that conversion."""
    if given.min() > 0:
        yield "unlogged", np.log2(given), 1 / (given * np.log(2))
    if given.min() >= 0 and mean.min() >= 0:
        yield "unlogged abundances", np.log2(1 + given), 1 / ((1 + given) * np.log(2))
    if given.min() >= 0 and mean.min() >= 0 and given.max() < 30:
        yield "logged once too often", np.exp2(given) - 1, np.exp2(given) * np.log(2)
    yield "z-scores", mean + sd * given, sd
    for factor in (10, 100):
        yield f"{factor} times too large", given / factor, np.full(len(given), 1 / factor)

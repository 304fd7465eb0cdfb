"""Configure a view's scaler to produce the scale that a score's weights require."""

from dataclasses import replace

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.preprocessing.abundances import (
    MAX_NEGATIVE_FRACTION,
    detect_scale,
    find_log_cpm_rows,
    find_log_scale_rows,
)
from mdjl_cli.preprocessing.views import ViewScaler

SCALES = ("as_given", "log", "log_cpm", "z_score")


def _disable_filters(scaler: ViewScaler, z_scores: bool = False) -> ViewScaler:
    return replace(scaler, max_features=None, min_reads=None, neighbours=0, z_scores=z_scores)


def configure_explicit_log(scaler: ViewScaler, scale: str, values: np.ndarray) -> ViewScaler:
    """Configure `scaler` for `model.scale=log` or `log_cpm`, regardless of the detected scale."""
    view, scaler = scaler.name, _disable_filters(scaler)
    hint = "If the values are already on the scale of the weights, set model.scale=as_given"
    if np.count_nonzero(values < 0) > MAX_NEGATIVE_FRACTION * values.size:
        raise MdjlError(f"model.scale={scale} takes logs, but view {view} has negative values. {hint}.")
    if scale == "log":
        return replace(scaler, counts=False, log=True)
    if not (scaler.counts or scaler.log) and _is_in_log_range(values):
        observed = values[~np.isnan(values).all(axis=1)]
        if find_log_cpm_rows(observed, np.ones(len(observed))).all():  # they sum to a million when unlogged
            return replace(scaler, counts=False)
        raise MdjlError(
            f"model.scale=log_cpm needs counts or log2(1 + CPM), but view {view} holds small non-integer "
            f"values that are neither. {hint}; if they are unlogged, set 'preprocess.counts=[{view}]'."
        )
    return replace(scaler, counts=True)


def _is_in_log_range(values: np.ndarray) -> bool:
    return bool(find_log_scale_rows(values)[~np.isnan(values).all(axis=1)].all())


def get_scale_warnings(
    scaler: ViewScaler, scale: str | None, values: np.ndarray, is_explicit: bool
) -> list[str]:
    """Return a warning if the `values` do not show that the configured `scaler` gives a logged `scale`."""
    if is_explicit and scale == "log" and _is_in_log_range(values):
        return [
            f"model.scale=log takes log2(1 + value) of view {scaler.name}, whose values are small enough to "
            "be logged already. If they are, set model.scale=as_given."
        ]
    if not is_explicit and scale in ("log", "log_cpm") and not (scaler.log or scaler.counts):
        return [
            f"View {scaler.name} is assumed to be logged already, as model.weights requires. If it is not, "
            f"set model.scale={scale}."
        ]
    return []


def configure_scaler(scaler: ViewScaler, scale: str | None, values: np.ndarray) -> ViewScaler:
    """Configure `scaler` to output every feature on `scale`, taking logs only of unlogged values."""
    view, scaler = scaler.name, _disable_filters(scaler, z_scores=scale == "z_score")
    if scale == "z_score":
        return scaler
    if scale == "as_given":
        return replace(scaler, counts=False, log=False)
    is_configured = scaler.log or scaler.counts is not None
    detected_scale = (
        detect_scale(values) if scaler.counts is None else "log_cpm" if scaler.counts else "as_given"
    )
    if scale is None:
        if detected_scale != "as_given" and not is_configured:
            raise MdjlError(
                f"View {view} holds unlogged abundances, and model.weights specifies no scale. Set "
                f"model.scale to the scale on which the weights were fitted, one of: {', '.join(SCALES)}."
            )
        return scaler if is_configured else replace(scaler, counts=False)
    is_unlogged = scaler.log or detected_scale != "as_given"
    if scale == "log":
        return replace(scaler, counts=False, log=is_unlogged)
    if is_unlogged and detected_scale != "log_cpm":
        raise MdjlError(
            f"The weights need log2(1 + CPM), but view {view} is unlogged and its total is not a sequencing "
            f"depth. Provide it on that scale, or normalise by its total with 'preprocess.counts=[{view}]'."
        )
    return replace(scaler, counts=is_unlogged)

"""Attribute the difference between a patient's risk and the mean training patient's to single values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mdjl_cli.models.linear.base import LinearModel
from mdjl_cli.prediction.explanation.tables import COVARIATES, require_explanation
from mdjl_cli.prediction.scoring import Scores
from mdjl_cli.preprocessing.inputs import Inputs

MAX_CONTRIBUTIONS = 10
MAX_CANDIDATES = 25  # features to evaluate, in addition to all covariates
MAX_DISTANCE = 4.0  # training SDs; a rank-based model saturates beyond this
REMAINDER_LABEL = "all others"
COLUMNS = ["patient", "rank", "view", "feature", "value", "contribution"]


class _InputColumns(NamedTuple):
    """A feature or a covariate, with its columns in the model's inputs."""

    view: str
    name: str
    columns: slice


def build_contribution_table(scores: Scores) -> pd.DataFrame:
    """Tabulate each patient's largest contributions, followed by a row for the remainder.

    A value's contribution is the patient's risk minus their risk with that value set to its training mean. A
    patient's rows sum to their risk minus the risk with every value at its mean. `value` is the input value,
    or empty if it was imputed.
    """
    preprocessor, model, patients = scores.pipeline.preprocessor, scores.pipeline.model, scores.patients
    model_inputs = model.features_, model.covariate_names_
    input_values = {
        view: pd.DataFrame(values, columns=patients.features[view]) for view, values in patients.views.items()
    }
    input_values[COVARIATES] = patients.clinical
    withheld, rows = _find_withheld_columns(scores), []
    covariates = [
        part
        for part in _list_covariates(scores)
        if part.columns.stop - part.columns.start > withheld[COVARIATES][part.columns].sum()
    ]
    with threadpool_limits(1):
        inputs = preprocessor.transform(patients).select(*model_inputs)
        average = _build_mean_patient(scores).select(*model_inputs)
        totals = scores.risk - model.predict(average)
        for row, patient_id in enumerate(patients.ids):
            patient = inputs.take(np.array([row]))
            parts = _select_candidates(scores, patient, average, withheld) + covariates
            risk, *ablated_risks = model.predict(_build_ablations(patient, average, parts))
            changes = risk - np.array(ablated_risks)
            top_indices = np.argsort(-np.abs(changes), kind="stable")[
                : min(MAX_CONTRIBUTIONS, np.count_nonzero(changes))
            ]
            for rank, index in enumerate(top_indices, 1):
                view, name, _ = parts[index]
                rows.append(
                    (
                        patient_id,
                        rank,
                        view,
                        name,
                        _format_value(input_values[view][name].iloc[row]),
                        changes[index],
                    )
                )
            rows.append(
                (
                    patient_id,
                    len(top_indices) + 1,
                    "",
                    REMAINDER_LABEL,
                    "",
                    totals[row] - changes[top_indices].sum(),
                )
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def _find_withheld_columns(scores: Scores) -> dict[str, np.ndarray]:
    """Return a mask of the rare inputs per view and for `COVARIATES`. They count towards the remainder."""
    explanation = require_explanation(scores.bundle)
    masks = {COVARIATES: explanation.is_withheld[explanation.n_features :]}
    for view, names in scores.pipeline.model.features_.items():
        is_withheld = explanation.is_withheld[explanation.get_view_columns(view)]
        masks[view] = pd.Index(names).isin(explanation.features[view][is_withheld])
    return masks


def _build_mean_patient(scores: Scores) -> Inputs:
    """Build the inputs of a patient whose values are all imputed by their training means."""
    first = scores.patients.take(np.array([0]))
    all_missing = replace(
        first,
        views={view: np.full_like(values, np.nan) for view, values in first.views.items()},
        clinical=first.clinical.map(lambda _: np.nan),
    )
    return scores.pipeline.preprocessor.transform(all_missing)


def _select_candidates(
    scores: Scores, patient: Inputs, average: Inputs, withheld: dict[str, np.ndarray]
) -> list[_InputColumns]:
    """Select the features with the largest first-order effect on `patient`, to limit model evaluations."""
    gradients = scores.pipeline.model.effects(patient).views
    candidates = []
    for view, values in patient.views.items():
        distance = np.abs(values[0] - average.views[view][0])
        if not isinstance(scores.pipeline.model, LinearModel):
            distance = distance.clip(max=MAX_DISTANCE)
        magnitudes = np.abs(gradients[view]) * distance
        order = np.argsort(-magnitudes, kind="stable")
        for column in order[~withheld[view][order]][:MAX_CANDIDATES]:
            candidates.append(
                (
                    magnitudes[column],
                    _InputColumns(view, str(patient.features[view][column]), slice(column, column + 1)),
                )
            )
    candidates.sort(key=lambda pair: -pair[0])
    return [part for _, part in candidates[:MAX_CANDIDATES]]


def _list_covariates(scores: Scores) -> list[_InputColumns]:
    """List the covariates, with the one-hot columns of a categorical covariate as one input."""
    if not scores.pipeline.model.covariate_names_:
        return []
    parts, start = [], 0
    for name, fitted in scores.pipeline.preprocessor.encoder.columns_.items():
        n_columns = len(fitted.get("levels", [None]))
        parts.append(_InputColumns(COVARIATES, name, slice(start, start + n_columns)))
        start += n_columns
    return parts


def _build_ablations(patient: Inputs, average: Inputs, parts: list[_InputColumns]) -> Inputs:
    """Stack `patient` unchanged and one copy per item of `parts`, with that input set to its mean."""
    copies = patient.take(np.zeros(1 + len(parts), dtype=int))
    for row, (view, _, columns) in enumerate(parts, 1):
        if view in copies.views:
            copies.views[view][row, columns] = average.views[view][0, columns]
        else:
            copies.covariates[row, columns] = average.covariates[0, columns]
    return copies


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None or value != value else f"{value:.6g}"

"""Filter patients and features, and align the views by patient."""

from dataclasses import replace

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.views.reading import View
from mdjl_cli.patients import Patients, Study

MAX_MISSING_FRACTION = 0.2
BLOCK_SIZE = 4096  # features per block, so that a transposed view is copied within the CPU cache


def find_patients_without_views(
    views: dict[str, View], patients: set[str], keep_incomplete: bool
) -> dict[tuple[str, str], set[str]]:
    """Group the `patients` without some view (with `keep_incomplete`, any view) by (reason, setting)."""
    exclusions = {}
    if keep_incomplete and views:
        exclusions["without any view", "views or dataset.sample_type"] = patients.difference(
            *(view.rows for view in views.values())
        )
    else:
        for name, view in views.items():
            unusable = set(view.file_patients).difference(view.rows)
            exclusions[f"without a usable tumour sample in {name}", "dataset.sample_type"] = unusable
            exclusions[f"not in {name}", "keep_incomplete=true"] = patients.difference(view.file_patients)
    return exclusions


def build_empty_cohort_error(views: dict[str, View], population: str, keep_incomplete: bool) -> MdjlError:
    """Build the error for `views` that have no patient of `population` in common."""
    view_examples = "".join(
        f"; {view.source.path} has {format_examples(view.rows) or 'no tumour'}" for view in views.values()
    )
    can_drop_views = len(views) > 1 and not keep_incomplete
    return MdjlError(
        f"No patient is left: none of {population} has {'any' if keep_incomplete else 'every'} view"
        f"{view_examples}. Check the IDs and outcomes"
        f"{', select fewer views, or set keep_incomplete=true' if can_drop_views else ''}."
    )


def align_view(view: View, patients: list[str]) -> np.ndarray:
    """Return a (patients, features) array in the order of `patients`; a missing patient's row is NaN."""
    rows = np.array([view.rows.get(patient, -1) for patient in patients])
    values = np.empty((len(rows), len(view.features)), dtype=np.float32)
    for start in range(0, values.shape[1], BLOCK_SIZE):
        values[:, start : start + BLOCK_SIZE] = view.values[rows, start : start + BLOCK_SIZE]
    values[rows < 0] = np.nan
    return values


def apply_exclusions(study: Study, log: LoadLog) -> Study:
    """Subset `study` to `log.remaining`, without copying if no patient is excluded."""
    is_included = np.array([patient in log.remaining for patient in study.patients.ids])
    return study if is_included.all() else study.take(is_included)


def filter_missing_values(study: Study, keep_incomplete: bool, log: LoadLog) -> Study:
    """Drop features and then patients with over 20% missing values, then constant features.

    With `keep_incomplete`, a patient over the threshold is kept, and that view is set to missing.
    """
    patients = study.patients
    views, feature_masks, usable_masks = dict(patients.views), {}, []
    for name, values in patients.views.items():
        is_missing = np.isnan(values)
        present = ~is_missing.all(axis=1)
        feature_masks[name] = is_missing[present].sum(axis=0) <= MAX_MISSING_FRACTION * present.sum()
        log.record_change(
            name, "feature", "excluded: over 20% missing", patients.features[name][~feature_masks[name]]
        )
        sparse = present & (
            is_missing.sum(axis=1, where=feature_masks[name])
            > MAX_MISSING_FRACTION * feature_masks[name].sum()
        )
        usable_masks.append(present & ~sparse)
        if not keep_incomplete:
            log.exclude_patients(
                f"with over 20% missing in {name}", patients.ids[sparse].tolist(), "keep_incomplete=true"
            )
            continue
        log.record_change(name, "patient", "kept without this view", patients.ids[~present])
        log.record_change(name, "patient", "kept without this view: over 20% missing", patients.ids[sparse])
        if sparse.any():
            views[name] = np.where(sparse[:, None], np.float32("nan"), values)
    if usable_masks:
        unusable = patients.ids[~np.any(usable_masks, axis=0)].tolist()
        log.exclude_patients("with over 20% missing in each view that they have", unusable)
    if not log.remaining:
        raise MdjlError(
            "Every patient has over 20% missing values in some view. Select fewer views, or set "
            "keep_incomplete=true."
        )
    study = apply_exclusions(replace(study, patients=replace(patients, views=views)), log)
    return replace(study, patients=_filter_features(study.patients, feature_masks, log))


def _filter_features(patients: Patients, complete: dict[str, np.ndarray], log: LoadLog) -> Patients:
    """Keep the features that are true in their view's `complete` mask and are not constant."""
    views, features = dict(patients.views), dict(patients.features)
    for name, values in patients.views.items():
        varies = np.fmax.reduce(values) > np.fmin.reduce(values)
        log.record_change(name, "feature", "excluded: constant", features[name][complete[name] & ~varies])
        is_selected = complete[name] & varies
        if not is_selected.any():
            raise MdjlError(
                f"No feature of the view {name} is left: among {format_count(len(patients), 'patient')}, "
                "each is constant or over 20% missing. Check its file, or select the other views with "
                "views=[...]."
            )
        if not is_selected.all():
            views[name], features[name] = values.compress(is_selected, axis=1), features[name][is_selected]
    return replace(patients, views=views, features=features)

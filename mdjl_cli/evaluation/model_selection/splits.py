"""Train/test splits. They depend on the cohort and the seed, never on the model."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.records import hash_split
from mdjl_cli.io.saved_splits import read_splits
from mdjl_cli.patients import Patients
from mdjl_cli.pipeline.spec import require_metadata
from mdjl_cli.settings.splits import AnySplits, FoldSplits, GroupSplits, HoldoutSplits, PooledSplits
from mdjl_cli.stats.folds import assign_stratified_folds, draw_stratified_sample
from mdjl_cli.stats.resampling.precision import estimate_interval_margin

MIN_TRAINING_EVENTS = 2
MIN_TRAINING_PATIENTS = 5
MAX_GROUPS = 100


@dataclass(frozen=True)
class Split:
    """One train/test partition of a cohort.

    Attributes:
        index: the split's index, from 0.
        train, test: row indices of the cohort.
        validation: the mask over `train` of the patients reserved for tuning.
        name: for group splits, the test group.
        groups: for group splits, the group of each patient in `train`.
    """

    index: int
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray
    name: str | None = None
    groups: np.ndarray | None = None

    def compute_digest(self, cohort: Cohort) -> str:
        """Hash the patient IDs, their outcomes and their assignment to train, validation or test."""
        outcomes = cohort.patients.ids, cohort.outcomes.time, cohort.outcomes.event
        return hash_split(outcomes, self.train, self.test, self.validation)


class SplitMasks(NamedTuple):
    """Masks over the cohort. Every patient outside `test` is a training patient."""

    test: np.ndarray
    validation: np.ndarray


def make_splits(cohort: Cohort, settings: AnySplits, seed: int) -> list[Split]:
    """Create the splits that `settings` specify. Raise if one is too small to train on."""
    if isinstance(settings, GroupSplits):
        splits = _create_group_splits(cohort, settings.column)
    else:
        draw = _draw_holdouts if isinstance(settings, HoldoutSplits) else _draw_folds
        splits = [
            Split(index, np.flatnonzero(~test), np.flatnonzero(test), validation[~test])
            for index, (test, validation) in enumerate(draw(cohort, settings, seed))  # type: ignore[arg-type]
        ]
    for split in splits:
        _require_minimum_size(cohort, split)
    return splits


def describe_splits(cohort: Cohort, splits: list[Split], pooled: bool) -> str:
    """Format the minimum training and test event counts of `splits` and the expected precision of a run."""
    event, noun = cohort.outcomes.event, cohort.outcomes.endpoint.event
    min_training_events = min(event[split.train].sum() for split in splits)
    min_test_events = min(event[split.test].sum() for split in splits)
    text = f"{len(splits)} splits, each with at least {min_training_events} training {noun}s"
    text += (
        "; all test patients are scored as one pool." if pooled else f" and {min_test_events} test {noun}s."
    )
    rows = np.union1d(splits[0].train, splits[0].test)
    tests = [np.searchsorted(rows, split.test) for split in splits]
    margin = estimate_interval_margin(cohort.outcomes.take(rows), tests, pooled)
    if np.isnan(margin):
        return f"{text} The C-index will have no confidence interval: that needs more splits or {noun}s."
    return (
        f"{text} Expect a 95% interval about {2 * margin:.2f} wide: a C-index below about "
        f"{0.5 + margin:.2f} will not differ from chance."
    )


def collect_split_notices(cohort: Cohort, splits: list[Split], settings: AnySplits) -> list[str]:
    """Return warnings about differences between `splits` and the requested `settings`."""
    if isinstance(settings, HoldoutSplits) and len(splits) < settings.n:
        return [f"The splits file has only {len(splits)} splits."]
    n_excluded = len(cohort) - len(splits[0].train) - len(splits[0].test)
    if isinstance(settings, GroupSplits) and n_excluded:
        return [f"{n_excluded} patient(s) have no {settings.column}, and are neither trained on nor tested."]
    return []


def get_group_labels(patients: Patients, column: str, setting: str) -> np.ndarray:
    """Return each patient's value of `column` as text, or None. Errors name `setting`."""
    require_metadata(patients, column, setting)
    values = patients.metadata[column]
    max_groups = min(MAX_GROUPS, len(values) // 2)
    if values.nunique() > max_groups:
        raise MdjlError(
            f"{setting}: {column} has {values.nunique()} distinct values, too many for groups; "
            f"the limit is {max_groups}. "
            "Choose a categorical column."
        )
    labels = [
        None if pd.isna(value) else f"{value:.15g}" if isinstance(value, float) else str(value)
        for value in values
    ]
    return np.array(labels, dtype=object)


def _draw_holdouts(cohort: Cohort, settings: HoldoutSplits, seed: int) -> list[SplitMasks]:
    event = cohort.outcomes.event
    n_validation = round(settings.validation_size * len(event))
    rngs = [np.random.default_rng([seed, index]) for index in range(settings.n)]
    if settings.file:
        test_masks = list(read_splits(Path(settings.file).expanduser(), cohort.patients.ids, settings.n))
    else:
        n_test = int(np.ceil(round(settings.test_size * len(event), 6)))
        test_masks = [draw_stratified_sample(event, n_test, rng) for rng in rngs]
    masks = []
    for test, rng in zip(test_masks, rngs, strict=False):
        validation = np.zeros(len(event), dtype=bool)
        validation[~test] = draw_stratified_sample(event[~test], min(n_validation, (~test).sum()), rng)
        masks.append(SplitMasks(test, validation))
    return masks


def _draw_folds(cohort: Cohort, settings: FoldSplits | PooledSplits, seed: int) -> list[SplitMasks]:
    event, rng = cohort.outcomes.event, np.random.default_rng(seed)
    validation_fraction = settings.validation_size if isinstance(settings, FoldSplits) else 0
    validation = draw_stratified_sample(event, round(validation_fraction * len(event)), rng)
    max_folds = int((~validation).sum())
    n_folds = settings.n or max_folds
    if not 2 <= n_folds <= max_folds:
        raise MdjlError(
            f"splits.n is the number of folds here, and must be from 2 to {max_folds}; got {n_folds}."
        )
    fold = np.full(len(event), -1)
    fold[~validation] = assign_stratified_folds(event[~validation], n_folds, rng)
    return [SplitMasks(fold == fold_index, validation) for fold_index in range(n_folds)]


def _create_group_splits(cohort: Cohort, column: str) -> list[Split]:
    """Create leave-one-group-out splits. Unlabelled patients could leak, so they are excluded."""
    labels = get_group_labels(cohort.patients, column, "splits.column")
    has_label = pd.notna(labels)
    names = sorted(
        set(labels[has_label]), key=str.lower
    )  # letter case must not reorder splits or inner folds
    if len(names) < 2:
        raise MdjlError(f"splits=groups needs two or more values of {column}, and there are {len(names)}.")
    splits = []
    for index, name in enumerate(names):
        train, test = np.flatnonzero(has_label & (labels != name)), np.flatnonzero(labels == name)
        groups = np.char.lower(labels[train].astype(str))
        splits.append(Split(index, train, test, np.zeros(len(train), bool), name, groups))
    return splits


def _require_minimum_size(cohort: Cohort, split: Split) -> None:
    events, noun = cohort.outcomes.event[split.train].sum(), cohort.outcomes.endpoint.event
    if events < MIN_TRAINING_EVENTS or len(split.train) < MIN_TRAINING_PATIENTS or not len(split.test):
        raise MdjlError(
            f"Split {split.name or split.index} has {len(split.train)} training patients with {events} "
            f"{noun}s, and {len(split.test)} test patients. Training needs {MIN_TRAINING_PATIENTS} patients "
            f"and {MIN_TRAINING_EVENTS} {noun}s, and testing 1 patient. "
            "Change the splits, or use a larger cohort."
        )

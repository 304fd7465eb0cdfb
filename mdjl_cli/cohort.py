"""The public `Cohort` class and `load` function."""

import copy
import html
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.checks.cohort import TooFewEventsError
from mdjl_cli.io.covariates import Categories
from mdjl_cli.io.load import InMemorySource, read_new_patients, read_study
from mdjl_cli.io.sources.memory import Frames
from mdjl_cli.io.sources.scverse import AnnotatedData, is_annotated
from mdjl_cli.io.summary import format_study_summary
from mdjl_cli.io.tables.cells import normalize_name
from mdjl_cli.patients import DataCheck, Outcomes, Patients, Study
from mdjl_cli.pooling.study import pool_studies, read_pooled_study
from mdjl_cli.settings.data import DATASETS, DataSettings, FolderDataset
from mdjl_cli.settings.presets import list_presets, load_preset
from mdjl_cli.settings.schema import build_unknown_setting_error


class ReadOnlyViews(dict[str, pd.DataFrame]):
    """The value of `Cohort.views`. Mutation raises `MdjlError`, since it could not change the cohort."""

    def _reject_mutation(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise MdjlError(
            "cohort.views is read-only. Build a new cohort: "
            'mdjl.Cohort(cohort.views | {"mrna": frame}, cohort.time, cohort.event).'
        )

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _reject_mutation

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Cohort:
    """Patients with their measurements and outcomes, joined and sorted by patient ID.

    Use `load` to read a cohort from files. Input from pandas objects is validated in the same way. A polars
    frame has an ID column in place of the index.

    Args:
        views: a patients-by-features DataFrame per view, indexed by patient ID.
        time: follow-up time, indexed by patient ID. Omit `time` and `event` for new patients.
        event: whether the event was observed, indexed by patient ID.
        clinical: a patients-by-columns DataFrame. Unless `covariates` is set, every column is a covariate
            except those that `strata`, `entry_column` and `ignore` name. A `Categorical` is categorical.
        name: the cohort's name in reports.
        **settings: the keyword arguments of `load`, such as `covariates`, `time_unit` and `event_value`.

    Attributes:
        study: the included patients, as arrays.
        as_read: all patients with measurements, before filtering for missing outcomes, missing values and
            constant features. Prediction uses it, so that a patient's risk score does not depend on the other
            patients in the files.
        settings: the data settings with which the cohort was loaded.
    """

    study: Study
    as_read: Study
    settings: DataSettings
    _objects: InMemorySource | None = None
    _default_covariates: list[str] | None = None
    _has_source = False
    _too_few_events_error: TooFewEventsError | None = None

    def __init__(
        self,
        views: Mapping[str, pd.DataFrame] | None = None,
        time: pd.Series | None = None,
        event: pd.Series | None = None,
        clinical: pd.DataFrame | None = None,
        name: str = "cohort",
        **settings: Any,
    ) -> None:
        objects = Frames.from_arguments(
            name, {} if views is None else views, time, event, clinical, settings.get("id_column")
        )
        if objects.clinical is not None and settings.get("covariates") is None:
            settings.pop("covariates", None)
            self._default_covariates = list(map(str, objects.clinical.columns))
        data_settings = DataSettings.from_values(build_data_values("folder", settings))
        self._load(self._apply_default_covariates(data_settings), objects)

    def _apply_default_covariates(self, settings: DataSettings) -> DataSettings:
        """Set `covariates`, if the caller did not, to the clinical columns that have no other role."""
        if self._default_covariates is None:
            return settings
        assert isinstance(settings.dataset, FolderDataset)
        reserved = filter(None, [settings.strata, settings.dataset.entry_column, *settings.dataset.ignore])
        reserved_names = set(map(normalize_name, reserved))
        covariates = [name for name in self._default_covariates if normalize_name(name) not in reserved_names]
        return settings.model_copy(update={"covariates": covariates})

    @classmethod
    def from_study(
        cls, study: Study, as_read: Study | None = None, settings: DataSettings | None = None
    ) -> Self:
        """Wrap an already validated `study`; `as_read` defaults to `study`."""
        cohort = cls.__new__(cls)
        cohort.study = study
        cohort.as_read = as_read or study
        cohort.settings = settings or DataSettings.from_values({})
        return cohort

    @classmethod
    def _from_settings(cls, settings: DataSettings, objects: InMemorySource | None) -> Self:
        cohort = cls.__new__(cls)
        cohort._load(settings, objects)
        return cohort

    def _load(self, settings: DataSettings, objects: InMemorySource | None) -> None:
        self.settings, self._objects, self._has_source = settings, objects, True
        if settings.pooled_paths and objects is None:
            self.study = self.as_read = read_pooled_study(settings)
            return
        try:
            self.study, self.as_read = read_study(settings, objects)
        except TooFewEventsError as error:  # a cohort with too few events is still valid for prediction
            self.study = self.as_read = error.as_read
            self._too_few_events_error = error.with_traceback(None)

    def take(self, rows: np.ndarray) -> Self:
        """Return the subcohort at `rows`, an array of integer indices or a boolean mask."""
        return self.from_study(self.study.take(rows), settings=self.settings)

    def with_settings(self, **settings: Any) -> Self:
        """Reload the source with changed `settings`, which are keyword arguments of `load`."""
        changed = DataSettings.from_values(_merge_keywords(self.settings.model_dump(), settings))
        keeps_covariates = changed.covariates == self.settings.covariates
        if keeps_covariates:
            changed = self._apply_default_covariates(changed)
        if changed == self.settings:
            return self
        is_same_source = (
            changed.model_copy(update={"feature_map": self.settings.feature_map}) == self.settings
        )
        if is_same_source and not changed.pooled_paths:  # only pooling reads feature_map at load time
            cohort = copy.copy(self)
            cohort.settings = changed
            return cohort
        if not self._has_source:
            raise MdjlError(
                f"Cannot change {', '.join(settings)}: this subset of {self.name} has no source to reload. "
                "Pass the settings to mdjl.load or mdjl.Cohort."
            )
        cohort = self._from_settings(changed, self._objects)
        cohort._default_covariates = self._default_covariates if keeps_covariates else None
        return cohort

    def for_model(
        self, features: Mapping[str, Collection[str]], categorical: Categories, **settings: Any
    ) -> Study:
        """Reload all patients with measurements, using a fitted model's inputs to interpret the tables.

        Args:
            features: the model's feature names per view.
            categorical: the model's categorical covariates, preferably as a mapping from name to levels.
            **settings: overrides of the keyword arguments of `load`, such as `views` and `covariates`.

        Returns:
            The unfiltered study. A subcohort has no source to reload, and returns `as_read`.
        """
        if self.patients.cohorts is not None:
            raise MdjlError(
                f"{self.name} is pooled, which is only for training. Pass its cohorts separately."
            )
        if not self._has_source:
            return self.as_read
        changed = DataSettings.from_values(_merge_keywords(self.settings.model_dump(), settings))
        return read_new_patients(changed, features, categorical, self._objects)

    def __len__(self) -> int:
        return len(self.patients)

    def __repr__(self) -> str:
        return "<Cohort " + "\n  ".join(self._summary_lines) + ">"

    def _repr_html_(self) -> str:
        title, *lines = map(html.escape, self._summary_lines)
        items = "".join(f"<li>{line}</li>" for line in lines)
        return f"<div><b>{title}</b><ul>{items}</ul></div>"

    @property
    def _summary_lines(self) -> list[str]:
        return [*format_study_summary(self.study), *self.data_check.notices]

    @property
    def name(self) -> str:
        """The name of the dataset or of its directory."""
        return self.study.name

    @property
    def simulated(self) -> bool:
        """Whether the data are simulated."""
        return self.study.simulated

    @property
    def data_check(self) -> DataCheck:
        """The report of loaded files, matched IDs and exclusions."""
        return self.study.data_check

    @property
    def patients(self) -> Patients:
        """The measurements as arrays."""
        return self.study.patients

    @property
    def outcomes(self) -> Outcomes:
        """Time and event arrays with their unit and endpoint; raises `MdjlError` if unusable for training."""
        if self._too_few_events_error:
            raise MdjlError(str(self._too_few_events_error), setting=self._too_few_events_error.setting)
        return self._required_outcomes

    @property
    def _required_outcomes(self) -> Outcomes:
        if self.study.outcomes is None:
            raise MdjlError(
                f"{self.name} has no outcomes, which training requires. Add a table named survival (TSV, "
                "CSV, xlsx or Parquet), set dataset.time_column and dataset.event_column, or pass time= "
                "and event= to mdjl.Cohort.",
                setting="dataset.time_column",
            )
        return self.study.outcomes

    @property
    def time(self) -> pd.Series:
        """Follow-up time per patient, in the time unit of the input."""
        return pd.Series(self._required_outcomes.time, self._index, name="time", copy=True)

    @property
    def event(self) -> pd.Series:
        """True for each patient whose event was observed."""
        return pd.Series(self._required_outcomes.event, self._index, name="event", copy=True)

    @property
    def views(self) -> ReadOnlyViews:
        """A read-only mapping with a copy of each view: patients by features, before preprocessing."""
        return ReadOnlyViews(
            (name, pd.DataFrame(values, self._index, self.patients.features[name], copy=True))
            for name, values in self.patients.views.items()
        )

    @property
    def clinical(self) -> pd.DataFrame:
        """A patients-by-covariates DataFrame, with each category in its most frequent spelling."""
        return self.patients.clinical_for_display.set_axis(self._index)

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.patients.ids, dtype=object, name="patient")


def load(source: Any, **keywords: Any) -> Cohort:
    """Load and validate a cohort.

    Args:
        source: a dataset name such as "gbm"; the path of a directory, table or dataset YAML; or an AnnData or
            MuData object. Pass a directory that has a dataset's name as "./gbm" or as a `Path`. A list of
            paths, or of `Cohort` objects, is pooled into one training cohort that is stratified by `cohort`.
        **keywords: data settings such as `views` and `covariates`, and `dataset` settings such as
            `event_value`.

    Raises:
        MdjlError: if the input is invalid or ambiguous. The message names the setting that resolves it.

    Example:
        >>> cohort = load("simulated", n_patients=50, covariates=["age"])
        >>> cohort.clinical.shape
        (50, 1)
    """
    if isinstance(source, list | tuple) and source and all(isinstance(item, Cohort) for item in source):
        members = [item.with_settings(**keywords) for item in source]
        settings = members[0].settings
        return Cohort.from_study(pool_studies([member.study for member in members], settings), None, settings)
    if is_annotated(source):
        data = source.to_memory() if source.isbacked and hasattr(source, "to_memory") else source.copy()
        objects = AnnotatedData(data, Path(type(source).__name__))
        return Cohort._from_settings(DataSettings.from_values(build_data_values("folder", keywords)), objects)
    return Cohort._from_settings(DataSettings.from_values(build_data_values(source, keywords)), None)


def read_cohort(settings: DataSettings) -> Cohort:
    """Load the cohort that the validated `settings` describe."""
    return Cohort._from_settings(settings, None)


def build_data_values(source: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the `source` and `keywords` of `load` to the nested values of `DataSettings`."""
    if isinstance(source, list | tuple):
        return _merge_keywords({"dataset": load_preset("dataset", "folder") | {"path": source}}, keywords)
    if not isinstance(source, str | os.PathLike):
        raise MdjlError(
            f"source must be a path or a dataset name, not a {type(source).__name__}. For tables in memory, "
            "use mdjl.Cohort."
        )
    if source in list_presets("dataset"):
        dataset = load_preset("dataset", source)
    else:
        dataset = load_preset("dataset", "folder") | {"path": os.fspath(source)}
    return _merge_keywords({"dataset": dataset}, keywords)


def _merge_keywords(values: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Copy `values`, merging each of `keywords` into the top level or the `dataset` section."""
    top_level_fields = [name for name in DataSettings.model_fields if name != "dataset"]
    dataset_fields = [name for name in DATASETS[values["dataset"]["kind"]].model_fields if name != "kind"]
    merged = {**values, "dataset": dict(values["dataset"])}
    for name, value in keywords.items():
        if name in top_level_fields:
            merged[name] = value
        elif name in dataset_fields:
            merged["dataset"][name] = value
        elif name == "dataset" and isinstance(value, Mapping):
            merged["dataset"] |= value
        else:
            raise build_unknown_setting_error(name, [*top_level_fields, *dataset_fields])
    return merged

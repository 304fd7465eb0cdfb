"""Convert between scikit-learn's `X` and `y` and the models' `Inputs` and `Outcomes`.

A flat table has one column `VIEW:FEATURE` per feature, followed by the covariates.
"""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.patients import Outcomes
from mdjl_cli.preprocessing.covariates import CovariateEncoder
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.ties import ZERO_TOLERANCE

DEFAULT_VIEW_NAME = "features"
COVARIATES_ATTRIBUTE = "covariates"  # the key in `DataFrame.attrs` that lists the encoded covariates
# An encoded level (`stage: ii`) and a genomic position (`chr1:100`, `1:100`) have no view prefix.
VIEW_COLUMN = re.compile(r"(?!(?:chr)?(?:\d+|[XYM]|MT):)([^:]+):(\S.*)", re.DOTALL)
MAX_INFERRED_COVARIATES = 100
OPTIONAL_OUTCOME_FIELDS = {"entry": float, "competing": bool, "stratum": str}
# The encoded covariates of the enclosing pipeline's input, since transformers discard `DataFrame.attrs`.
PIPELINE_COVARIATES: ContextVar[list[str] | None] = ContextVar("pipeline_covariates", default=None)


def get_covariate_columns(X: pd.DataFrame) -> list[str]:
    """Return the covariate columns of the flat table `X`; also a selector for `ColumnTransformer`.

    They are listed in `X.attrs["covariates"]`, or else are the columns without a `VIEW:` prefix. A table
    without such prefixes is a single view and has no covariates.
    """
    names = [str(name) for name in X.columns]
    if (declared := _get_declared_covariates(X)) is not None:
        suffixes = tuple(f"__{name}" for name in declared)  # `ColumnTransformer` adds a prefix
        return [name for name in names if name in declared or name.endswith(suffixes)]
    unprefixed = [name for name in names if not VIEW_COLUMN.fullmatch(name)]
    prefixed_count = len(names) - len(unprefixed)
    follows_features = names[prefixed_count:] == unprefixed and len(unprefixed) <= MAX_INFERRED_COVARIATES
    return unprefixed if prefixed_count and (follows_features or prefixed_count > len(unprefixed)) else []


def get_feature_columns(X: pd.DataFrame) -> list[str]:
    """Return the columns of the flat table `X` that are not covariates; also a column selector."""
    covariates = set(get_covariate_columns(X))
    return [str(name) for name in X.columns if str(name) not in covariates]


def build_flat_table(inputs: Inputs) -> pd.DataFrame:
    """Concatenate `inputs` into a flat table, indexed by patient ID."""
    names = [f"{view}:{feature}" for view, features in inputs.features.items() for feature in features]
    values = np.hstack([*inputs.views.values(), inputs.covariates], dtype=float)
    table = pd.DataFrame(values, inputs.metadata.index, [*names, *inputs.covariate_names])
    table.attrs[COVARIATES_ATTRIBUTE] = list(inputs.covariate_names)
    return table


@dataclass(frozen=True)
class TableLayout:
    """The roles of the columns of a single table `X`, determined in `fit` and reused in `predict`.

    Attributes:
        views: per view, the feature name of each of its columns, by column name.
        covariates: the names of the covariate columns.
        encoder: the encoder fitted to the covariates; None if they are already encoded.
    """

    views: dict[str, dict[str, str]]
    covariates: list[str]
    encoder: CovariateEncoder | None = None

    @classmethod
    def from_table(cls, X: Any, uses_views: bool = True) -> Self:
        """Infer the layout of `X`. Without `uses_views`, unprefixed columns are always covariates."""
        table = _convert_to_table(X)
        covariates = get_covariate_columns(table)
        if not uses_views and not covariates:
            covariates = [name for name in table.columns if not VIEW_COLUMN.fullmatch(name)]
        columns = table.columns.difference(covariates, sort=False)
        matches = [match for name in columns if (match := VIEW_COLUMN.fullmatch(name))]
        views: dict[str, dict[str, str]] = {}
        if len(matches) < len(columns):
            views[DEFAULT_VIEW_NAME] = {name: name for name in columns}
        else:
            for match in matches:
                views.setdefault(match[1], {})[match[0]] = match[2]
        clinical = _normalize_covariates(table[covariates])
        is_numeric = clinical.select_dtypes("number").dropna().shape == clinical.shape
        is_encoded = not covariates or (is_numeric and bool(_get_declared_covariates(table)))
        return cls(views, covariates, None if is_encoded else CovariateEncoder().fit(clinical))

    @classmethod
    def from_names(cls, features: dict[str, np.ndarray], covariate_names: list[str]) -> Self:
        """Return the layout of the flat table of `features` and the encoded `covariate_names`."""
        prefixes = {view: "" if view == DEFAULT_VIEW_NAME else f"{view}:" for view in features}
        views = {view: {prefixes[view] + name: name for name in names} for view, names in features.items()}
        return cls(views, covariate_names)

    def build_inputs(self, X: Any) -> Inputs:
        """Split `X` into views and covariates. Absent features are omitted; the model reports them."""
        table = _convert_to_table(X)
        if absent := [name for name in self.covariates if name not in table]:
            raise MdjlError(f"The model was fitted with the covariate {absent[0]}, which is not in X.")
        views = {}
        for view, feature_by_column in self.views.items():
            columns = [name for name in feature_by_column if name in table.columns]
            views[view] = table[columns].set_axis([feature_by_column[name] for name in columns], axis=1)
        clinical = _normalize_covariates(table[self.covariates])
        if self.encoder is None:
            covariates = _convert_to_finite_values(clinical, "The covariates")
            return _build_inputs(views, table.index, covariates, self.covariates)
        return _build_inputs(
            views, table.index, self.encoder.transform(clinical, len(table)), self.encoder.names
        )


def is_single_table(X: Any) -> bool:
    """Return whether `X` is one table or array, as opposed to `Inputs` or a mapping of views."""
    return not isinstance(X, Inputs | Mapping)


def as_inputs(X: Any) -> Inputs:
    """Convert `X`, which is a table, a mapping of view names to tables, or `Inputs`, to `Inputs`."""
    if isinstance(X, Inputs):
        return X
    if is_single_table(X):
        return TableLayout.from_table(X).build_inputs(X)
    tables = {str(view): _convert_to_table(table) for view, table in X.items()}
    if not tables:
        raise MdjlError("X has no views; expected a table, or a mapping with at least one table.")
    patient_ids = next(iter(tables.values())).index
    for view, table in tables.items():
        if not table.index.equals(patient_ids):
            raise MdjlError(
                f"The row index of view {view} in X differs from that of the first view; expected the same "
                "patients in the same order. Use mdjl.Cohort to join views by ID."
            )
    return _build_inputs(tables, patient_ids, np.zeros((len(patient_ids), 0), np.float32), [])


def as_outcomes(y: Any, patient_ids: pd.Index | None = None) -> Outcomes:
    """Convert `y`, a table or structured array with the fields `time` and `event`, to `Outcomes`.

    The fields `entry`, `competing` and `stratum` are optional. As in scikit-survival, two fields may have any
    names if exactly one is boolean: that one is the event. If the index of `y` is a permutation of the
    string `patient_ids`, the rows are joined by ID.
    """
    if isinstance(y, Outcomes):
        return y
    table = pd.DataFrame(y)
    if patient_ids is not None and _is_id_permutation(table.index, patient_ids):
        table = table.loc[patient_ids]
    boolean_columns, other_columns = table.select_dtypes(bool), table.select_dtypes(exclude=bool)
    if {"time", "event"} <= set(table):
        time, event = table["time"], table["event"]
    elif boolean_columns.shape[1] == other_columns.shape[1] == 1:
        time, event = other_columns.iloc[:, 0], boolean_columns.iloc[:, 0]
    else:
        raise MdjlError(
            "y must be a table or structured array with the fields time and event, "
            f"but has the fields {list(table.columns)}."
        )
    if len(invalid_events := event[~event.isin([0, 1])]):
        raise MdjlError(f"In y, each event must be 0 or 1, not {invalid_events.iloc[0]}.")
    if len(invalid_times := time[~(time >= 0)]):
        raise MdjlError(f"In y, each time must be a non-negative number, not {invalid_times.iloc[0]}.")
    design: dict[str, Any] = {}
    for name, dtype in OPTIONAL_OUTCOME_FIELDS.items():
        if name in table:
            if table[name].isna().any():
                raise MdjlError(f"In y, the field {name} has missing values; expected one per patient.")
            design[name] = table[name].to_numpy(dtype)
    if "entry" in design and (design["entry"] >= time).any():
        raise MdjlError("In y, each entry must be less than the patient's time.")
    if "competing" in design and (design["competing"] & event.to_numpy(bool)).any():
        raise MdjlError("In y, event must be 0 for each patient with a competing event.")
    return Outcomes(time.to_numpy(float), event.to_numpy(bool), **design)


def build_structured_outcomes(outcomes: Outcomes) -> np.ndarray:
    """Return a structured array with the fields `event` and `time`, then any `entry` and `stratum`."""
    arrays = {name: getattr(outcomes, name) for name in ("event", "time", "entry", "stratum")}
    arrays = {name: values for name, values in arrays.items() if values is not None}
    y = np.empty(len(outcomes), dtype=[(name, values.dtype) for name, values in arrays.items()])
    for name, values in arrays.items():
        y[name] = values
    return y


def _get_declared_covariates(table: pd.DataFrame) -> list[str] | None:
    return table.attrs.get(COVARIATES_ATTRIBUTE, PIPELINE_COVARIATES.get())


def _is_id_permutation(index: pd.Index, patient_ids: pd.Index) -> bool:
    return index.inferred_type == "string" and index.is_unique and set(index) == set(patient_ids)


def _convert_to_table(X: Any) -> pd.DataFrame:
    """Return `X` as a DataFrame with unique string column names."""
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    table = table.set_axis(table.columns.map(str), axis=1)
    if table.columns.has_duplicates:
        raise MdjlError(
            f"X has two columns named {table.columns[table.columns.duplicated()][0]}; expected unique names."
        )
    return table


def _normalize_covariates(clinical: pd.DataFrame) -> pd.DataFrame:
    """Convert numeric columns to float, and others to lowercase levels with None for missing values."""
    columns = {
        name: column.astype(float)
        if pd.api.types.is_numeric_dtype(column)
        else pd.Series([None if pd.isna(x) else str(x).lower() for x in column], column.index, object)
        for name, column in clinical.infer_objects().items()
    }
    return pd.DataFrame(columns, clinical.index)


def _convert_to_finite_values(table: pd.DataFrame, subject: str) -> np.ndarray:
    try:
        values = table.to_numpy(np.float32, copy=True)
    except (TypeError, ValueError) as error:
        raise MdjlError(
            f"{subject} in X must be numeric ({error}). To pass covariates, name the feature columns "
            "VIEW:FEATURE."
        ) from error
    if not np.isfinite(values).all():
        raise MdjlError(
            f"{subject} in X must be finite, without missing or infinite values (NaN, inf). "
            "mdjl.fit and mdjl.evaluate impute missing values."
        )
    return values


def _build_inputs(
    tables: dict[str, pd.DataFrame], patient_ids: pd.Index, covariates: np.ndarray, covariate_names: list[str]
) -> Inputs:
    views = {view: _convert_to_finite_values(table, f"View {view}") for view, table in tables.items()}
    features = {view: table.columns.to_numpy(str) for view, table in tables.items()}
    # The scale of X is unknown, so only the relative tie tolerance applies. An absolute tolerance would tie
    # distinct small values.
    tolerances = {view: np.full(len(names), ZERO_TOLERANCE) for view, names in features.items()}
    return Inputs(views, features, covariates, covariate_names, pd.DataFrame(index=patient_ids), tolerances)

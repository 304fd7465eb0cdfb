"""Evaluate a precomputed risk score or published weights without refitting."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import truncate_list
from mdjl_cli.models.feature_tables.library import locate_signature, read_signature
from mdjl_cli.models.feature_tables.weights import convert_table_to_weights
from mdjl_cli.models.linear.base import LinearModel, require_unranked
from mdjl_cli.models.linear.score_scales import (
    SCALES,
    configure_explicit_log,
    configure_scaler,
    get_scale_warnings,
)
from mdjl_cli.models.linear.synonyms import Synonyms, match_names
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.patients import Patients
from mdjl_cli.preprocessing.abundances import (
    SCALE_NAMES,
)
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.views import ViewScaler
from mdjl_cli.settings.schema import Flag, Number, Text, with_error_message

MIN_INFORMATIVE_CENTRE = 1e-3
CENTRE_TOLERANCE = 1e-5  # the rounding error of float32 means
SAME_COHORT_MESSAGE = (
    "The centres in model.weights equal this cohort's means, so the weights were fitted on it."
)


def _normalize_weights(weights: Any) -> Any:
    if isinstance(weights, pd.Series | pd.DataFrame):
        return convert_table_to_weights(weights)
    return os.fspath(weights) if isinstance(weights, os.PathLike) else weights


Weights = Annotated[
    str | dict[Text, Number] | list[dict[str, Any]],
    BeforeValidator(_normalize_weights),
    with_error_message("a file, or weights by name, such as {A:0.3,B:-1}"),
]


@dataclass(kw_only=True, eq=False)
class Score(LinearModel):
    """A precomputed risk score. It is never refitted or sign-flipped: higher means worse.

    Args:
        column: the clinical column that holds each patient's score.
        weights: as an alternative to `column`, the features and their weights: a file, a DataFrame, a Series
            or a mapping. A directory, or a table with a column `signature`, holds several signatures.
        signature: the name of one of those signatures.
        scale: the scale to which the cohort's values are converted. Defaults to the scale in the file, or
            else to the untransformed values. Counts and other unlogged abundances require a scale.
        allow_missing: skip features that are missing from the cohort, and impute missing scores with the
            training median.
        synonyms: the cohort features that `feature_map` matched to the weights. Not stored in bundles.

    Attributes:
        intercept_: the constant term of the risk.
        median_: with `column`, the median training score; otherwise None.
    """

    min_views: ClassVar[int] = 0

    column: Text | None = None
    weights: Weights | None = None
    signature: Text | None = None
    scale: Literal["as_given", "log", "log_cpm", "z_score"] | None = None
    allow_missing: Flag = False
    synonyms: Synonyms | None = field(default=None, repr=False, metadata={"stored": False})

    intercept_: float = field(init=False, repr=False)
    median_: float | None = field(init=False, repr=False)

    def fit(self, X: Any, y: Any) -> Self:
        """Match the weights to the columns of `X`, which must already be on the scale of the weights."""
        if self.scale not in (None, "as_given"):
            raise MdjlError(
                f"Score.fit does not preprocess X, so it cannot apply scale={self.scale!r}. Convert X and "
                "set scale=None, or use mdjl.fit."
            )
        return super().fit(X, y)

    def adapt_preprocessor(self, preprocessor: Preprocessor, patients: Patients) -> Preprocessor:
        """Transform the views that have weights to the scale of the weights, and remove the other views."""
        self._require_one_source()
        if self.column:
            self._read_scores(patients.metadata.set_axis(patients.ids))
            return replace(preprocessor, scalers={})
        weights = self._match_weights({view: patients.features[view] for view in preprocessor.scalers})
        scalers, self._cohort_warnings = {}, []
        for view, rows in _group_by_view(weights, list(preprocessor.scalers)).items():
            scaler, values, scale = (
                preprocessor.scalers[view],
                patients.views[view],
                self._resolve_scale(rows),
            )
            if self.scale in ("log", "log_cpm"):
                scalers[view] = configure_explicit_log(scaler, self.scale, values)
            else:
                scalers[view] = configure_scaler(scaler, scale, values)
            self._cohort_warnings += get_scale_warnings(scalers[view], scale, values, self.scale is not None)
        adapted = replace(preprocessor, scalers=scalers)
        require_unranked(adapted, "score")
        self._is_fitted_on_cohort = _has_cohort_centres(weights, scalers, patients)
        if self._is_fitted_on_cohort:
            self._cohort_warnings.append(f"{SAME_COHORT_MESSAGE} Their score on this cohort is optimistic.")
        return adapted

    def get_parameter_warnings(self, n_views: int) -> list[str]:
        """Return the notices on the weights file, and on the scales that `adapt_preprocessor` selected."""
        notices = read_signature(self.weights, self.signature).notices if self.weights else []
        return [*notices, *vars(self).get("_cohort_warnings", [])]

    def check_evaluation(self) -> None:
        """Raise `MdjlError` if `adapt_preprocessor` found that the weights were fitted on the cohort."""
        if vars(self).get("_is_fitted_on_cohort"):
            raise MdjlError(
                f"{SAME_COHORT_MESSAGE} Evaluating them here is leakage. Use model=signature, which selects "
                "features within each split, or mdjl validate on other patients."
            )

    def get_metadata_columns(self) -> list[str]:
        """Return the score column, if `column` is set."""
        return [self.column] if self.column else []

    def get_input_files(self) -> list[str]:
        """Return the path of the weights file, if any. A fitted model does not read it again."""
        if not isinstance(self.weights, str):
            return []
        return [str(locate_signature(self.weights, self.signature)[0])]

    def get_named_features(self) -> list[str]:
        """Return the names of the weighted features, as the user wrote them."""
        return list(dict.fromkeys(self._read_weights().feature)) if self.weights else []

    def count_matched_features(self, features: dict[str, np.ndarray]) -> tuple[int, int]:
        """Return the number of weighted features that are among `features` (per view), and their total."""
        is_in_view = self._find_views(self._read_weights(), features)[1]
        return int(is_in_view.any(axis=1).sum()), len(is_in_view)

    def estimate_memory(self, n_patients: int, feature_counts: Sequence[int]) -> float:
        """Return 0, because no coefficients are fitted."""
        return 0

    def _fit(self, training: TrainingSet) -> None:
        self._require_one_source()
        self.covariate_names_, self.covariate_coef_ = [], np.zeros(0)
        self.features_, self.coef_, self.intercept_, self.median_ = {}, {}, 0.0, None
        if self.column:
            scores = self._read_scores(training.inputs.metadata)
            self.median_ = float(np.nanmedian(scores)) if np.isfinite(scores).any() else 0.0
            return
        weights = self._match_weights(training.inputs.features)
        if len(missing_features := weights.feature[weights.view == ""]):
            self.notes_.append(
                f"The score omits features missing from the cohort: {', '.join(missing_features)}."
            )
        for view, rows in _group_by_view(weights, list(training.inputs.views)).items():
            self.features_[view] = rows.feature.to_numpy(str)
            self.coef_[view] = rows.weight.to_numpy(float)
            self.intercept_ -= float(rows.weight @ rows.centre)

    def _predict(self, inputs: Inputs) -> np.ndarray:
        if self.median_ is None:
            return super()._predict(inputs) + self.intercept_
        scores = self._read_scores(inputs.metadata)
        return np.where(np.isnan(scores), self.median_, scores)

    def _require_one_source(self) -> None:
        if (self.column is None) == (self.weights is None):
            raise MdjlError("model=score needs either model.column=NAME or model.weights=FILE, and not both.")

    def _read_scores(self, metadata: pd.DataFrame) -> np.ndarray:
        """Return the (n,) values of `column` in `metadata`, which is indexed by patient ID."""
        if self.column not in metadata:
            raise MdjlError(f"The patients have no clinical column {self.column}, which model.column names.")
        raw_values = metadata[self.column]
        scores = pd.to_numeric(raw_values, errors="coerce")
        if len(non_numeric := raw_values[raw_values.notna() & scores.isna()]):
            raise MdjlError(
                f"Column {self.column} holds {non_numeric.iloc[0]!r}, but model.column must hold numbers."
            )
        if len(missing_ids := raw_values.index[raw_values.isna()]) and not self.allow_missing:
            raise MdjlError(
                f"{len(missing_ids)} patient(s), such as {missing_ids[0]}, have no {self.column}. "
                "Exclude them, or impute the median training score with model.allow_missing=true."
            )
        return scores.to_numpy(float)

    def _read_weights(self) -> pd.DataFrame:
        return read_signature(self.weights or {}, self.signature).rows

    def _find_views(
        self, weights: pd.DataFrame, features: dict[str, np.ndarray]
    ) -> tuple[dict[str, dict[str, list[str]]], pd.DataFrame]:
        """Return `match_names` per view, and a weights-by-views mask of where each feature is."""
        matches = {
            view: match_names(view, names, weights.feature, self.synonyms) for view, names in features.items()
        }
        declared_view = weights.view.str.lower()
        is_unrestricted = ~declared_view.isin([view.lower() for view in features])
        is_in_view = {
            view: weights.feature.isin(view_matches) & ((declared_view == view.lower()) | is_unrestricted)
            for view, view_matches in matches.items()
        }
        return matches, pd.DataFrame(is_in_view, index=weights.index)

    def _match_weights(self, features: dict[str, np.ndarray]) -> pd.DataFrame:
        """Return the weights table with each feature's view, which is "" for a missing feature."""
        weights = self._read_weights()
        matches, is_in_view = self._find_views(weights, features)
        n_views = is_in_view.sum(axis=1)
        if (n_views > 1).any():
            row = n_views.idxmax()
            views = is_in_view.columns[is_in_view.loc[row]]
            raise MdjlError(
                f"The feature {weights.feature[row]} of model.weights is in the views {', '.join(views)}. "
                f"Add a column named view, or choose one with 'preprocess.use_views=[{views[0]}]'."
            )
        missing_features = weights.feature[n_views == 0]
        if len(missing_features) == len(weights):
            examples = ", ".join(name for names in features.values() for name in names[:2]) or "none"
            raise MdjlError(
                f"model.weights names no feature of the cohort, whose feature names include: {examples}. "
                "For other kinds of ID, set feature_map=hgnc or feature_map=FILE."
            )
        if len(missing_features) and not self.allow_missing:
            raise MdjlError(
                f"The cohort is missing {len(missing_features)} of the {len(weights)} features of "
                f"model.weights, such as {truncate_list(list(missing_features), 3)}. Set feature_map=hgnc to "
                "match former symbols, or model.allow_missing=true to evaluate the score without them."
            )
        weights["view"] = is_in_view.idxmax(axis=1).where(n_views > 0, "")
        weights["feature"] = [
            matches[view][name] if view else [name]
            for view, name in zip(weights.view, weights.feature, strict=True)
        ]
        weights["weight"] /= weights.feature.map(len)
        return weights.explode("feature", ignore_index=True)

    def _resolve_scale(self, weights: pd.DataFrame) -> str | None:
        """Return `self.scale`, or else the scale that the `weights` of one view specify."""
        scale_by_label: dict[str, str] = {label.lower(): scale for scale, label in SCALE_NAMES.items()}
        file_scales = {scale_by_label.get(label, label) for label in weights.scale.str.lower() if label}
        if not self.scale and (len(file_scales) > 1 or not file_scales <= set(SCALES)):
            raise MdjlError(
                f"{self.weights} specifies the scale {' and '.join(sorted(file_scales))} for one view. "
                f"Set model.scale to one of: {', '.join(SCALES)}."
            )
        return self.scale or next(iter(file_scales), None)


def _group_by_view(weights: pd.DataFrame, views: list[str]) -> dict[str, pd.DataFrame]:
    return {view: weights[weights.view == view] for view in views if (weights.view == view).any()}


def _has_cohort_centres(weights: pd.DataFrame, scalers: dict[str, ViewScaler], patients: Patients) -> bool:
    """Return whether every centre in `weights` is the feature's mean in `patients`, as `mdjl fit` writes it.

    A centre near 0 is the mean of any standardised cohort, so it is no evidence.
    """
    rows = weights[(weights.view != "") & (weights.centre.abs() > MIN_INFORMATIVE_CENTRE)]
    for view, view_rows in _group_by_view(rows, list(scalers)).items():
        values = replace(scalers[view]).fit_transform(patients.views[view])
        means = values[:, pd.Index(patients.features[view]).get_indexer(view_rows.feature)].mean(
            0, dtype=float
        )
        if not np.allclose(means, view_rows.centre, rtol=CENTRE_TOLERANCE, atol=CENTRE_TOLERANCE):
            return False
    return rows.centre.nunique() > 1

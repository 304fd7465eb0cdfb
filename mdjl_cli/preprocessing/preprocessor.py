"""The preprocessing pipeline from `Patients` to `Inputs`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.patients import Patients
from mdjl_cli.preprocessing.cohorts import CohortScaler, holds_calls
from mdjl_cli.preprocessing.covariates import CovariateEncoder
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.views import ViewScaler
from mdjl_cli.settings.preprocessing import PreprocessSettings


@dataclass
class Preprocessor:
    """The transformers configured by the `preprocess` settings, and their fitted state.

    Attributes:
        scalers: one per input view of the model.
        metadata_columns: the clinical columns that are passed to the model unchanged.
        encoder: the covariate encoder.
        features_: per view, the input features of its scaler, in order. The model needs those at the
            scaler's `kept_`; the others only contribute to the library size of a view of counts.
        candidate_masks: per view, an optional mask of the features that may be selected. Used only to fit.
        pooled_views_: the views that were standardised within each cohort of a pooled training set. Their
            scalers take z-scores, so a new cohort must be standardised by its own values too.
        cohort_scalers_: the scalers of those cohorts, per view. They are not part of `get_state`.
    """

    scalers: dict[str, ViewScaler]
    metadata_columns: list[str] = field(default_factory=list)
    encoder: CovariateEncoder = field(default_factory=CovariateEncoder)
    features_: dict[str, np.ndarray] = field(default_factory=dict)
    candidate_masks: dict[str, np.ndarray] = field(default_factory=dict)
    pooled_views_: list[str] = field(default_factory=list)
    cohort_scalers_: dict[str, CohortScaler] = field(default_factory=dict)

    @classmethod
    def from_settings(cls, settings: PreprocessSettings, views: Sequence[str]) -> Self:
        """Create an unfitted preprocessor from `settings` for a cohort with these `views`."""
        for key in ("use_views", "counts", "not_counts", "log", "rank"):
            for name in getattr(settings, key) or []:
                if name not in views:
                    raise MdjlError(
                        f"preprocess.{key} names no view {name}. Choose from: {', '.join(views)}."
                    )
        count_flags = dict.fromkeys(settings.counts, True) | dict.fromkeys(settings.not_counts, False)
        scalers = {
            name: ViewScaler(
                name,
                log=name in settings.log,
                rank=name in settings.rank,
                max_features=settings.max_features,
                neighbours=settings.neighbours,
                counts=count_flags.get(name),
                min_reads=settings.min_reads,
            )
            for name in views
            if settings.use_views is None or name in settings.use_views
        }
        return cls(scalers)

    def count_output_features(self, patients: Patients) -> dict[str, int]:
        """Count the output features of each view for `patients`."""
        widths = {name: patients.views[name].shape[1] for name in self.scalers}
        widths |= {name: int(mask.sum()) for name, mask in self.candidate_masks.items() if name in widths}
        return {name: min(width, self.scalers[name].max_features or width) for name, width in widths.items()}

    def fit_transform(self, patients: Patients) -> Inputs:
        """Fit every step on the training `patients`, and return their inputs."""
        self.features_ = {name: patients.features[name] for name in self.scalers}
        self.encoder.fit(patients.clinical)
        views = {name: self._fit_view(name, patients) for name in list(self.scalers)}
        return self._build_inputs(views, patients)

    def _fit_view(self, view: str, patients: Patients) -> np.ndarray:
        scaler, values, mask = self.scalers[view], patients.views[view], self.candidate_masks.get(view)
        if patients.cohorts is None or holds_calls(values):
            return scaler.fit_transform(values, mask)
        if not scaler.z_scores:
            raise MdjlError(
                f"The model's weights apply to {view} values on one fixed scale, but pooled cohorts are "
                "standardised separately. Set model.scale=z_score, or evaluate one cohort at a time."
            )
        self.pooled_views_.append(view)
        cohort_scaler = self.cohort_scalers_[view] = CohortScaler(scaler).fit(values, patients.cohorts)
        self.scalers[view] = ViewScaler(view, rank=scaler.rank, neighbours=0, counts=False)
        return self.scalers[view].fit_transform(
            cohort_scaler.transform(values, patients.cohorts), cohort_scaler.select_features(mask)
        )

    def transform(self, patients: Patients) -> Inputs:
        """Transform `patients` into model inputs. Rows are transformed independently.

        The exception is a pooled cohort's member without training patients; see `CohortScaler.transform`.
        """
        views = {
            name: scaler.transform(self.align_view(patients, name)) for name, scaler in self.scalers.items()
        }
        return self._build_inputs(views, patients)

    def align_view(self, patients: Patients, view: str) -> np.ndarray:
        """Return the values of `features_[view]`, matched by name, with NaN for absent features.

        Patients of the pooled training cohort are standardised within their cohorts first.
        """
        expected, available, values = self.features_[view], patients.features[view], patients.views[view]
        if view in self.cohort_scalers_ and patients.cohorts is not None:
            values = self.cohort_scalers_[view].transform(values, patients.cohorts)
        if expected is available or np.array_equal(expected, available):
            return values
        indices = pd.Index(available).get_indexer(expected)
        values = values.take(indices, axis=1)
        values[:, indices < 0] = np.nan
        return values

    @property
    def features_out_(self) -> dict[str, np.ndarray]:
        """The output feature names of each view."""
        selected = {name: scaler.kept_ for name, scaler in self.scalers.items()}
        return {
            view: names if len(selected[view]) == len(names) else names[selected[view]]
            for view, names in self.features_.items()
        }

    def restrict_features(self, features: Mapping[str, np.ndarray]) -> Self:
        """Return a fitted copy limited to `features`, a subset of `features_out_` such as a lasso's.

        Views not in `features` are dropped. The copy has no donors, so it imputes the training mean. It
        accepts a view of counts either complete and unlogged, or as only those features in log2(1 + CPM).
        """
        scalers, input_features = {}, {}
        for view, available in self.features_out_.items():
            outputs = np.flatnonzero(pd.Index(available).isin(features.get(view, [])))
            if len(outputs):
                scalers[view], columns = self.scalers[view].restrict_features(outputs)
                input_features[view] = self.features_[view][columns]
        return replace(self, scalers=scalers, features_=input_features)

    def format_notices(self) -> list[str]:
        """Return a warning for each view whose scale was changed automatically."""
        notices = [_format_scale_notice(scaler) for scaler in self.scalers.values()]
        for cohort_scaler in self.cohort_scalers_.values():
            by_cohort = {
                name: _format_scale_notice(fit.scaler) for name, fit in cohort_scaler.cohorts_.items()
            }
            notices += [f"{name}: {notice}" for name, notice in by_cohort.items() if notice]
        return [notice for notice in notices if notice]

    def patient_values(self) -> list[str]:
        """Describe the stored state that derives from individual training patients."""
        descriptions = []
        for name, scaler in self.scalers.items():
            if scaler.donors_ is not None:
                descriptions.append(f"the training patients' {name} values (for imputation)")
            if scaler.ordered_ is not None:
                descriptions.append(f"each {name} feature's sorted values (for ranks)")
        return descriptions

    def get_state(self) -> dict[str, Any]:
        """Return the settings and fitted state as nested dicts and lists of arrays, numbers and strings."""
        views = {
            name: {key: getattr(scaler, attribute) for key, attribute in _SCALER_STATE.items()}
            | {"features": self.features_[name]}
            for name, scaler in self.scalers.items()
        }
        return {
            "views": views,
            "covariates": self.encoder.columns_,
            "metadata_columns": self.metadata_columns,
            "pooled_views": self.pooled_views_,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Restore a fitted preprocessor from the result of `get_state`."""
        features = {name: view["features"] for name, view in state["views"].items()}
        scalers = {
            name: ViewScaler(**{attribute: view[key] for key, attribute in _SCALER_STATE.items()})
            for name, view in state["views"].items()
        }
        encoder, pooled_views = CovariateEncoder(state["covariates"]), list(state.get("pooled_views", []))
        return cls(scalers, state["metadata_columns"], encoder, features, pooled_views_=pooled_views)

    def _build_inputs(self, views: dict[str, np.ndarray], patients: Patients) -> Inputs:
        covariates = self.encoder.transform(patients.clinical, len(patients))
        metadata = patients.metadata[self.metadata_columns].set_axis(pd.Index(patients.ids, name="patient"))
        tolerances = {name: scaler.tolerance_ for name, scaler in self.scalers.items()}
        return Inputs(
            views, self.features_out_, covariates, self.encoder.names, metadata, tolerances, patients.cohorts
        )


_SCALER_STATE = {attribute.name.removesuffix("_"): attribute.name for attribute in fields(ViewScaler)}


def _format_scale_notice(scaler: ViewScaler) -> str:
    """Format the warning for a scale that `scaler` detected automatically; otherwise return ""."""
    view = scaler.name
    if scaler.counts is not None:
        return ""
    if scaler.scale_ == "log_cpm":
        return (
            f"View {view} holds counts or other unlogged abundances. Each patient's values were divided by "
            f"their total and logged, as log2(1 + CPM). 'preprocess.not_counts=[{view}]' turns this off."
        )
    if scaler.scale_ == "log" and not scaler.log:
        return (
            f"View {view} holds skewed, unlogged values, which were mapped by log2(1 + x). They were not "
            "normalised per patient, since their features are too few or too heterogeneous for a total. "
            f"'preprocess.counts=[{view}]' does that too; 'preprocess.not_counts=[{view}]' does neither."
        )
    return ""

"""Normalisation, standardisation and imputation of one view."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.preprocessing import abundances
from mdjl_cli.preprocessing.abundances import Scale
from mdjl_cli.preprocessing.columns import (
    MIN_BLOCK_WIDTH,
    compute_moments,
    compute_z_scores,
    has_missing_values,
)
from mdjl_cli.preprocessing.imputation import impute_missing_values
from mdjl_cli.preprocessing.ranks import compute_normal_scores, fit_normal_scores
from mdjl_cli.preprocessing.ties import (
    RELATIVE_TOLERANCE,
    ZERO_TOLERANCE,
    argsort_with_ties,
    compute_tolerance,
)


def _create_empty_array() -> np.ndarray:
    return np.zeros(0)


@dataclass(eq=False)
class ViewScaler:
    """One view's steps, in order: counts per million, log, variance filter, rank, z-scores, imputation.

    The first standardisation weights all features equally in the neighbour search; a second follows
    imputation. If the training patients have no missing value, their values are not stored, and new patients
    get mean imputation. Below, the view has p input features and k output features.

    Args:
        name: the view's name, for messages.
        log: take logs even if the values are not detected as abundances.
        rank: map to normal scores of the training ranks.
        max_features: the number of highest-variance features to keep.
        neighbours: the number of neighbours for imputation; 0 imputes the training mean.
        counts: whether to normalise by library size and take logs. None detects it from the training values.
        min_reads: for counts, treat a feature as constant unless a tenth of the patients have this many.
        z_scores: if false, `transform` leaves values on `scale_` and imputes the training mean.

    Attributes:
        scale_: the selected scale: `as_given`, `log` or `log_cpm`.
        shares_: for `log_cpm`, (p,) each feature's expected fraction of the library size.
        takes_panel_: whether the input may be only the output features, as log2(1 + CPM).
        kept_: (k,) the column indices of the output features.
        ordered_: for ranks, (n, k) each feature's sorted training values.
        mean_: (k,) the means of the first standardisation.
        sd_: (k,) its SDs; 0 for a constant feature.
        donors_: if training values were missing, the (n, k) z-scores before imputation.
        filled_mean_: in that case, (k,) the means of the second standardisation.
        filled_sd_: (k,) its SDs.
    """

    name: str
    log: bool = False
    rank: bool = False
    max_features: int | None = None
    neighbours: int = 5
    counts: bool | None = None
    min_reads: int | None = None
    z_scores: bool = True

    scale_: Scale = "as_given"
    shares_: np.ndarray | None = field(default=None, repr=False)
    takes_panel_: bool = False
    kept_: np.ndarray = field(default_factory=_create_empty_array, repr=False)
    ordered_: np.ndarray | None = field(default=None, repr=False)
    mean_: np.ndarray = field(default_factory=_create_empty_array, repr=False)
    sd_: np.ndarray = field(default_factory=_create_empty_array, repr=False)
    donors_: np.ndarray | None = field(default=None, repr=False)
    filled_mean_: np.ndarray | None = field(default=None, repr=False)
    filled_sd_: np.ndarray | None = field(default=None, repr=False)

    @property
    def varies_(self) -> np.ndarray:
        """The (k,) mask of the output features that were not constant in training."""
        return self.sd_ > 0

    @property
    def tolerance_(self) -> np.ndarray:
        """The (k,) rounding error of the z-scores that `transform` returns."""
        tolerance = self._compute_score_tolerance()
        if self.filled_sd_ is None:
            return tolerance
        return tolerance / np.where(self.filled_sd_ > 0, self.filled_sd_, 1)

    def uses_library_size(self, values: np.ndarray) -> bool:
        """Return whether a fit on the (n, p) `values` would normalise by library size."""
        return abundances.detect_scale(values) == "log_cpm" if self.counts is None else self.counts

    def fit_transform(self, values: np.ndarray, candidate_mask: np.ndarray | None = None) -> np.ndarray:
        """Fit every step on the (n, p) training `values`, and return them transformed.

        Features outside the (p,) `candidate_mask` contribute only to the library size.
        """
        self._fit_scale(values)
        self.kept_ = np.arange(values.shape[1]) if candidate_mask is None else np.flatnonzero(candidate_mask)
        scaled = self.convert_to_scale(values)
        if self.min_reads and self.scale_ == "log_cpm":
            scaled *= ~abundances.find_low_count_features(values, self.min_reads)[self.kept_]
        if self.max_features and self.max_features < len(self.kept_):
            mean, sd = compute_moments(scaled)
            order = argsort_with_ties(-sd, compute_tolerance(np.abs(mean) + sd))
            most_variable = np.sort(order[: self.max_features])
            self.kept_ = self.kept_[most_variable]
            scaled = scaled[:, most_variable]
        scaled = self._fit_scores(scaled)
        self.donors_ = self.filled_mean_ = self.filled_sd_ = None
        if not self.z_scores:
            return self._impute_means(scaled)
        scores = self._standardise_values(scaled, in_place=scaled is not values)
        if not has_missing_values(scores):
            return scores
        if not self.neighbours:
            return impute_missing_values(scores, None, 0)
        self.donors_ = scores
        scores = impute_missing_values(scores, self.donors_, self.neighbours, self._compute_score_tolerance())
        self.filled_mean_, self.filled_sd_ = compute_moments(scores)
        return self._standardise_imputed(scores)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Transform (n, p) `values` into (n, k) without NaN. Rows are transformed independently."""
        if not self.z_scores:
            return self._impute_means(self.convert_to_scale(values))
        scores = self.compute_observed_scores(values)
        return self._standardise_imputed(
            impute_missing_values(scores, self.donors_, self.neighbours, self._compute_score_tolerance())
        )

    def compute_observed_scores(self, values: np.ndarray) -> np.ndarray:
        """Compute the (n, k) z-scores before imputation, with NaN preserved."""
        scaled = self.convert_to_scale(values)
        if self.ordered_ is not None:
            scaled = compute_normal_scores(scaled, self.ordered_, self._get_scale_tolerance())
        return self._standardise_values(scaled, in_place=scaled is not values)

    def convert_to_scale(self, values: np.ndarray) -> np.ndarray:
        """Convert the output features to `scale_`, preserving NaN. May return `values` itself."""
        selected = values if len(self.kept_) == values.shape[1] else values[:, self.kept_]
        if self.shares_ is None:
            return abundances.log_transform(selected) if self.scale_ == "log" else selected
        totals, observed_fraction = abundances.estimate_library_sizes(values, self.shares_)
        scaled = abundances.log_transform(selected, totals)
        if self.takes_panel_:
            is_log_cpm = abundances.find_log_cpm_rows(values, observed_fraction)
            scaled[is_log_cpm] = selected[is_log_cpm]
        return scaled

    def find_scale_errors(self, values: np.ndarray) -> np.ndarray:
        """Return, per row of `values`, the reason that it cannot be converted to `scale_`, or "".

        `transform` does not reject such rows, so callers that validate input must check them.
        """
        reasons = np.full(len(values), "", dtype=object)
        if self.scale_ == "as_given":
            return reasons
        n_observed = np.count_nonzero(~np.isnan(values), axis=1)
        if self.shares_ is not None:
            totals, observed_fraction = abundances.estimate_library_sizes(values, self.shares_)
            raw = n_observed > 0
            hint = "provide the complete view unlogged"
            if self.takes_panel_:
                is_log_cpm = abundances.find_log_cpm_rows(values, observed_fraction)
                is_log_cpm[is_log_cpm] = ~abundances.find_count_rows(values[is_log_cpm])
                raw &= ~is_log_cpm
                hint += ", or only the model's features as log2(1 + CPM)"
            if not self.counts:
                reasons[raw & abundances.find_log_scale_rows(values)] = (
                    f"has {self.name} values that look logged; {hint}"
                )
            partial = raw & (observed_fraction < abundances.MIN_LIBRARY_FRACTION)
            reasons[partial] = f"has too few {self.name} features to normalise by their total; {hint}"
            reasons[raw & np.isnan(totals)] = f"has no {self.name} value above 0"
        negative = (
            np.count_nonzero(values < -ZERO_TOLERANCE, axis=1)
            > 10 * abundances.MAX_NEGATIVE_FRACTION * n_observed
        )
        reasons[negative] = (
            f"has negative {self.name} values, but the model was fitted on unlogged abundances"
        )
        return reasons

    def restrict_features(self, outputs: np.ndarray) -> tuple[Self, np.ndarray]:
        """Create a copy without donors that returns only the output columns `outputs`.

        Returns:
            The copy, which imputes the training mean, and the indices of its input columns in the view.
            For `log_cpm` those are all columns, because the library size needs them.
        """
        mean, sd = self.mean_[outputs], self.sd_[outputs]
        if self.filled_mean_ is not None and self.filled_sd_ is not None:  # compose both affine maps
            mean = mean + sd * self.filled_mean_[outputs]
            sd = sd * self.filled_sd_[outputs]
        ordered = None if self.ordered_ is None else self.ordered_[:, outputs]
        copy = replace(
            self, mean_=mean, sd_=sd, ordered_=ordered, donors_=None, filled_mean_=None, filled_sd_=None
        )
        if self.shares_ is None:
            return replace(copy, kept_=np.arange(len(outputs))), self.kept_[outputs]
        return replace(copy, kept_=self.kept_[outputs], takes_panel_=True), np.arange(len(self.shares_))

    def refit_standardisation(self, values: np.ndarray) -> Self:
        """Return a copy standardised on the (n, p) `values` of a cohort from another platform.

        The scale, any ranks and the first standardisation are refitted, regardless of the training settings.
        The output features, donors and second standardisation are unchanged; constant features stay 0.
        """
        copy = replace(self, log=False, counts=None)
        copy._fit_scale(values)
        copy._fit_scores(copy.convert_to_scale(values))
        copy.sd_ = np.where(self.varies_, copy.sd_, 0)
        return copy

    def _fit_scale(self, values: np.ndarray) -> None:
        scale = abundances.detect_scale(values) if self.counts is None else "as_given"
        if scale == "as_given" and (self.log or self.counts):
            self._require_non_negative(values)
            scale = "log_cpm" if self.counts else "log"
        self.scale_, self.takes_panel_ = scale, False
        self.shares_ = abundances.compute_feature_fractions(values) if scale == "log_cpm" else None

    def _require_non_negative(self, values: np.ndarray) -> None:
        if np.fmin.reduce(values, axis=None) < -ZERO_TOLERANCE:
            setting = "preprocess.counts" if self.counts else "preprocess.log"
            raise MdjlError(
                f"View {self.name} has negative values, but {setting} expects non-negative counts. "
                f"Remove it from {setting}, or use preprocess.rank."
            )

    def _fit_scores(self, scaled: np.ndarray) -> np.ndarray:
        """Fit any ranks and the first standardisation, and return the values to be standardised."""
        self.ordered_ = None
        if self.rank:
            scaled, self.ordered_ = fit_normal_scores(scaled, self._get_scale_tolerance())
        self.mean_, self.sd_ = compute_moments(scaled)
        return scaled

    def _get_scale_tolerance(self) -> np.ndarray:
        """Return the (k,) absolute rounding error on `scale_`. A log makes relative errors absolute."""
        return np.full(
            len(self.kept_), ZERO_TOLERANCE if self.scale_ == "as_given" else 2 * RELATIVE_TOLERANCE
        )

    def _compute_score_tolerance(self) -> np.ndarray:
        """Compute the (k,) rounding error of the first z-scores, which grows with |mean| / SD."""
        error = compute_tolerance(np.abs(self.mean_) + self.sd_) + self._get_scale_tolerance()
        return np.divide(error, self.sd_, out=np.zeros_like(error), where=self.varies_)

    def _standardise_values(self, scaled: np.ndarray, in_place: bool) -> np.ndarray:
        """Apply the first standardisation. Rows within rounding error of 0 become 0, as models test for."""
        scores = compute_z_scores(scaled, self.mean_, self.sd_, in_place)
        tolerance = self._compute_score_tolerance()
        first = slice(MIN_BLOCK_WIDTH)  # these columns rule out most rows
        rows = np.flatnonzero((np.abs(scores[:, first]) <= tolerance[first]).all(1))
        scores[rows[(np.abs(scores[rows]) <= tolerance).all(1)]] = 0
        return scores

    def _impute_means(self, scaled: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(scaled), self.mean_.astype(np.float32), scaled)

    def _standardise_imputed(self, scores: np.ndarray) -> np.ndarray:
        """Apply the second standardisation in place. Zero rows, which mark a missing view, stay 0."""
        if self.filled_mean_ is None or self.filled_sd_ is None:
            return scores
        is_view_missing = ~scores.any(1)
        compute_z_scores(scores, self.filled_mean_, self.filled_sd_, in_place=True)
        scores[is_view_missing] = 0
        return scores

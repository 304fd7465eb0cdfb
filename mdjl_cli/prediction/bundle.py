"""The contents of a bundle: a pipeline fitted on an entire cohort, with data to check inputs and explain it.

The field names of these dataclasses are keys of the stored bundle format.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.carriers import MIN_CARRIERS
from mdjl_cli.patients import Endpoint
from mdjl_cli.pipeline.fitted import Pipeline
from mdjl_cli.stats.risk_calibration import Calibration
from mdjl_cli.stats.score import ALPHA


@dataclass(frozen=True)
class TrainingSummary:
    """Summary statistics of the training cohort.

    Attributes:
        dataset: the cohort's name.
        time_unit: None if neither the files nor the settings specified one.
        endpoint: None if not recorded.
        versions: the versions of mdjl and its libraries, by name.
    """

    dataset: str
    simulated: bool
    n_patients: int
    n_events: int
    time_unit: str | None
    longest_follow_up: float
    endpoint: Endpoint | None
    versions: dict[str, str]

    @property
    def event(self) -> str:
        """The noun for one event, such as "death"."""
        return self.endpoint.event if self.endpoint else "event"


@dataclass(frozen=True)
class OutOfFoldScore:
    """The cross-validated concordance on the training cohort.

    Attributes:
        c_index: Harrell's C, averaged over the folds.
        p: the one-sided p-value against a C-index of 0.5.
        clinical_c_index: the C-index of the covariate-only model on the same folds; None without covariates,
            or if the model is itself covariate-only.
    """

    c_index: float
    p: float
    clinical_c_index: float | None


@dataclass(frozen=True)
class Ranges:
    """The ranges of the training values, for out-of-distribution checks. Any view's entry may be absent.

    Attributes:
        profiles: per view, the (2, 2) minimum and maximum of the patients' `Profiles.level` and
            `Profiles.log_spread`.
        largest: per view, the maximum absolute value to accept.
        negative: per view, the minimum over patients of the fraction of negative values.
        continuous: per view, whether every patient had many distinct values; absent if unknown.
        covariates: per non-constant numeric covariate, the minimum and maximum value to accept.
        codes: per covariate with few integer values, the lowest and the highest.
        ties: per view, (k,) uint8: the tenths of the patients, rounded up, who share each model feature's
            most frequent value.
        risk: the lowest and highest risk to accept from a model of few features; otherwise None.
    """

    profiles: dict[str, np.ndarray]
    largest: dict[str, float]
    negative: dict[str, float]
    continuous: dict[str, bool]
    covariates: dict[str, list[float]]
    codes: dict[str, list[int]] = field(default_factory=dict)
    ties: dict[str, np.ndarray] = field(default_factory=dict)
    risk: list[float] | None = None


@dataclass(frozen=True)
class Fingerprints:
    """One-way hashes that detect a training patient's values in new data.

    Attributes:
        groups: each has a `view`, the `features` whose values are hashed together, and the quantization
            `steps` applied before hashing.
        hashes: uint64, sorted so that the order links no hash to a patient or a group.
        profiles: each has a discrete `view` and the `features` of which whole profiles are hashed.
        linkage: the `modulus` and `residues` of short hashes of outcomes; see `checks.linkage`. None if not
            recorded.
    """

    groups: list[dict[str, Any]]
    hashes: np.ndarray
    profiles: list[dict[str, Any]] = field(default_factory=list)
    linkage: dict[str, Any] | None = None


@dataclass(frozen=True)
class Associations:
    """The model-independent association of each column with the outcome in the training cohort.

    Attributes:
        z: (columns,) score statistics; positive means higher hazard.
        p: (columns,) two-sided p-values.
        null_draws: (draws, features) int8: the features' z under permuted outcomes, in units of `DRAW_STEP`,
            from which their correlation is estimated. There is at most one draw per four patients.
        log_hazard_ratio: (columns,) per SD, or where `is_binary` of the higher value; NaN if not estimated.
        standard_error: (columns,) of `log_hazard_ratio`.
        is_binary: (columns,) true for an estimated column with two values.
    """

    z: np.ndarray
    p: np.ndarray
    null_draws: np.ndarray
    log_hazard_ratio: np.ndarray
    standard_error: np.ndarray
    is_binary: np.ndarray


@dataclass(frozen=True)
class Explanation:
    """Feature effects and view importance. The columns are all views' features, then encoded covariates.

    Every statistic of a column with fewer than `MIN_CARRIERS` carriers is withheld: NaN, or 0 in null draws.

    Attributes:
        features: per view, all candidate features, including those that the model does not use.
        effects: (fits, columns) the mean gradient of risk, in SDs of risk per SD of the column. Row 0 is the
            full fit; the other rows are the cross-validation refits.
        importance: (fits, views and then any covariates) the permutation importance: the SD of the change in
            risk when that input is permuted between patients, in SDs of risk.
        associations: None if not recorded.
    """

    features: dict[str, np.ndarray]
    effects: np.ndarray
    importance: np.ndarray
    associations: Associations | None

    @property
    def n_features(self) -> int:
        """The number of columns before the covariates."""
        return sum(len(names) for names in self.features.values())

    @property
    def is_withheld(self) -> np.ndarray:
        """(columns,) true where too few patients carry the column for its statistics to be stored."""
        return np.isnan(self.effects[0])

    def get_view_columns(self, view: str) -> slice:
        """Return the slice of the columns that belong to `view`."""
        preceding = list(self.features.values())[: list(self.features).index(view)]
        start = sum(len(names) for names in preceding)
        return slice(start, start + len(self.features[view]))


@dataclass(frozen=True)
class Bundle:
    """All data that `predict` and `explain` need. It contains no patient ID.

    Attributes:
        name: the model's display name.
        settings: the fit's `preprocess`, `repeated_features`, `select`, `seed`, `strata`, `risk_groups`,
            `times` and `treatment`.
        pipeline: the fitted pipeline, with its cut-off and calibration.
        clinical: the covariate-only Cox model, as a baseline; None without covariates.
        out_of_fold: None if not recorded.
        explanation: None for a custom estimator.
        treatment: the columns of treatment.csv, from out-of-fold risks; None without `treatment=`.
        has_time_grid: whether the baseline hazards are stored on a grid instead of at the event times.
    """

    name: str
    settings: dict[str, Any]
    training: TrainingSummary
    pipeline: Pipeline
    clinical: Pipeline | None
    out_of_fold: OutOfFoldScore | None
    ranges: Ranges
    fingerprints: Fingerprints
    explanation: Explanation | None
    treatment: dict[str, list[Any]] | None = None
    has_time_grid: bool = False

    @property
    def calibration(self) -> Calibration:
        """The pipeline's calibration, which is never None in a bundle."""
        assert self.pipeline.calibration is not None
        return self.pipeline.calibration

    @property
    def records_carriers(self) -> bool:
        """Whether the fit counted carriers; the migration of formats 1 and 2 can only bound their number."""
        return self.pipeline.tertile_cutoffs is not None

    def get_cutoffs(self, group_count: int) -> np.ndarray:
        """Return the ascending cut-offs of `group_count` risk groups, from the training patients.

        Raises:
            MdjlError: the bundle's format did not record the cut-offs of three groups.
        """
        if group_count == 2:
            return np.array([self.pipeline.cutoff])
        if self.pipeline.tertile_cutoffs is None:
            raise MdjlError(
                "risk_groups=3 needs the tertiles of the training risks, which this bundle does not record. "
                "Repeat mdjl fit, or use risk_groups=2."
            )
        return self.pipeline.tertile_cutoffs

    @property
    def beats_chance(self) -> bool | None:
        """Whether the out-of-fold C-index is significantly above 0.5; None if not recorded."""
        return None if self.out_of_fold is None else bool(self.out_of_fold.p < ALPHA)

    def format_verdict(self) -> str:
        """Describe whether the model is better than chance in cross-validation."""
        if self.out_of_fold is None:
            return (
                "This bundle does not record whether the model beats chance out of fold, so its features "
                "may be noise, and none is selected. Repeat mdjl fit to find out."
            )
        c_index, p = self.out_of_fold.c_index, self.out_of_fold.p
        if np.isnan(p):
            return "The cohort has too few events to tell whether the model beats chance out of fold."
        evidence = f"Harrell's C {c_index:.3f}, {'p < 0.001' if p < 0.001 else f'p = {p:.3f}'}"
        if self.beats_chance:
            clinical = self.out_of_fold.clinical_c_index
            baseline = "" if clinical is None else f" The covariates alone reach {clinical:.3f}."
            return f"The model beats chance out of fold ({evidence}).{baseline}"
        return (
            f"The model does not beat chance out of fold ({evidence}). Its risks, groups and ranking of "
            "features may be noise."
        )

    def get_notices(self) -> list[str]:
        """Return the notices of the fitted preprocessor and model."""
        return [*self.pipeline.preprocessor.format_notices(), *self.pipeline.model.notes_]

    def patient_values(self) -> list[str]:
        """Describe the stored data that derive from individual training patients."""
        descriptions = []
        if not self.has_time_grid:
            descriptions.append(f"the distinct times of {self.training.event} (for the survival curves)")
        if len(self.fingerprints.hashes) or self.fingerprints.linkage:
            descriptions.append(
                "one-way hashes (to recognise a training patient whose values are given again)"
            )
        if rare_count := self._count_rare_inputs():
            descriptions.append(
                f"the means and weights of {rare_count} input(s) that fewer than {MIN_CARRIERS} patients "
                "carry, which can show what those patients carry and how they fared"
            )
        return [
            *descriptions,
            *self.pipeline.model.patient_values(),
            *self.pipeline.preprocessor.patient_values(),
        ]

    def format_privacy_notice(self) -> str:
        """State what the bundle stores of individual patients, for every command that writes one."""
        stored_values = "; ".join(self.patient_values()) or "statistics of the whole cohort only"
        return f"The bundle has no patient IDs. Before you share it, note that it stores {stored_values}."

    def _count_rare_inputs(self) -> int:
        """Count the pipeline's features and covariate columns whose statistics the explanation withholds."""
        if (explanation := self.explanation) is None:
            return 0
        is_withheld = explanation.is_withheld
        count = np.count_nonzero(is_withheld[explanation.n_features :])
        for view, names in self.pipeline.preprocessor.features_out_.items():
            withheld = explanation.features[view][is_withheld[explanation.get_view_columns(view)]]
            count += len(set(withheld.tolist()).intersection(names.tolist()))
        return int(count)

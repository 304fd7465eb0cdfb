"""Data classes of external priors and source cohorts, and their scores for the training patients."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.linalg import cholesky

from mdjl_cli.models.ensemble.likelihood import solve_cholesky
from mdjl_cli.models.ensemble.terms import ViewTerms
from mdjl_cli.patients import Outcomes, Patients

DAMPING = 10.0  # a principal component with this multiple of the mean variance has weight 0.5
# Mean and SD of the log hazard ratio per SD of a concordant prior's pooled score, and the total SD of the
# additional effects of its individual columns.
POOLED_MEAN, POOLED_SD, COLUMNS_SD = 0.3, 0.1, 0.2
# Mean and SD of the coefficient of a concordant source cohort's log hazard. Source cohorts are partly
# redundant, so both are divided by the square root of their count.
TRANSFER_MEAN, TRANSFER_SD = 0.8, 0.3
TRANSFERRED_TERMS = ("profile", "extremes", "linear")


@dataclass(frozen=True, eq=False)
class Prior:
    """A table of z-scores from other studies; a positive z-score means a higher hazard.

    Attributes:
        z_scores: per view, a table of the cohort's features by studies, with NaN for missing values.
        independent: the columns that the user declares to be from other patients, which are not tested.
        excluded_studies: the TCGA studies to which the run's patients are known to belong.
        leaking: the columns that leak the outcomes of the whole cohort. They are not in `z_scores`.
    """

    name: str
    z_scores: dict[str, pd.DataFrame]
    independent: list[str] = field(default_factory=list)
    excluded_studies: list[str] = field(default_factory=list)
    leaking: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """The column names, one per study."""
        return list(next(iter(self.z_scores.values())).columns)


@dataclass(frozen=True, eq=False)
class SourceCohort:
    """A source cohort for transfer learning, with the ensemble's coefficients fitted on it.

    Attributes:
        coefficients: per view, a table of the target cohort's features by `TRANSFERRED_TERMS`.
        patients: the unprocessed patients of that fit, for detecting overlap with other cohorts.
        outcomes: their outcomes, for the same purpose.
    """

    name: str
    coefficients: dict[str, pd.DataFrame]
    patients: Patients = field(repr=False)
    outcomes: Outcomes | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The external information of a run, as loaded by `mdjl_cli.evidence`.

    Attributes:
        notices: messages on matches and exclusions, for the run record.
        inputs: the SHA-256 of each input, by name.
    """

    prior: Prior | None = None
    source_cohorts: list[SourceCohort] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The names of all sources, starting with the prior."""
        return [source.name for source in (self.prior, *self.source_cohorts) if source]

    def merge(self, other: Evidence) -> Evidence:
        """Return the union with `other`. At most one of the two may have a prior."""
        return Evidence(
            prior=self.prior or other.prior,
            source_cohorts=self.source_cohorts + other.source_cohorts,
            notices=self.notices + other.notices,
            inputs=self.inputs | other.inputs,
        )


@dataclass(frozen=True)
class ExternalScore:
    """One or more external scores of n patients, which form one term of the log hazard.

    Attributes:
        source: the name of the prior or source cohort.
        values: (n, k) centred scores.
        coefficients: per view and term, the (p, k) coefficients that produce `values` up to a constant.
        n_features: the number of the model's features that the source covers.
        mean: the prior mean of each coefficient if the source is concordant; 0 if the sign is unknown.
        sd: the corresponding prior standard deviation.
    """

    source: str
    values: np.ndarray
    coefficients: dict[str, dict[str, np.ndarray]]
    n_features: int
    mean: float
    sd: float

    @property
    def is_main(self) -> bool:
        """Whether this is the source's main score, the only one with a prior direction."""
        return self.mean != 0


def align_tables(tables: dict[str, pd.DataFrame], features: dict[str, np.ndarray]) -> dict[str, pd.DataFrame]:
    """Reindex `tables` to `features`, dropping the views without any matching feature."""
    aligned = {view: tables[view].reindex(names) for view, names in features.items() if view in tables}
    return {view: table for view, table in aligned.items() if table.notna().any(axis=None)}


def compute_transfer_score(
    name: str, tables: dict[str, pd.DataFrame], views: dict[str, ViewTerms], n_source_cohorts: int
) -> ExternalScore:
    """Compute the log hazard of a source cohort's model, whose `tables` are aligned to `views`."""
    risks, coefficients = [], {}
    for view, table in tables.items():
        term_coefficients = {term: table[term].fillna(0).to_numpy() for term in TRANSFERRED_TERMS}
        risks.append(
            views[view].centre_values(views[view].compute_risk(term_coefficients | {"level": np.zeros(1)}))
        )
        coefficients[view] = {term: values[:, None] for term, values in term_coefficients.items()}
    shrinkage = n_source_cohorts**-0.5
    values = np.sum(risks, axis=0)[:, None]
    return ExternalScore(
        name,
        values,
        coefficients,
        _count_features(tables),
        TRANSFER_MEAN * shrinkage,
        TRANSFER_SD * shrinkage,
    )


def compute_prior_scores(
    name: str, tables: dict[str, pd.DataFrame], views: dict[str, ViewTerms], kernels: dict[str, np.ndarray]
) -> list[ExternalScore]:
    """Compute the pooled score of a prior and, if it has several columns, the per-column scores.

    Args:
        name: the name of the prior.
        tables: its z-scores, from `align_tables`.
        views: the terms of the training patients.
        kernels: the profile kernel of each view.
    """
    parts, coefficients = [], {}
    for view, z_scores in with_pooled_column(tables).items():
        part, coefficients[view] = _damp_leading_components(z_scores, views[view], kernels[view])
        parts.append(part)
    values = np.sum(parts, axis=0)
    scale = 1 / values.std(axis=0).clip(1e-9)

    def build_score(columns: slice, mean: float, sd: float) -> ExternalScore:
        term_coefficients = {
            view: {"profile": (view_coefficients * scale)[:, columns]}
            for view, view_coefficients in coefficients.items()
        }
        return ExternalScore(
            name, (values * scale)[:, columns], term_coefficients, _count_features(tables), mean, sd
        )

    scores = [build_score(slice(-1, None), POOLED_MEAN, POOLED_SD)]
    if (n_columns := len(scale) - 1) > 1:
        scores.append(build_score(slice(-1), 0, COLUMNS_SD / np.sqrt(n_columns)))
    return scores


def with_pooled_column(tables: dict[str, pd.DataFrame]) -> dict[str, np.ndarray]:
    """Scale each column to a root mean square of 1, fill NaN with 0, and append the sum.

    Returns:
        A (p, k + 1) float32 array per view.
    """
    root_mean_square = np.sqrt(pd.concat(tables.values()).pow(2).mean())
    scaled = {
        view: (table / root_mean_square).fillna(0).to_numpy(np.float32) for view, table in tables.items()
    }
    return {view: np.column_stack([values, values.sum(axis=1)]) for view, values in scaled.items()}


def _damp_leading_components(
    z_scores: np.ndarray, view: ViewTerms, kernel: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, k) scores and (p, k) coefficients, with the leading principal components damped.

    The z-scores are univariate, so a large set of correlated features would otherwise be overweighted.
    """
    undamped = np.sum(
        [values @ z_scores[features] for features, values in view.iter_blocks("profile")], axis=0
    )
    ridge = DAMPING * max(float(kernel.diagonal().mean()), 1e-9)
    shifted = kernel.astype(float)
    shifted[np.diag_indices_from(shifted)] += ridge
    dual = solve_cholesky(cholesky(shifted.T, lower=True, overwrite_a=True, check_finite=False), undamped)
    removed = np.concatenate([values.T @ dual for _, values in view.iter_blocks("profile")])
    return ridge * dual, z_scores - removed


def _count_features(tables: dict[str, pd.DataFrame]) -> int:
    return sum(int(table.notna().any(axis=1).sum()) for table in tables.values())

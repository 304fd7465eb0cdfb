"""Score the training patients with the external sources that pass the leakage test."""

import math
from typing import TypedDict

from mdjl_cli.models.ensemble.design import TERMS_PER_VIEW, Design
from mdjl_cli.models.ensemble.leakage import PriorLeakageError, find_leaking_columns
from mdjl_cli.models.ensemble.sources import (
    Evidence,
    ExternalScore,
    Prior,
    align_tables,
    compute_prior_scores,
    compute_transfer_score,
)
from mdjl_cli.models.ensemble.terms import ViewTerms
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.stats.ranking import compute_jackknife_concordance


class SourceRow(TypedDict):
    """The contribution of one external source to a fit.

    The last three fields are None if the source has no usable column or feature.

    Attributes:
        source: the name of the prior or source cohort.
        dropped: the prior's columns that leak the cohort's outcomes, and that no fit uses.
        n_features: the number of the model's features that the source covers.
        c_index_alone: the concordance index of its unfitted score on the training patients.
        probability_right: the posterior probability that its score is concordant; the prior is 0.6.
        log_hazard_ratio: its coefficient in the model, per SD of its score.
    """

    source: str
    dropped: list[str]
    n_features: int
    c_index_alone: float | None
    probability_right: float | None
    log_hazard_ratio: float | None


def compute_external_scores(
    evidence: Evidence, training: TrainingSet, views: dict[str, ViewTerms], design: Design
) -> tuple[list[ExternalScore], list[SourceRow], list[str]]:
    """Return the external scores of `training`, one row per source, and warnings on exclusions."""
    scores: list[ExternalScore] = []
    dropped: dict[str, list[str]] = {source: [] for source in evidence.names}
    if prior := evidence.prior:
        scores, dropped[prior.name] = _score_prior(prior, training, views, design), prior.leaking
    for source_cohort in evidence.source_cohorts:
        if tables := align_tables(source_cohort.coefficients, training.inputs.features):
            scores.append(
                compute_transfer_score(source_cohort.name, tables, views, len(evidence.source_cohorts))
            )

    main_scores = {score.source: score for score in scores if score.is_main}
    rows, notes = [], []
    for source, columns in dropped.items():
        rows.append(_build_source_row(source, columns, main_scores.get(source), training))
        notes += [_format_leakage_warning(source, column) for column in columns]
        if source not in main_scores and not columns:
            notes.append(f"{source} added nothing: it has none of the model's input features.")
    return scores, rows, notes


def with_source_weight(row: SourceRow, source_weights: dict[str, tuple[float, float]]) -> SourceRow:
    """Return a copy of `row` with the entry of `Posterior.source_weights` for its source."""
    row = row.copy()
    if row["source"] in source_weights:
        row["probability_right"], row["log_hazard_ratio"] = source_weights[row["source"]]
    return row


def _score_prior(
    prior: Prior, training: TrainingSet, views: dict[str, ViewTerms], design: Design
) -> list[ExternalScore]:
    """Return the scores of the prior.

    Raises:
        PriorLeakageError: a column that passed the test on the whole cohort leaks the training outcomes.
            Dropping it only here would leave it in the other splits, whose test patients it leaks.
    """
    tables = align_tables(prior.z_scores, training.inputs.features)
    if not tables:
        return []
    if leaking := find_leaking_columns(tables, views, training.outcomes, prior.independent):
        raise PriorLeakageError(
            f"The prior {prior.name} leaks the outcomes of one training set, judging by the correlation of "
            f"its column(s) {', '.join(leaking)}, so no result that uses it is valid. Remove them from the "
            "table or exclude them with tcga_cancer. If they were computed from other patients, add them to "
            "prior_independent."
        )
    kernels = {view: design.kernels[TERMS_PER_VIEW * index] for index, view in enumerate(views)}
    return compute_prior_scores(prior.name, tables, views, kernels)


def _build_source_row(
    source: str, dropped: list[str], score: ExternalScore | None, training: TrainingSet
) -> SourceRow:
    c_index = (
        math.nan
        if score is None
        else compute_jackknife_concordance(training.outcomes, score.values[:, 0]).value
    )
    return SourceRow(
        source=source,
        dropped=dropped,
        n_features=0 if score is None else score.n_features,
        c_index_alone=None if math.isnan(c_index) else c_index,
        probability_right=None,
        log_hazard_ratio=None,
    )


def _format_leakage_warning(prior: str, column: str) -> str:
    return (
        f"Column {column} of the prior {prior} was dropped: its correlation with the cohort's outcomes "
        "indicates leakage. If it was computed from other patients, add it to prior_independent."
    )

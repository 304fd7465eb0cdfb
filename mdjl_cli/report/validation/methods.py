"""Generate the methods paragraph of an external validation."""

from collections.abc import Iterator
from pathlib import Path

from mdjl_cli.formatting import format_count, format_list
from mdjl_cli.patients import Endpoint
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.study.methods import MethodsDescriber
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.validation.result import Validation

POOLING_SENTENCE = "These cohorts were standardised separately, and pooled with a baseline hazard for each."


def build_methods_paragraph(result: Validation) -> str:
    """Describe the fit, feature matching, statistics and software of `result`."""
    bundle, training = result.bundle, result.bundle.training
    preprocessor = bundle.pipeline.preprocessor
    has_competing = any(cohort.outcomes.competing is not None for cohort in result.cohorts)
    axis = TimeAxis(training.time_unit, training.endpoint or Endpoint("the outcome", "event"), has_competing)
    input_features = bundle.explanation.features if bundle.explanation else preprocessor.features_out_
    feature_counts = {view: len(names) for view, names in input_features.items()}
    describer = MethodsDescriber(
        result.settings, feature_counts, list(preprocessor.encoder.columns_), axis, [bundle.get_notices()]
    )
    sentences = [
        f"One model of {axis.endpoint.name} was fitted on {format_count(training.n_patients, 'patient')} of "
        f"{get_label(training.dataset)} ({format_count(training.n_events, training.event)}).",
        *[POOLING_SENTENCE] * bool(preprocessor.pooled_views_),
        *describer.describe_method(),
        "Its survival curves were calibrated by five-fold cross-validation within that cohort. The model, "
        "its cut-off and its calibration were then locked.",
        *_describe_cohorts(result),
        *_describe_statistics(result, axis),
        describer.describe_software(training.versions),
    ]
    return " ".join(sentences)


def _describe_cohorts(result: Validation) -> Iterator[str]:
    sizes = [
        f"{get_label(cohort.name)} ({format_count(len(cohort.ids), 'patient')}, "
        f"{format_count(int(cohort.outcomes.event.sum()), cohort.outcomes.endpoint.event)})"
        for cohort in result.reported_cohorts
    ]
    if sizes:
        yield f"It was externally validated on {format_list(sizes)}."
    if len(result.matching):
        tables = [
            "HGNC's table" if name == "hgnc" else Path(name).name
            for name in result.settings.get("feature_map") or []
        ]
        mapping_phrase = f" and through {format_list(tables)}" if tables else ""
        yield f"Only features measured in all cohorts were used; they were matched by name{mapping_phrase}."
    for cohort in result.reported_cohorts:
        if cohort.standardised:
            views = format_list(map(get_label, cohort.standardised))
            yield (
                f"In {get_label(cohort.name)}, each feature of {views} was standardised by that cohort's own "
                "mean and SD, without its outcomes."
            )
    if result.training:
        yield "Patients duplicated across cohorts were found by ID, profile and outcome, and counted once."


def _describe_statistics(result: Validation, axis: TimeAxis) -> Iterator[str]:
    yield (
        "Discrimination was measured by Harrell's concordance index (C), with an infinitesimal-jackknife "
        "confidence interval, and by the hazard ratio per SD of risk; calibration by the Cox slope of the "
        "predicted log hazard."
    )
    if result.bundle.clinical:
        yield (
            "A covariate-only Cox model was fitted on the training cohort, and compared with the "
            "model on the same patients."
        )
    if "omics_lr_p" in result.summary:
        yield (
            "Added value was tested by the likelihood ratio of Cox models of the covariates with and without "
            "the omics risk, fitted in each external cohort."
        )
    outcomes = [cohort.outcomes for cohort in result.reported_cohorts]
    if any(cohort.entry is not None for cohort in outcomes):
        yield "Risk sets, curves and metrics accounted for delayed entry."
    if any(cohort.stratum is not None for cohort in outcomes):
        yield "Concordance and hazard ratios compared patients within strata."
    if axis.competing:
        yield (
            "Concordance and hazard ratios are cause-specific; predicted and observed risks are cumulative "
            "incidences, which were compared between risk groups by Gray's test."
        )
    if result.treatment_effects:
        yield "The interaction of treatment with the continuous risk was tested by the likelihood ratio."
    if any(cohort.performance.same_unit for cohort in result.reported_cohorts):
        yield (
            f"At {format_list(axis.format_time(time) for time in result.times)}, the cumulative/dynamic "
            f"AUC, the ratio of observed ({axis.estimator_name}) to expected {axis.event_plural} and the net "
            "benefit were estimated."
        )
    if len(result.reported_cohorts) > 1:
        yield (
            "Estimates were pooled by random-effects meta-analysis, with the Paule-Mandel variance and "
            "modified Knapp-Hartung intervals; C and AUC as logits, and ratios as logarithms."
        )
    yield "All confidence intervals are 95%."

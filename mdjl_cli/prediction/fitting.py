"""Fit one model on an entire cohort, with the cross-validation refits that calibrate and explain it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mdjl_cli.cohort import Cohort
from mdjl_cli.compute.resources import require_memory
from mdjl_cli.compute.workers import run_tasks
from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import ModelOutputs
from mdjl_cli.models.ensemble.sources import SourceCohort
from mdjl_cli.models.factory import build_named_model
from mdjl_cli.models.registry import get_registry_name
from mdjl_cli.patients import Outcomes, Patients
from mdjl_cli.pipeline.fitting import (
    N_REFITS,
    FitResult,
    PreprocessedTrainingSet,
    TaskRunner,
    count_fits,
    derive_split_seed,
    fit_pipelines,
    preprocess_training_set,
)
from mdjl_cli.pipeline.spec import PipelineSpec, get_library_versions
from mdjl_cli.pipeline.workload import estimate_workload, needs_worker_processes
from mdjl_cli.prediction.bundle import Bundle, Explanation, OutOfFoldScore, TrainingSummary
from mdjl_cli.prediction.checks.fingerprints import compute_fingerprints
from mdjl_cli.prediction.checks.ranges import compute_training_ranges
from mdjl_cli.prediction.explanation.associations import add_hazard_ratios, compute_associations
from mdjl_cli.prediction.outcomes import validate_horizons
from mdjl_cli.prediction.privacy import anonymise_signature, find_rare_columns
from mdjl_cli.prediction.treatment import Treatment, build_treatment_table
from mdjl_cli.preprocessing.columns import compute_moments
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.stats.groups import assign_risk_groups, compute_stored_cutoff, compute_tertile_cutoffs
from mdjl_cli.stats.resampling.concordance import ChanceTest, run_chance_test
from mdjl_cli.stats.risk_calibration import combine_out_of_fold_risks, compute_risk_scale

MIN_PATIENTS, MIN_EVENTS = 2 * N_REFITS, 3
OVERHEAD_BYTES = 50e6  # for the ranges and association tests, which work in blocks
RECORDED_SETTINGS = ("preprocess", "repeated_features", "select")


def fit_bundle(
    method: PipelineSpec,
    cohort: Cohort,
    seed: int,
    workers: int | None = None,
    on_fit: Callable[[], None] = lambda: None,
    analysis: MethodSettings | None = None,
) -> Bundle:
    """Fit `method` on all of `cohort`, exactly as `train` fits it on the training patients of split 0.

    Args:
        method: validated against `cohort`.
        cohort: with outcomes.
        seed: the `seed` setting.
        workers: the maximum number of processes for the fit and its refits; None to choose automatically.
        on_fit: called after each of the `count_fits(method.model, calibrate=True)` fits.
        analysis: its `times` and `risk_groups` become the defaults of `predict`, and its `treatment` is
            analysed on the out-of-fold risks.
    """
    patients, outcomes = cohort.patients, cohort.outcomes
    settings: dict[str, Any] = {key: method.settings[key] for key in RECORDED_SETTINGS} | {
        "seed": seed,
        "strata": cohort.settings.strata,
        "risk_groups": analysis.risk_groups if analysis else 2,
        "times": sorted(map(float, set(analysis.times))) if analysis else [],
        "treatment": analysis.treatment if analysis else None,
    }
    validate_horizons(settings["times"], float(outcomes.time.max()), outcomes.unit)
    treatment = None
    if analysis and analysis.treatment:
        treatment = Treatment.from_patients(
            patients, analysis.treatment, analysis.reference_levels, cohort.name
        )
    run = _build_runner(plan_workers(method, cohort, workers), on_fit)
    with threadpool_limits(1):
        prepared = preprocess_training_set(method, patients, outcomes, derive_split_seed(seed, 0))
    (fit,) = fit_pipelines(method, [prepared], calibrate=True, explain=True, run=run)
    with threadpool_limits(1):
        assert fit.training_outputs is not None
        sources = _get_source_cohorts(method)
        clinical = _fit_clinical_model(method, cohort, seed)
        compared = get_registry_name(method.model) != "clinical_cox"
        clinical_c_index = (
            _test_against_chance(clinical, outcomes).c_index
            if clinical and clinical.refits and compared
            else None
        )
        bundle = Bundle(
            name=method.name,
            settings=settings,
            training=_summarize_training(cohort),
            pipeline=fit.pipeline,
            clinical=clinical.pipeline if clinical else None,
            out_of_fold=OutOfFoldScore(*_test_against_chance(fit, outcomes), clinical_c_index),
            ranges=compute_training_ranges(fit.pipeline.preprocessor, patients, fit.training_outputs.risk),
            fingerprints=compute_fingerprints(
                [patients, *(source.patients for source in sources)],
                fit.pipeline.preprocessor.features_out_,
                [outcomes, *(source.outcomes for source in sources)],
            ),
            explanation=_build_explanation(fit, prepared, patients) if method.model.is_explainable else None,
            treatment=_analyse_treatment(treatment, fit, outcomes, settings["risk_groups"])
            if treatment
            else None,
        )
        is_signature = get_registry_name(method.model) == "signature"
        return anonymise_signature(bundle, patients, outcomes) if is_signature else bundle


def _analyse_treatment(
    treatment: Treatment, fit: FitResult, outcomes: Outcomes, group_count: int
) -> dict[str, list[Any]]:
    """Estimate the treatment effects, with each patient's risk and group from the refit without them."""
    risks = [refit.risk for refit in fit.refits]
    groups = np.empty(len(outcomes), dtype=int)
    for mask, risk in zip(fit.held_out, risks, strict=True):
        trained = risk[~mask]
        cutoffs = compute_tertile_cutoffs(trained) if group_count == 3 else [compute_stored_cutoff(trained)]
        groups[mask] = assign_risk_groups(risk[mask], np.asarray(cutoffs))
    out_of_fold = combine_out_of_fold_risks(fit.held_out, risks)
    table = build_treatment_table(treatment.estimate_effects(outcomes, out_of_fold, groups, group_count))
    return {str(name): column.tolist() for name, column in table.items()}


def plan_workers(method: PipelineSpec, cohort: Cohort, requested: int | None) -> int:
    """Return the number of worker processes, at most `requested`.

    Raises:
        MdjlError: `cohort` has too few patients or events, or the fit would exceed the available memory.
    """
    n_patients, n_events = len(cohort), int(cohort.outcomes.event.sum())
    if n_patients < MIN_PATIENTS or n_events < MIN_EVENTS:
        raise MdjlError(
            f"A fit needs {MIN_PATIENTS} patients and {MIN_EVENTS} {cohort.outcomes.endpoint.event}s, "
            f"and this cohort has {n_patients} and {n_events}. Use a larger cohort."
        )
    require_memory(estimate_fit_memory(method, n_patients), f"This fit on {n_patients} patients")
    n_fits = count_fits(method.model, calibrate=True)
    is_parallel = (
        n_fits > 1
        and method.device == "cpu"
        and needs_worker_processes(estimate_workload(method, n_patients, n_fits))
    )
    return min(
        n_fits, method.compute_max_workers(cohort.patients, n_patients, 1, requested if is_parallel else 1)
    )


def estimate_fit_memory(method: PipelineSpec, n_patients: int) -> float:
    """Estimate the bytes per process besides the cohort: one fit, plus copies for refits and permutations."""
    return method.estimate_memory(n_patients) + 2 * method.count_input_bytes(n_patients) + OVERHEAD_BYTES


def _build_runner(workers: int, on_fit: Callable[[], None]) -> TaskRunner:
    def run(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        finished = {}
        with closing(run_tasks(tasks, workers)) as outcomes:
            for position, outcome in outcomes:
                if isinstance(outcome, Exception):
                    raise outcome
                finished[position] = outcome
                on_fit()
        return [finished[position] for position in range(len(tasks))]

    return run


def _summarize_training(cohort: Cohort) -> TrainingSummary:
    outcomes = cohort.outcomes
    return TrainingSummary(
        dataset=cohort.name,
        simulated=cohort.simulated,
        n_patients=len(cohort),
        n_events=int(outcomes.event.sum()),
        time_unit=outcomes.unit,
        longest_follow_up=float(outcomes.time.max()),
        endpoint=outcomes.endpoint,
        versions=get_library_versions(),
    )


def _get_source_cohorts(method: PipelineSpec) -> list[SourceCohort]:
    evidence = getattr(method.model, "evidence", None)
    return list(evidence.source_cohorts) if evidence else []


def _fit_clinical_model(method: PipelineSpec, cohort: Cohort, seed: int) -> FitResult | None:
    if not len(cohort.patients.clinical.columns):
        return None
    clinical_method = replace(
        method, preprocessor=Preprocessor({}), model=build_named_model("clinical_cox"), device="cpu"
    )
    prepared = preprocess_training_set(
        clinical_method, cohort.patients, cohort.outcomes, derive_split_seed(seed, 0)
    )
    return fit_pipelines(clinical_method, [prepared], calibrate=True)[0]


def _test_against_chance(fit: FitResult, outcomes: Outcomes) -> ChanceTest:
    risk = combine_out_of_fold_risks(fit.held_out, [refit.risk for refit in fit.refits])
    return run_chance_test(outcomes, risk, fold=np.argmax(fit.held_out, axis=0))


def _build_explanation(fit: FitResult, prepared: PreprocessedTrainingSet, patients: Patients) -> Explanation:
    assert fit.training_outputs is not None
    all_outputs, training = [fit.training_outputs, *fit.refits], prepared.training
    sds = _compute_column_sds(training.inputs)
    effects = np.array(
        [_concatenate_effects(outputs) * sds / compute_risk_scale(outputs.risk) for outputs in all_outputs],
        np.float32,
    )
    is_rare = find_rare_columns(prepared.preprocessor, patients, training.inputs)
    effects[:, is_rare] = np.nan
    return Explanation(
        features=training.inputs.features,
        effects=effects,
        importance=np.array([_compute_importance(outputs) for outputs in all_outputs]),
        associations=add_hazard_ratios(compute_associations(training, is_rare), training, effects[0]),
    )


def _compute_column_sds(inputs: Inputs) -> np.ndarray:
    by_view = [compute_moments(values)[1] for values in inputs.views.values()]
    return np.concatenate([*by_view, inputs.covariates.std(axis=0)])


def _concatenate_effects(outputs: ModelOutputs) -> np.ndarray:
    assert outputs.effects is not None
    return np.concatenate([*outputs.effects.views.values(), outputs.effects.covariates])


def _compute_importance(outputs: ModelOutputs) -> np.ndarray:
    assert outputs.permuted_risks is not None
    changes = outputs.permuted_risks - outputs.risk
    return changes.std(axis=1) / np.sqrt(2) / compute_risk_scale(outputs.risk)

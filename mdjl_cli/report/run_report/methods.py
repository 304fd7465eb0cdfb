"""Generate a run's methods paragraph from its stored settings and versions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mdjl_cli.evaluation.model_selection.tuning import TUNING_FOLDS
from mdjl_cli.evaluation.results import Run
from mdjl_cli.files import write_text
from mdjl_cli.formatting import format_count, format_list
from mdjl_cli.pipeline.fitting import N_REFITS
from mdjl_cli.report.formatting import get_strata_column
from mdjl_cli.report.page import Section
from mdjl_cli.report.plots import get_time_axis
from mdjl_cli.report.presentation import format_labels, get_label
from mdjl_cli.report.run_report.findings import has_clinical_baseline
from mdjl_cli.report.run_report.performance import select_horizons
from mdjl_cli.report.study.methods import MethodsDescriber

METHODS_FILE = "methods.txt"


def write_methods_section(run: Run, output_directory: Path, watermark: str) -> Section:
    """Write `methods.txt` and return its text as a section."""
    paragraph = build_methods_paragraph(run)
    write_text(output_directory / METHODS_FILE, f"{paragraph}\n")
    return Section("Methods", paragraph)


def build_methods_paragraph(run: Run) -> str:
    """Describe the cohort, protocol, preprocessing, model, statistics and software of `run`."""
    record = run.record
    notices = [result.notes for result in run.results]
    describer = MethodsDescriber(
        record.settings, record.views, record.covariates, get_time_axis(run), notices
    )
    sentences = [*_describe_cohort(run), *_describe_protocol(run)]
    if not describer.is_fixed_score:
        sentences.append(
            "To prevent leakage, every step was refitted for each split on its training set only."
        )
    sentences += [
        *describer.describe_method(),
        *_describe_tuning(run),
        *_describe_statistics(run),
        describer.describe_software(record.versions),
    ]
    return " ".join(sentences)


def _describe_cohort(run: Run) -> Iterator[str]:
    record = run.record
    patients = format_count(len(record.patients), "simulated patient" if record.simulated else "patient")
    events = format_count(sum(record.event), record.endpoint.event)
    yield f"The study ({get_label(record.dataset)}) had {patients} with {events}."
    if selected := record.settings.get("select"):
        rules = [
            f"whose {get_label(column)} was {' or '.join(values)}" for column, values in selected.items()
        ]
        yield f"It was restricted to patients {format_list(rules)}."
    if record.settings.get("keep_incomplete"):
        yield "Patients with a missing view were included."
    yield f"The endpoint was {record.endpoint.name}."
    if record.competing is not None:
        yield (
            f"There were {format_count(sum(record.competing), 'competing event')}; hazards were modelled as "
            "cause-specific, and cumulative incidence was estimated by the Aalen-Johansen method."
        )
    if record.entry is not None:
        yield "Patients entered the risk sets at their entry time (left truncation)."
    if record.stratum is not None:
        yield (
            f"The analysis was stratified by {get_label(get_strata_column(run))}: each of its "
            f"{len(set(record.stratum))} values had its own baseline hazard, and patients were compared only "
            "within a stratum."
        )


def _describe_protocol(run: Run) -> Iterator[str]:
    record, splits = run.record, run.record.settings["splits"]
    n_splits, n_patients = record.n_splits, len(record.patients)
    first_result = run.results[0]
    if splits["kind"] == "groups":
        column = get_label(splits["column"])
        yield (
            f"In leave-one-group-out cross-validation, each of the {n_splits} values of {column} was the "
            "test set once, with the rest for training."
        )
        if excluded_count := n_patients - len(first_result.train) - len(first_result.test):
            yield f"The analysis excluded {format_count(excluded_count, 'patient')} with a missing {column}."
    elif splits["kind"] == "pooled" and n_splits == n_patients:
        yield "Leave-one-out cross-validation was used, with out-of-fold predictions pooled for scoring."
    elif splits["kind"] in ("pooled", "folds"):
        scoring_phrase = (
            "out-of-fold predictions were pooled for scoring"
            if record.pooled
            else "each fold was scored separately"
        )
        yield f"Cross-validation had {n_splits} folds, stratified on the event; {scoring_phrase}."
    elif splits.get("file"):
        yield f"Training and test sets were read from a file of {format_count(n_splits, 'saved split')}."
    else:
        yield (
            f"Patients were split at random {'once' if n_splits == 1 else f'{n_splits} times'}, stratified "
            f"on the event, into {len(first_result.train)} for training and "
            f"{len(first_result.test)} for testing."
        )
    if validation_fraction := splits.get("validation_size"):
        is_classifier = all(result.horizon is not None for result in run.results)
        if splits["kind"] == "folds":
            yield (
                f"The folds excluded {validation_fraction:.0%} of the patients, who were always in the "
                "training set."
            )
        if is_classifier:
            yield f"The validation set had {round(validation_fraction * n_patients)} training patients."


def _describe_tuning(run: Run) -> Iterator[str]:
    candidates = run.record.candidates
    if not candidates:
        return
    if trial_count := run.record.settings.get("tune_trials"):
        ranges = format_list(f"{key}={values}" for key, values in candidates[0].items())
        yield (
            "Hyperparameters were tuned by nested cross-validation: within each training set, Optuna's "
            f"tree-structured Parzen estimator sampled {format_count(trial_count, 'trial')} from {ranges}. "
            f"The trial with the highest mean C-index over up to {TUNING_FOLDS} inner folds was fitted."
        )
        return
    grid = [
        f"{key} ({', '.join(dict.fromkeys(candidate[key] for candidate in candidates))})"
        for key in candidates[0]
    ]
    yield (
        f"Hyperparameters were tuned by nested cross-validation: within each training set, {len(candidates)} "
        f"candidates for {format_list(grid)} were compared by their mean C-index over up to "
        f"{TUNING_FOLDS} inner folds, and the best was fitted."
    )


def _describe_statistics(run: Run) -> Iterator[str]:
    record, row = run.record, run.row
    is_classifier = all(result.horizon is not None for result in run.results)
    if run.calibrated:
        yield (
            f"Survival curves were estimated by a Cox model of the training set's out-of-fold risks, from "
            f"up to {N_REFITS} refits, with Breslow's baseline hazard."
        )
    if run.calibrated and record.competing is not None:
        yield (
            "The cumulative incidence was predicted from that model and a second Cox model, of the competing "
            f"event on the risk{' and the covariates' * bool(record.covariates)}."
        )
    averaging_phrase = "" if record.pooled or record.n_splits == 1 else ", averaged over the test sets"
    yield f"Discrimination was measured by Harrell's concordance index (C-index){averaging_phrase}."
    if not np.isnan(row["c_index_low"]):
        yield (
            "Its 95% confidence interval was based on the influence function of the C-index, with the "
            "variance inflated for the overlap between the folds' training sets."
            if record.pooled
            else "Its 95% confidence interval accounts for the overlap between splits: it uses the "
            "influence function of the C-index, with a term for the variance of training, bounded below by "
            "means of the corrected between-split variance of Nadeau and Bengio (2003)."
        )
    if has_clinical_baseline(run):
        yield (
            "The model was compared with a covariate-only Cox model on the same patients. Added value was "
            "tested by a Cox score test of the held-out risk, adjusted for the covariates."
        )
    if record.pooled:
        groups = (
            "the predicted classes" if is_classifier else "dichotomised at the centre of the training risks"
        )
        yield (
            f"Risk groups were {groups}, and compared by a log-rank test and a hazard ratio with the "
            "variance inflated for the overlapping training sets."
        )
    else:
        yield (
            "Each test set was dichotomised at its median risk. The reported hazard ratio is the median "
            "over the test sets. Their log-rank statistics were summed, with a variance that accounts for "
            "the overlap between splits, and the hazard ratio's interval inverts that test."
        )
    if n_permutations := run.estimates.n_permutations:
        yield (
            f"The log-rank p-value was obtained by repeating all fits for {n_permutations} permutations of "
            "the outcomes, on the same splits and within any strata."
        )
    if not run.learning_curve.empty:
        yield "A learning curve was computed from nested subsets of each split's training patients."
    if record.competing is not None:
        yield "The groups' cumulative incidences were compared by Gray's test, with the same correction."
    if len(run.estimates.test_sets[0].group_names) > 2:
        yield "Three risk groups were also formed, at the tertiles of the training patients' risks."
    times = format_list(map(get_time_axis(run).format_time, select_horizons(run)))
    yield f"Cumulative/dynamic ROC curves at {times} used inverse probability weights for censoring."
    if not run.treatment.empty:
        yield (
            f"The hazard ratio of {get_label(record.settings['treatment'])} was estimated within each risk "
            "group, and its interaction with the continuous held-out risk was tested by a likelihood-ratio "
            "test in a Cox model with linear and quadratic terms of the risk."
        )
    if not run.batches.empty:
        yield (
            "To check for batch effects, the C-index was also estimated within each value of "
            f"{format_labels(run.batches['column'])}."
        )
    if record.subgroups:
        yield f"The C-index was also estimated within each subgroup of {format_labels(record.subgroups)}."

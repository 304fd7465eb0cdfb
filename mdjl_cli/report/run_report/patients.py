"""Report sections on a run's patient flow, Table 1 and Cox model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mdjl_cli.evaluation.results import Run
from mdjl_cli.report.formatting import get_strata_column
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.run_report.findings import is_clinical_model
from mdjl_cli.report.run_report.held_out import (
    compute_held_out_risk,
    fit_run_cox,
    get_covariate_frame,
    split_tertiles,
)
from mdjl_cli.report.study.cox import TITLE, write_cox_section
from mdjl_cli.report.study.flow import write_flow_section
from mdjl_cli.report.study.table_one import write_table_one_section
from mdjl_cli.report.study.treatment import write_treatment_section
from mdjl_cli.stats.validation import CoxTable

MAX_GROUP_COLUMNS = 8
RESIDUAL_RISK_CAPTION = (
    "The covariates were also inputs of the model, so the risk enters as its residual from a linear "
    "regression on them. Whether the model adds to them is decided by the test at the top of the page."
)
VARIANCE_CORRECTION_CAPTION = (
    "Each patient's outcome was in the training data behind the other patients' risks, so the risk's "
    "confidence interval and p-value use an inflated variance. This dependence can also bias the hazard "
    "ratio below 1, so such a ratio is not evidence of an effect and is given p = 1."
)


def write_run_flow_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `tables/flow`; return None if `run` stored no patient flow."""
    record, first_result = run.record, run.results[0]
    if not record.flow:
        return None
    flow = list(record.flow)
    if record.split_names:
        ungrouped_count = len(record.patients) - len(first_result.train) - len(first_result.test)
        flow.append((f"without a value of {get_label(record.settings['splits']['column'])}", ungrouped_count))
    return write_flow_section({record.dataset: flow}, output_directory, watermark)


def write_run_table_one_section(run: Run, output_directory: Path, watermark: str) -> Section:
    """Write `tables/table1` for all patients and per held-out group, or else per risk tertile."""
    record, first_result = run.record, run.results[0]
    clinical = get_covariate_frame(run)
    design_columns = {
        get_strata_column(run): record.stratum,
        record.settings.get("treatment", ""): record.treatment,
    }
    for name, values in [*record.subgroups.items(), *design_columns.items()]:
        if name not in clinical and values is not None:
            clinical[name] = values
    columns = {"All patients": np.union1d(first_result.train, first_result.test)}
    column_note = ""
    if 0 < len(record.split_names) <= MAX_GROUP_COLUMNS:
        column = record.settings["splits"]["column"]
        clinical = clinical.drop(columns=column, errors="ignore")
        for name, result in zip(record.split_names, run.results, strict=True):
            columns[f"{get_label(column)} {name}"] = result.test
    else:
        column_note = "The risk groups are tertiles of the held-out risk among patients in a test set."
        for name, mask in reversed(split_tertiles(compute_held_out_risk(run)).items()):
            columns[f"{name} risk"] = np.flatnonzero(mask)
    outcomes = record.outcomes
    groups = {name: (clinical.iloc[rows], outcomes.take(rows)) for name, rows in columns.items()}
    section = write_table_one_section(groups, output_directory, watermark)
    return replace(section, text=f"{section.text} {column_note}".strip())


def write_run_treatment_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `tables/treatment`; return None without a treatment analysis."""
    if run.treatment.empty:
        return None
    effects = {run.record.dataset: run.analyses.treatment}
    section = write_treatment_section(effects, run.record.settings["treatment"], output_directory, watermark)
    text = f"{section.text} Each tested patient counts once, with their held-out risk."
    return replace(section, text=text, findings=[])  # `describe_findings` reports the interaction


def fit_reported_cox(run: Run) -> CoxTable | None:
    """Fit the Cox table of the report; None if `run` has covariates but did not store their values."""
    if run.record.covariates and not run.record.clinical:
        return None
    return fit_run_cox(run, not is_clinical_model(run), _is_learned(run))


def _is_learned(run: Run) -> bool:
    return run.record.settings["model"].get("estimator") != "score"


def write_run_cox_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `tables/cox` and its forest plot; return None if `fit_reported_cox` does."""
    record, with_risk, fit = run.record, not is_clinical_model(run), fit_reported_cox(run)
    if fit is None:
        return None
    if not fit.n_events:
        return Section(TITLE, "Not fitted: no patient with an event has a risk and complete covariates.")
    sentences = [f"Fitted on all {fit.n_patients} patients."]
    if fit.n_patients < len(record.patients):
        conditions = {
            "were in at least one test set": with_risk,
            "have no missing covariate": record.clinical,
        }
        inclusion_criteria = " and ".join(condition for condition, applies in conditions.items() if applies)
        sentences = [
            f"Fitted on the {fit.n_patients} of {len(record.patients)} patients who {inclusion_criteria}."
        ]
    if with_risk and _is_learned(run):
        sentences.append("The risk is each patient's held-out risk.")
        sentences += (
            [RESIDUAL_RISK_CAPTION, VARIANCE_CORRECTION_CAPTION]
            if record.clinical
            else [VARIANCE_CORRECTION_CAPTION]
        )
    if record.competing is not None:
        sentences.append("The hazard ratios are cause-specific: competing events are censored.")
    if record.stratum is not None:
        sentences.append(f"The model is stratified by {get_label(get_strata_column(run))}.")
    title = TITLE if fit.table["variable"].nunique() > 1 else "Cox model"
    return write_cox_section({record.dataset: fit}, output_directory, watermark, " ".join(sentences), title)

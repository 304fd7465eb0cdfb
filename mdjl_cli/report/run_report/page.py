"""Assemble a run's report from its sections."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from mdjl_cli.evaluation.results import Run
from mdjl_cli.patients import Patients
from mdjl_cli.report.formatting import get_simulation_watermark
from mdjl_cli.report.page import Section, write_page
from mdjl_cli.report.plots import format_run_title
from mdjl_cli.report.run_report import (
    batches,
    evidence,
    history,
    patients,
    performance,
    scores,
    survival,
    tuning,
)
from mdjl_cli.report.run_report.findings import collect_run_notices, describe_findings
from mdjl_cli.report.run_report.learning_curve import write_learning_curve_section
from mdjl_cli.report.run_report.methods import write_methods_section
from mdjl_cli.settings.overrides import flatten_settings, format_override


def write_run_report(run: Run, cohort_patients: Patients | None = None) -> None:
    """Write `report.html`, `methods.txt`, `figures/` and `tables/` into the directory of `run`.

    The figure of principal components needs `cohort_patients`, because a run stores no view's values.
    """
    output_directory = run.folder
    assert output_directory is not None, "run must be stored in a directory"
    watermark = get_simulation_watermark([run.record.simulated])
    # Each function writes its figures and tables and returns its section, or None if it does not apply.
    section_writers: list[Callable[[Run, Path, str], Section | None]] = [
        scores.write_scores_section,
        write_learning_curve_section,
        scores.write_groups_section,
        scores.write_subgroups_section,
        survival.write_risk_groups_section,
        survival.write_held_out_section,
        performance.write_roc_section,
        performance.write_calibration_section,
        patients.write_run_treatment_section,
        partial(batches.write_batches_section, patients=cohort_patients),
        history.write_history_section,
        tuning.write_tuning_section,
        evidence.write_evidence_section,
        patients.write_run_flow_section,
        patients.write_run_table_one_section,
        patients.write_run_cox_section,
        write_methods_section,
        scores.build_splits_section,
    ]
    sections = [
        section
        for write_section in section_writers
        if (section := write_section(run, output_directory, watermark))
    ]
    write_page(
        output_directory,
        format_run_title(run),
        watermark,
        [*describe_findings(run), *(line for section in sections for line in section.findings)],
        collect_run_notices(run),
        [*sections, _build_provenance_section(run)],
    )


def _build_provenance_section(run: Run) -> Section:
    record = run.record
    settings = {name: format_override(value) for name, value in flatten_settings(record.settings).items()}
    provenance = {"Setting": settings, "Input": record.inputs, "Library": record.versions}
    tables = [pd.DataFrame(list(rows.items()), columns=[name, "Value"]) for name, rows in provenance.items()]
    return Section("Settings, input hashes and versions", tables=tables, collapsed=True)

"""Write the validation report of `mdjl validate`, and of `mdjl predict` with outcomes."""

from pathlib import Path

import pandas as pd

from mdjl_cli.formatting import format_count
from mdjl_cli.models.base import get_external_sources
from mdjl_cli.report.formatting import get_simulation_watermark
from mdjl_cli.report.page import Section, write_page
from mdjl_cli.report.presentation import format_labels, get_label
from mdjl_cli.report.study.flow import write_flow_section
from mdjl_cli.report.study.table_one import write_table_one_section
from mdjl_cli.report.tables import clear_repeated_labels, format_table, write_table
from mdjl_cli.report.validation.methods import build_methods_paragraph
from mdjl_cli.report.validation.sections import ResultSections
from mdjl_cli.settings.overrides import flatten_settings, format_override
from mdjl_cli.validation.result import Validation

EVIDENCE_HEADINGS = {
    "source": "Source",
    "n_features": "Features used",
    "c_index_alone": "C-index of its score alone",
    "probability_right": "Inclusion probability",
    "log_hazard_ratio": "Log hazard ratio per SD",
    "dropped": "Columns dropped",
}
MATCHING_TEXT = (
    "Each training feature is counted once per cohort, under the least certain step that its match needed. "
    "An ambiguous name, in either cohort, maps to several genes. Several probes of one gene are "
    "averaged. Features with many missing values are also counted in a row of their own."
)


def write_validation_report(result: Validation, output_directory: Path) -> None:
    """Write report.html, figures/ and tables/ into `output_directory`."""
    watermark = get_simulation_watermark(result.simulated)
    sections = (
        ResultSections(result, output_directory, watermark).write_sections()
        if result.reported_cohorts
        else []
    )
    sections += _write_patient_sections(result, output_directory, watermark)
    if len(result.matching):
        sections.append(_write_matching_section(result, output_directory, watermark))
    if sources := get_external_sources(result.bundle.pipeline.model):
        sections.append(_write_evidence_section(pd.DataFrame(sources), output_directory, watermark))
    sections.append(Section("Methods", build_methods_paragraph(result)))
    sections += _build_appendices(result)

    training = result.bundle.training
    training_summary = (
        f"The model was fitted once, on {format_count(training.n_patients, 'patient')} of "
        f"{get_label(training.dataset)} with {format_count(training.n_events, training.event)}."
    )
    findings = [line for section in sections for line in section.findings]
    cohort_names = format_labels(cohort.name for cohort in result.cohorts)
    title = f"External validation of {result.bundle.name} in {cohort_names}"
    summary = (
        [*findings, f"{training_summary} {result.bundle.format_verdict()}"]
        if findings
        else ["Every result is withheld."]
    )
    write_page(output_directory, title, watermark, summary, result.notices, sections)


def _write_patient_sections(result: Validation, output_directory: Path, watermark: str) -> list[Section]:
    flows = {get_label(cohort.name): cohort.data_check.flow for cohort in result.cohorts}
    groups = {get_label(cohort.name): (cohort.clinical, cohort.outcomes) for cohort in result.cohorts}
    if (training := result.training) and training.outcomes is not None:
        heading = f"{get_label(training.name)} (training)"
        groups = {heading: (training.patients.clinical, training.outcomes), **groups}
        if training.data_check.flow:
            flows = {heading: training.data_check.flow, **flows}
    return [
        write_flow_section(flows, output_directory, watermark),
        write_table_one_section(groups, output_directory, watermark),
    ]


def _write_matching_section(result: Validation, output_directory: Path, watermark: str) -> Section:
    display_table = result.matching.astype(str).set_axis(["Cohort", "View", "Step", "Features"], axis=1)
    table = write_table(
        result.matching,
        output_directory,
        "matching",
        "Matched features",
        watermark,
        clear_repeated_labels(display_table),
    )
    return Section("Matched features", MATCHING_TEXT, tables=[table])


def _write_evidence_section(sources: pd.DataFrame, output_directory: Path, watermark: str) -> Section:
    table = sources.astype(dict.fromkeys(["c_index_alone", "probability_right", "log_hazard_ratio"], float))
    table["dropped"] = table["dropped"].map(", ".join)
    display_table = format_table(table[list(EVIDENCE_HEADINGS)]).set_axis(
        list(EVIDENCE_HEADINGS.values()), axis=1
    )
    formatted = write_table(
        table, output_directory, "evidence", "External evidence", watermark, display_table
    )
    return Section(
        "External evidence",
        "The contribution of each source, estimated on the training cohort.",
        tables=[formatted],
    )


def _build_appendices(result: Validation) -> list[Section]:
    checks = [(result.training.name, result.training.data_check)] if result.training else []
    checks += [(cohort.name, cohort.data_check) for cohort in result.cohorts]
    lines = [(name, line) for name, check in checks for line in check.long.splitlines() if line.strip()]
    data_check_table = clear_repeated_labels(pd.DataFrame(lines, columns=["Cohort", "What was read"]))
    settings = [(key, format_override(value)) for key, value in flatten_settings(result.settings).items()]
    return [
        Section("Data check", tables=[data_check_table], collapsed=True),
        Section("Settings", tables=[pd.DataFrame(settings, columns=["Setting", "Value"])], collapsed=True),
    ]

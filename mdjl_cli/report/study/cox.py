"""Tabulate a multivariable Cox model and its proportional hazards test."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.formatting import format_interval, format_number, format_p_value
from mdjl_cli.patients import Outcomes
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.report.drawing.cox_forest import compute_cox_forest_size, plot_cox_forest, select_ratio_format
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import choose_reference_levels, format_labels, get_label
from mdjl_cli.report.style import create_panels, get_figure_path
from mdjl_cli.report.tables import clear_repeated_labels, write_table
from mdjl_cli.stats.score import ALPHA
from mdjl_cli.stats.validation import CoxTable, fit_cox_table
from mdjl_cli.stats.validation.regression import REFERENCE

TITLE = "Multivariable Cox model"
CAPTION = (
    "A numeric variable's hazard ratio is per unit unless stated, and a category's is against its reference. "
    "PH p tests proportional hazards: a small value indicates that the variable's effect changes with time."
)


def get_level_frequencies(bundle: Bundle) -> dict[str, dict[str, float]]:
    """Return the frequency of each level of each categorical covariate in the training cohort."""
    columns = bundle.pipeline.preprocessor.encoder.columns_
    return {name: encoding["levels"] for name, encoding in columns.items() if "levels" in encoding}


def fit_report_cox_table(
    variables: pd.DataFrame, outcomes: Outcomes, level_frequencies: Mapping[str, Mapping[str, float]]
) -> CoxTable:
    """Fit a Cox table with the reference levels that `choose_reference_levels` returns."""
    reference_levels = choose_reference_levels(level_frequencies)
    fit = fit_cox_table(variables, outcomes, reference_levels)
    for index, row in fit.table[fit.table["note"] == REFERENCE].iterrows():
        if (expected := reference_levels.get(row["variable"], row["level"])).lower() != row["level"].lower():
            fit.table.loc[index, "note"] = f"{REFERENCE}, because {expected} has no event here"
    return fit


def write_cox_section(
    fits: Mapping[str, CoxTable],
    output_directory: Path,
    watermark: str = "",
    text: str = "",
    title: str = TITLE,
) -> Section:
    """Write `tables/cox` and, with several rows per fit, `figures/cox_forest`; return their section.

    Args:
        fits: at least one fit, by cohort name. With several, the table has a cohort column.
        output_directory: the report's directory.
        watermark: a caveat added to the table.
        text: an introductory paragraph that describes the variables.
        title: the section title and table caption.
    """
    tables = {cohort: _append_global_test_row(fit) for cohort, fit in fits.items()}
    table = pd.concat(tables, names=["dataset", "row"]).reset_index("dataset")
    display_table = pd.DataFrame([_format_row(row) for row in table.to_dict("records")])
    if len(fits) == 1:
        table, display_table = table.drop(columns="dataset"), display_table.drop(columns="Cohort")
    if not display_table["Note"].any():
        display_table = display_table.drop(columns="Note")
    formatted = write_table(
        table, output_directory, "cox", title, watermark, clear_repeated_labels(display_table)
    )
    ph_sentences = [
        _describe_proportional_hazards(fit, f" in {get_label(cohort)}" if len(fits) > 1 else "")
        for cohort, fit in fits.items()
    ]
    if any(fit.ph_p < ALPHA for fit in fits.values()):
        ph_sentences.append(_suggest_stratification(fits.values()))
    paragraphs = f"{text}\n\n{CAPTION} {' '.join(ph_sentences)}".strip()
    return Section(title, paragraphs, _write_forest(fits, output_directory, watermark), [formatted])


def _write_forest(fits: Mapping[str, CoxTable], output_directory: Path, watermark: str) -> list[Path]:
    fits = {cohort: fit for cohort, fit in fits.items() if len(fit.table) > 1}
    if not fits:
        return []
    path = get_figure_path(output_directory, "cox_forest")
    width, height = np.max([compute_cox_forest_size(fit.table) for fit in fits.values()], axis=0)
    with create_panels(path, len(fits), width, height, watermark, columns=1) as all_axes:
        for axes, (cohort, fit) in zip(all_axes, fits.items(), strict=True):
            plot_cox_forest(axes, fit, cohort)
    return [path]


def _suggest_stratification(fits: Iterable[CoxTable]) -> str:
    """Name the `strata=` setting for the categorical covariate with the smallest proportional hazards p."""
    rows = pd.concat([fit.table for fit in fits if fit.ph_p < ALPHA])
    candidates = rows[(rows["ph_p"] < ALPHA) & rows["note"].str.startswith(REFERENCE)].sort_values("ph_p")
    if candidates.empty:
        return (
            "To relax the assumption for a covariate, group its values in a new column, and set strata= to "
            "that column in place of the covariate."
        )
    column = candidates["variable"].iloc[0]
    return (
        f"To give each level of {get_label(column)} its own baseline hazard, set strata={column} and remove "
        "it from covariates."
    )


def _append_global_test_row(fit: CoxTable) -> pd.DataFrame:
    overall = {"variable": "Whole model", "level": "", "note": "", "ph_p": fit.ph_p}
    overall |= {"n_patients": fit.n_patients, "n_events": fit.n_events}
    table = fit.table.copy()
    table["ph_p"] = table["ph_p"].mask(table["variable"].duplicated())  # one test per variable, not per level
    return pd.DataFrame([*table.to_dict("records"), overall], columns=table.columns)


def _format_row(row: Mapping[Any, Any]) -> dict[str, str]:
    is_estimated = not np.isnan(row["low"])
    is_reference = row["hazard_ratio"] == 1 and not is_estimated
    spec = select_ratio_format(row["low"], row["high"])
    return {
        "Cohort": row["dataset"],
        "Variable": row["variable"],
        "Level": row["level"],
        "Patients": str(row["n_patients"]),
        "Events": str(row["n_events"]),
        "Hazard ratio": format_number(row["hazard_ratio"], spec)
        if is_estimated
        else "reference" * is_reference,
        "95% interval": format_interval(row["low"], row["high"], spec) if is_estimated else "",
        "p": format_p_value(row["p"]) if is_estimated else "",
        "PH p": "" if np.isnan(row["ph_p"]) else format_p_value(row["ph_p"]),
        "Note": "" if row["note"] == REFERENCE else row["note"],
    }


def _describe_proportional_hazards(fit: CoxTable, cohort_phrase: str) -> str:
    if np.isnan(fit.ph_p):
        return f"Proportional hazards could not be tested{cohort_phrase}."
    if fit.ph_p >= ALPHA:
        return f"The global test{cohort_phrase} does not reject proportional hazards."
    non_proportional = fit.table.loc[fit.table["ph_p"] < ALPHA, "variable"].unique()
    variable_phrase = (
        f", in particular for {format_labels(non_proportional)}" if len(non_proportional) else ""
    )
    return (
        f"Hazards are not proportional{cohort_phrase}{variable_phrase}: interpret those hazard ratios as "
        "averages over the follow-up."
    )

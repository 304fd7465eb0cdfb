"""Tabulate a treatment's hazard ratio in each risk group."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.formatting import UNDEFINED, format_interval, format_number, format_p_value
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.tables import clear_repeated_labels, write_table
from mdjl_cli.stats.score import ALPHA
from mdjl_cli.stats.treatment import TreatmentEffects

CAPTION = (
    "The hazard ratio of each arm against the reference arm within each risk group; below 1 favours the arm. "
    "Whether the effect depends on the risk is decided by the interaction test, which uses the continuous "
    "risk, and not by comparing the groups' p-values. Unless treatment was randomised, these hazard ratios "
    "are confounded by the reasons for treating."
)


def write_treatment_section(
    effects: Mapping[str, TreatmentEffects], column: str, output_directory: Path, watermark: str = ""
) -> Section:
    """Write `tables/treatment` and return its section, with a finding per cohort.

    Args:
        effects: at least one analysis, by cohort name. With several, the table has a cohort column.
        column: the `treatment` setting.
        output_directory: the report's directory.
        watermark: a caveat added to the table.
    """
    tables = {name: table.assign(interaction_p=p_value) for name, (table, p_value) in effects.items()}
    table = pd.concat(tables, names=["dataset", "row"]).reset_index("dataset")
    display_table = pd.DataFrame([_format_row(row) for row in table.to_dict("records")])
    if len(effects) == 1:
        table, display_table = table.drop(columns="dataset"), display_table.drop(columns="Cohort")
    title = f"Effect of {get_label(column)} by risk group"
    formatted = write_table(
        table, output_directory, "treatment", title, watermark, clear_repeated_labels(display_table)
    )
    findings = [
        _describe_interaction(get_label(column) + f" in {get_label(name)}" * (len(effects) > 1), p_value)
        for name, (_, p_value) in effects.items()
    ]
    return Section(title, f"{' '.join(findings)}\n\n{CAPTION}", tables=[formatted], findings=findings)


def _describe_interaction(subject: str, p_value: float) -> str:
    if np.isnan(p_value):
        return f"The interaction of {subject} with the risk could not be tested."
    conclusion = "depends" if p_value < ALPHA else "is not shown to depend"
    return f"The effect of {subject} {conclusion} on the risk (interaction p = {format_p_value(p_value)})."


def _format_row(row: Mapping[Any, Any]) -> dict[str, str]:
    is_estimated = not np.isnan(row["low"])
    return {
        "Cohort": row["dataset"],
        "Risk group": row["group"].capitalize(),
        "Arms": f"{row['treatment']} vs {row['reference']}",
        "Patients": f"{row['n_treated']} vs {row['n_reference']}",
        "Events": str(row["n_events"]),
        "Hazard ratio": format_number(row["hazard_ratio"], ".2f") if is_estimated else UNDEFINED,
        "95% interval": format_interval(row["low"], row["high"], ".2f"),
        "p": format_p_value(row["p"]),
    }

"""The report section on external evidence."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.results import Run
from mdjl_cli.report.page import Section
from mdjl_cli.report.tables import format_table, write_table

NUMERIC_EVIDENCE_COLUMNS = ["n_features", "c_index_alone", "probability_right", "log_hazard_ratio"]


def write_evidence_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `tables/evidence`, each `prior=` or `borrow=` source averaged over splits; None if none."""
    by_split = pd.DataFrame([source for result in run.results for source in result.sources or []])
    if by_split.empty:
        return None
    numbers = by_split[NUMERIC_EVIDENCE_COLUMNS].astype(float)
    table = numbers.groupby(by_split["source"], sort=False).mean().reset_index()
    table["n_features"] = table["n_features"].round().astype(int)
    table["hazard_ratio"] = np.exp(table.pop("log_hazard_ratio"))
    table["dropped"] = [
        _format_dropped_columns(by_split[by_split["source"] == source]) for source in table["source"]
    ]
    headings = ["Source", "Features used", "C-index of its score alone", "Inclusion probability"]
    display_table = format_table(table).set_axis(
        [*headings, "Hazard ratio per SD", "Columns dropped"], axis=1
    )
    if not table["dropped"].any():
        display_table = display_table.drop(columns="Columns dropped")
    text = (
        "The contribution of each source, averaged over the splits. All values are estimated on the "
        "training sets: the C-index of the source's score without refitting; its inclusion probability "
        "(that its score adds to the other sources), from a prior of 0.6; and its weight in the model. To "
        "measure the gain on the test sets, compare with a run without external evidence."
    )
    formatted = write_table(
        table, output_directory, "evidence", "External evidence", watermark, display_table
    )
    return Section("External evidence", text, tables=[formatted])


def _format_dropped_columns(rows: pd.DataFrame) -> str:
    counts = Counter(column for columns in rows["dropped"] for column in columns)
    return ", ".join(f"{column} ({count} of {len(rows)} splits)" for column, count in counts.items())

"""Tabulate the patient flow: the initial count, each exclusion and the analysed count."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from mdjl_cli.report.page import Section
from mdjl_cli.report.tables import format_table, write_table

Flow = Sequence[tuple[str, int]]  # as `DataCheck.flow`
TITLE = "Patient flow"


def build_flow_table(flow: Flow) -> pd.DataFrame:
    """Build a table with the columns `step`, `excluded` and `remaining`, omitting empty exclusions."""
    (initial_step, remaining), *exclusions = flow
    rows = [(_format_step(initial_step), 0, remaining)]
    for reason, count in exclusions:
        remaining -= count
        rows += [(_format_step(reason), count, remaining)] if count else []
    rows.append(("Analysed", 0, remaining))
    return pd.DataFrame(rows, columns=["step", "excluded", "remaining"])


def write_flow_section(flows: Mapping[str, Flow], output_directory: Path, watermark: str = "") -> Section:
    """Write `tables/flow` and return its section.

    Args:
        flows: at least one non-empty flow, by cohort name. With several, the table has a cohort column.
        output_directory: the report's directory.
        watermark: a caveat added to the table.
    """
    tables = {cohort: build_flow_table(flow) for cohort, flow in flows.items()}
    table = pd.concat(tables, names=["dataset", "row"]).reset_index("dataset")
    if len(flows) == 1:
        table = table.drop(columns="dataset")
    display_table = table.assign(excluded=[count or "" for count in table["excluded"]])
    text = write_table(table, output_directory, "flow", TITLE, watermark, format_table(display_table))
    counting_rule = "A patient is counted under the first reason that applies."
    return Section(
        TITLE, counting_rule if table["excluded"].any() else "No patients were excluded.", tables=[text]
    )


def _format_step(text: str) -> str:
    return text[:1].upper() + text[1:]

"""Write the C-index of an external validation in each subgroup."""

from pathlib import Path

from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import get_figure_path
from mdjl_cli.report.tables import format_table, write_table
from mdjl_cli.report.validation.forest import Panel, list_row_names, write_forest
from mdjl_cli.validation.result import Validation

TEXT = (
    "Harrell's C among the patients of each subgroup. The intervals are not adjusted for the number of "
    "subgroups. C is lower in a subgroup of similar patients even if the model works equally well there."
)


def write_subgroups_section(result: Validation, output_directory: Path, watermark: str) -> Section:
    """Write `figures/subgroups`, with a panel per subgroup, and `tables/subgroups`."""
    table = result.subgroups.rename(columns={"c_index_low": "low", "c_index_high": "high"})
    titles = table["column"].map(get_label) + ": " + table["value"]
    index = titles.factorize()[0]  # takes the place of a metric's time, which selects a panel's rows
    metrics = table.rename(columns={"c_index": "estimate"}).assign(metric="c_index", time=index)
    panels = [Panel(f"Harrell's C, {title}", "c_index", row) for row, title in enumerate(titles.unique())]
    names = [name for name in list_row_names(result) if name in set(table["cohort"])]
    figure = write_forest(get_figure_path(output_directory, "subgroups"), metrics, names, panels, watermark)
    formatted = write_table(table, output_directory, "subgroups", "Subgroups", watermark, format_table(table))
    return Section("Subgroups", TEXT, [figure], [formatted])

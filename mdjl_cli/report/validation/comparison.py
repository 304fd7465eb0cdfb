"""Write the report that compares several models on the same external cohorts."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mdjl_cli.formatting import format_count, format_interval, format_number, format_p_value, truncate_text
from mdjl_cli.report.formatting import get_simulation_watermark
from mdjl_cli.report.page import Section, write_page
from mdjl_cli.report.presentation import format_labels, get_label
from mdjl_cli.report.style import create_figure, get_figure_path
from mdjl_cli.report.tables import clear_repeated_labels, write_table
from mdjl_cli.report.validation.forest import format_cohort_name
from mdjl_cli.stats.score import ALPHA
from mdjl_cli.validation.comparison.result import ValidationComparison
from mdjl_cli.validation.reading import POOLED

MEAN_LABEL = "Mean"
MAX_MODEL_NAME_LENGTH, MAX_NAMED_MODELS = 40, 8
CELL_WIDTH, CELL_HEIGHT, CHARACTER_WIDTH = 0.55, 0.27, 0.07  # inches
MIN_COLOR_RANGE = 0.1  # differences within sampling error get a low color saturation
RANKING_TEXT = (
    "All models are scored on the same patients. The mean is over the cohorts, weighted by their events, and "
    "its interval applies to these cohorts; summary.csv also has each model's random-effects estimate. The "
    "best of several models looks better than it is. Its adjusted estimate selects and evaluates on "
    "independent parts of the information in the data (data fission), and its interval and p-value are "
    "simultaneous over all models."
)
PAIRED_TEXT = (
    "The best model's C-index minus that of each other model, paired by patient. Holm's p-value is adjusted "
    "over all pairs of models in that cohort, and decides the test; the interval is not adjusted. The pooled "
    "rows test the mean difference in these cohorts. tables/paired.csv has every pair, and the "
    "random-effects test."
)
ADDED_VALUE_TEXT = (
    "Whether a model's omics risk adds to the covariates is decided by the likelihood-ratio test, which is "
    "not adjusted for the number of models. The gain in C over the covariates alone is the effect's size."
)


def write_comparison_report(comparison: ValidationComparison, output_directory: Path) -> None:
    """Write report.html, figures/ and tables/ into `output_directory`."""
    watermark = get_simulation_watermark([comparison.simulated])
    sections = [_write_ranking_section(comparison, output_directory, watermark)]
    if len(comparison.paired):
        sections.append(_write_paired_section(comparison, output_directory, watermark))
    if "c_index_gain" in comparison.summary:
        sections.append(_write_added_value_section(comparison, output_directory, watermark))
    n_cohorts = len(set(comparison.summary["cohort"]) - {POOLED})
    title = (
        f"{format_count(len(comparison.records), 'model')} in {format_count(n_cohorts, 'external cohort')}"
    )
    findings = [finding for section in sections for finding in section.findings if finding]
    write_page(output_directory, title, watermark, findings, comparison.notices, sections)


def _write_ranking_section(comparison: ValidationComparison, directory: Path, watermark: str) -> Section:
    path = get_figure_path(directory, "heat_map")
    _write_heat_map(path, _pivot_metric(comparison, "c_index"), "Harrell's C", 0.5, ".3f", watermark)
    display_table = comparison.build_preview()
    display_table["Model"] = display_table["Model"].map(get_label)
    table = write_table(comparison.ranking, directory, "ranking", "Ranking", watermark, display_table)
    return Section("Ranking", RANKING_TEXT, [path], [table], findings=[comparison.describe_winner()])


def _write_paired_section(comparison: ValidationComparison, directory: Path, watermark: str) -> Section:
    best, paired = comparison.ranking["model"].iloc[0], comparison.paired
    rows = paired[paired["model"] == best]
    rows = rows.iloc[np.argsort(rows["cohort"] != POOLED, kind="stable")]
    display_table = pd.DataFrame(
        {
            "Cohort": rows["cohort"],
            "Against": rows["against"].map(get_label),
            "Difference": [format_number(value, "+.3f") for value in rows["difference"]],
            "95% interval": [
                format_interval(low, high, "+.3f") for low, high in rows[["low", "high"]].to_numpy()
            ],
            "Holm p": rows["p_holm"].map(format_p_value),
        }
    ).reset_index(drop=True)
    title = f"Paired tests of {get_label(best)}"
    table = write_table(
        rows, directory, "paired_best", title, watermark, clear_repeated_labels(display_table)
    )
    common = comparison.common_cohorts
    overall = rows[rows["cohort"].isin([POOLED] if len(common) > 1 else common)]
    tied = list(overall["against"][~(overall["p_holm"] < ALPHA)])
    finding = "It is significantly better than every other model."
    if tied:
        names = format_labels(tied) if len(tied) <= MAX_NAMED_MODELS else f"{len(tied)} of the other models"
        finding = f"It is not shown to be better than {names}."
    return Section(title, PAIRED_TEXT, tables=[table], findings=[finding] if common else [])


def _write_added_value_section(comparison: ValidationComparison, directory: Path, watermark: str) -> Section:
    path = get_figure_path(directory, "heat_map_gain")
    gains = _pivot_metric(comparison, "c_index_gain").dropna(how="all")
    _write_heat_map(path, gains, "Gain in C over the covariates alone", 0, "+.3f", watermark)
    columns = ["omics_hazard_ratio_per_sd", "omics_hazard_ratio_per_sd_low", "omics_hazard_ratio_per_sd_high"]
    rows = comparison.summary.reindex(columns=["model", "cohort", *columns, "omics_lr_p"])
    rows = rows[(rows["cohort"] == POOLED) & rows["omics_lr_p"].notna()].drop(columns="cohort")
    if rows.empty:
        return Section("Added value", ADDED_VALUE_TEXT, [path])
    rows = rows.sort_values("omics_lr_p", kind="stable")
    display_table = pd.DataFrame(
        {
            "Model": rows["model"].map(get_label),
            "Adjusted hazard ratio per SD": [format_number(value, ".2f") for value in rows[columns[0]]],
            "95% interval": [format_interval(low, high, ".3g") for low, high in rows[columns[1:]].to_numpy()],
            "Likelihood-ratio p": rows["omics_lr_p"].map(format_p_value),
        }
    )
    table = write_table(rows, directory, "added_value", "Added value, pooled", watermark, display_table)
    return Section("Added value", ADDED_VALUE_TEXT, [path], [table])


def _pivot_metric(comparison: ValidationComparison, metric: str) -> pd.DataFrame:
    """Tabulate `metric` by ranked model and cohort, with a last column for the mean of several cohorts."""
    summary, ranking = comparison.summary, comparison.ranking.set_index("model")
    cohorts = [name for name in summary["cohort"].unique() if name != POOLED]
    table = summary.pivot_table(metric, "model", "cohort").reindex(index=ranking.index, columns=cohorts)
    if len(comparison.common_cohorts) > 1:
        table[POOLED] = ranking[metric]
    return table


def _write_heat_map(
    path: Path, table: pd.DataFrame, title: str, reference: float, spec: str, watermark: str
) -> None:
    models = [truncate_text(get_label(name), MAX_MODEL_NAME_LENGTH) for name in table.index]
    cohorts = [MEAN_LABEL if name == POOLED else format_cohort_name(name) for name in table.columns]
    width = max(1.2 + CHARACTER_WIDTH * max(map(len, models)) + CELL_WIDTH * len(cohorts), 4.5)
    height = 0.8 + 0.6 * CHARACTER_WIDTH * max(map(len, cohorts)) + CELL_HEIGHT * max(len(models), 4)
    with create_figure(path, width, height, watermark) as figure:
        axes = figure.add_subplot()
        _plot_cells(axes, table.to_numpy(float), reference, spec)
        axes.set_xticks(range(len(cohorts)), cohorts, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(models)), models)
        axes.set_title(title)
        if POOLED in table:
            axes.axvline(len(cohorts) - 1.5, color="white", linewidth=4)


def _plot_cells(axes: Axes, values: np.ndarray, reference: float, spec: str) -> None:
    """Draw `values` on a diverging scale around `reference`, each with its number."""
    distances = np.nan_to_num(np.abs(values - reference))
    limit = distances.max(initial=MIN_COLOR_RANGE)
    image = axes.imshow(values, cmap="RdBu", vmin=reference - limit, vmax=reference + limit, aspect="auto")
    axes.figure.colorbar(image, ax=axes, fraction=0.05, pad=0.03, aspect=max(2.5 * len(values), 10))
    for (row, column), value in np.ndenumerate(values):
        color = "white" if distances[row, column] > 0.6 * limit else "black"
        text = format_number(value, spec)
        axes.text(column, row, text, ha="center", va="center", color=color, fontsize="small", in_layout=False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

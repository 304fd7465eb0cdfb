"""Write the tables, figures and report.html that compare several runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.paired_comparison import (
    Cohorts,
    build_score_table,
    compare_paired_runs,
    concatenate_cohort_tables,
    rank_runs,
)
from mdjl_cli.evaluation.results import Run
from mdjl_cli.evaluation.run_labels import label_runs, require_paired
from mdjl_cli.formatting import format_count
from mdjl_cli.report import formatting, plots
from mdjl_cli.report.comparison.sweep import write_sweep_sections
from mdjl_cli.report.page import Section, write_page
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.run_report.findings import collect_run_notices, describe_chance_comparison
from mdjl_cli.report.style import create_panels, get_figure_path
from mdjl_cli.report.tables import format_table, write_table
from mdjl_cli.stats.metrics import METRICS
from mdjl_cli.stats.score import ALPHA

GROUP_COLUMNS = ("logrank_p", "hazard_ratio", "hazard_ratio_low", "hazard_ratio_high")
MAX_FIGURE_INCHES = 11


def write_comparison(
    runs: Sequence[Run],
    output_directory: Path,
    strict: bool = True,
    notices: Sequence[str] = (),
    swept: Sequence[Mapping[str, str]] = (),
) -> pd.DataFrame:
    """Write report.html, figures/ and tables/ into `output_directory`; return the formatted scores.

    Args:
        runs: the runs to compare; those of one cohort are paired by split.
        output_directory: the report's directory.
        strict: raise `MdjlError` if runs of one cohort have different splits. If false, only runs with
            identical splits are tested against each other.
        notices: warnings to show in addition to those of `runs`.
        swept: for a sweep, each run's values of the swept settings. Adds links to the jobs' reports and,
            with two or more settings, a heat map.
    """
    if strict:
        require_paired(runs)
    cohorts = {cohort: rank_runs(cohort_runs) for cohort, cohort_runs in label_runs(runs).items()}
    notices = [*notices, *(notice for run in runs for notice in collect_run_notices(run))]
    notices += [
        f"Runs on {cohort} have different splits. Only runs with identical splits are paired."
        for cohort, cohort_runs in cohorts.items()
        if len({tuple(run.record.splits_hash) for run in cohort_runs.values()}) > 1
    ]
    watermark = formatting.get_simulation_watermark(run.record.simulated for run in runs)

    scores = write_table(
        build_score_table(cohorts, beside=GROUP_COLUMNS),
        output_directory,
        "comparison",
        "C-index by run",
        watermark,
    )
    figure = write_box_figure(cohorts, get_figure_path(output_directory, "c_index"), watermark)
    text = (
        f"{formatting.INTERVAL_CAPTION} {plots.BOX_PLOT_CAPTION} The highest score among many runs is "
        "optimistically biased by its selection."
    )
    sections = [Section("C-index", text, [figure], [scores])]
    tests = {cohort: compare_paired_runs(cohort_runs) for cohort, cohort_runs in cohorts.items()}
    differences = write_table(
        concatenate_cohort_tables(tests),
        output_directory,
        "paired",
        "Paired differences in C-index",
        watermark,
    )
    if len(differences):
        text = "Paired by split. P-values are Holm-adjusted over all pairs of runs in a cohort."
        sections.append(Section("Differences", text, tables=[differences], collapsed=len(differences) > 15))
    optional_columns = [
        f"{name}_mean" for name, metric in METRICS.items() if metric.optional and metric.compared
    ]
    if available_columns := [
        column for column in optional_columns if any(column in run.summary for run in runs)
    ]:
        other_scores = build_score_table(cohorts, "uno_c", ["time_auc_mean", *available_columns])
        sections.append(Section("Other metrics", tables=[format_table(other_scores)], collapsed=True))
    findings = [describe_best_run(cohort, cohort_runs) for cohort, cohort_runs in cohorts.items()]
    sections = [
        *_write_overview_sections(cohorts, output_directory, watermark),
        *write_sweep_sections(runs, swept, output_directory, watermark),
        *sections,
    ]
    write_page(
        output_directory,
        f"Comparison of {format_count(len(runs), 'run')}",
        watermark,
        findings,
        notices,
        sections,
    )
    return scores


def write_box_figure(cohorts: Cohorts, path: Path, watermark: str, metric: str = "c_index") -> Path:
    """Write one panel per cohort with a box of `metric` (c_index or accuracy) per run; return `path`."""
    labels = [label for runs in cohorts.values() for label in runs]
    width, height = plots.compute_box_panel_size(labels, max(map(len, cohorts.values())))
    with create_panels(
        path, len(cohorts), width, height, watermark, 2 if 2 * width < MAX_FIGURE_INCHES else 1
    ) as all_axes:
        for axes, (cohort, runs) in zip(all_axes, cohorts.items(), strict=True):
            scores = {label: plots.get_split_scores(run, metric) for label, run in runs.items()}
            majority_rate = (
                next(iter(runs.values())).row["majority_rate_mean"] if metric == "accuracy" else None
            )
            plots.plot_score_boxes(axes, scores, get_label(cohort), majority_rate)
    return path


def describe_best_run(cohort: str, runs: Mapping[str, Run]) -> str:
    """Describe the run with the highest mean C-index and count its significant paired differences."""
    cohort, runs = get_label(cohort), rank_runs(runs)
    label, best = next(iter(runs.items()))
    if np.isnan(best.row["c_index_mean"]):
        return f"On {cohort}, no run has a split that can be scored."
    score = formatting.format_metric(best.row, "c_index")
    score_phrase = (
        f"the highest C-index (Harrell's): {score}" if len(runs) > 1 else f"a Harrell's C-index of {score}"
    )
    sentence = f"On {cohort}, {label} has {score_phrase}. {describe_chance_comparison(best)}"
    tests = compare_paired_runs(runs)
    leader_tests = tests[(tests["run"] == label) & tests["p_holm"].notna()]
    if len(leader_tests):
        significant_count = ((leader_tests["p_holm"] < ALPHA) & (leader_tests["difference"] > 0)).sum()
        sentence += (
            f" The difference is significant in {significant_count} of {len(leader_tests)} paired "
            "comparisons."
        )
    return sentence


def _write_overview_sections(cohorts: Cohorts, output_directory: Path, watermark: str) -> list[Section]:
    """Write tables/overall: the mean C-index and rank across cohorts, for runs present in every cohort."""
    means = build_score_table(cohorts).pivot(index="run", columns="dataset", values="c_index").dropna()
    if min(means.shape) < 2:
        for stale_path in output_directory.glob("tables/overall.*"):
            stale_path.unlink()
        return []
    table = pd.DataFrame(
        {"c_index": means.mean(axis=1), "mean_rank": means.rank(ascending=False).mean(axis=1)}
    )
    table = table.assign(cohorts_led=means.eq(means.max()).sum(axis=1)).sort_values(
        "c_index", ascending=False
    )
    text = write_table(table.reset_index(), output_directory, "overall", "Means over the cohorts", watermark)
    return [Section("Over all cohorts", f"The {len(cohorts)} cohorts are weighted equally.", tables=[text])]

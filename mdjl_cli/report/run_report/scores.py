"""Report sections on a run's metrics: overall, by held-out group, by subgroup and by split."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from mdjl_cli.evaluation.overview import format_chosen_candidate
from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import format_count
from mdjl_cli.pooling.clinical import COHORT_COLUMN
from mdjl_cli.report import formatting, plots
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.run_report.findings import has_clinical_baseline
from mdjl_cli.report.style import BLUE, GRAY, create_panels, get_figure_path
from mdjl_cli.report.tables import format_table, write_table
from mdjl_cli.report.validation.held_out_cohorts import write_held_out_cohorts_section
from mdjl_cli.stats.metrics import METRICS, SUMMARY_PARTS
from mdjl_cli.stats.validation import estimate_c_index

SPLIT_COLUMNS = ["split", "n_train", "n_test", "c_index", "logrank_p", "hazard_ratio", "seconds"]
BASELINE_LABEL = "Covariates alone"


def plot_run_c_index(axes: Axes, run: Run) -> None:
    """Plot the C-index of each split, with the covariate-only baseline if present."""
    split_scores = {run.record.model: plots.get_split_scores(run, "c_index")}
    if has_clinical_baseline(run):
        split_scores[BASELINE_LABEL] = plots.get_split_scores(run, "clinical_c_index")
    plots.plot_score_boxes(axes, split_scores, get_label(run.record.dataset))


def write_scores_section(run: Run, output_directory: Path, watermark: str) -> Section:
    """Write `figures/c_index` and tabulate all metrics."""
    record, row = run.record, run.row
    labels = [record.model, *[BASELINE_LABEL] * has_clinical_baseline(run)]
    path = get_figure_path(output_directory, "c_index")
    width, height = plots.compute_box_panel_size(labels, len(labels))
    with create_panels(path, 1, width + 1, height + 0.3, watermark) as (axes,):
        plot_run_c_index(axes, run)
    scores = [
        {"score": metric.title, **{part: row[f"{name}_{part}"] for part in SUMMARY_PARTS}}
        for name, metric in METRICS.items()
        if f"{name}_mean" in row
    ]
    table = pd.DataFrame(scores).drop(columns=["sd"] if record.pooled else [])
    return Section("Scores", _describe_scores(run), [path], [format_table(table)])


def _describe_scores(run: Run) -> str:
    record, row = run.record, run.row
    events = format_count(row["n_events"], record.endpoint.event)
    sentences = [f"{format_count(row['n_patients'], 'patient')}, {events}."]
    if record.pooled:
        sentences.append(
            f"Out-of-fold predictions from {record.n_splits}-fold cross-validation are pooled for scoring. "
            "The diamond's 95% confidence interval is corrected for the overlap between training sets."
        )
    else:
        sentences += [
            f"{format_count(record.n_splits, 'split')}.",
            formatting.INTERVAL_CAPTION,
            plots.BOX_PLOT_CAPTION,
        ]
    if row["n_horizons_cut"]:
        sentences.append(
            f"In {format_count(row['n_horizons_cut'], 'split')} the time-dependent metrics are truncated at "
            "the end of follow-up in the training set."
        )
    if not record.covariates:
        sentences.append(
            "No covariates were specified, so these results do not show a gain over clinical data."
        )
    return " ".join(sentences)


def write_groups_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `figures/groups` and `tables/groups`: the C-index per held-out group of `splits=groups`."""
    record = run.record
    if not record.split_names:
        return None
    if record.settings["splits"]["column"] == COHORT_COLUMN:
        return write_held_out_cohorts_section(run, has_clinical_baseline(run), output_directory, watermark)
    column = get_label(record.settings["splits"]["column"])
    model_intervals, clinical_intervals, rows = [], [], []
    for name, test_set in zip(record.split_names, run.estimates.test_sets, strict=True):
        model_intervals.append(estimate_c_index(test_set.outcomes, test_set.risk)[:3])
        row = {"group": name, "n_patients": len(test_set.outcomes), "n_events": test_set.outcomes.event.sum()}
        row |= dict(zip(["c_index", "low", "high"], model_intervals[-1], strict=True))
        if has_clinical_baseline(run) and test_set.clinical_risk is not None:
            clinical_intervals.append(estimate_c_index(test_set.outcomes, test_set.clinical_risk)[:3])
            row["clinical_c_index"] = clinical_intervals[-1][0]
        rows.append(row)
    labels = [f"{column} {get_label(name)}" for name in record.split_names]
    series = {record.model: (model_intervals, BLUE)} | (
        {BASELINE_LABEL: (clinical_intervals, GRAY)} if clinical_intervals else {}
    )
    path = get_figure_path(output_directory, "groups")
    with create_panels(path, 1, *plots.compute_forest_size(labels, len(series)), watermark) as (axes,):
        plots.plot_c_index_forest(axes, labels, series)
        axes.set_title(f"{get_label(record.dataset)}, leave-one-{column}-out")
    table = pd.DataFrame(rows)
    display_table = format_table(table).rename(columns={"Group": column})
    text = (
        f"Each {column} is scored by a model that was trained on all the others. Each confidence interval is "
        f"conditional on that model and applies to that {column}'s patients."
    )
    formatted = write_table(
        table, output_directory, "groups", f"C-index in each held-out {column}", watermark, display_table
    )
    return Section(f"Each {column} held out", text, [path], [formatted])


def write_subgroups_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `figures/subgroups` and `tables/subgroups`; return None without `subgroups=`."""
    if run.subgroups.empty:
        return None
    row = run.row
    table = run.subgroups.rename(columns={"c_index_low": "low", "c_index_high": "high"})
    labels = ["All patients", *(get_label(f"{item.column}: {item.value}") for item in table.itertuples())]
    overall = row["c_index_mean"], row["c_index_low"], row["c_index_high"]
    intervals = [overall, *table[["c_index", "low", "high"]].itertuples(index=False)]
    path = get_figure_path(output_directory, "subgroups")
    with create_panels(path, 1, *plots.compute_forest_size(labels, 1), watermark) as (axes,):
        plots.plot_c_index_forest(axes, labels, {run.record.model: (intervals, BLUE)})
        axes.set_title(f"{plots.format_run_title(run)}, by subgroup")
    text = (
        "The same models, scored on the pairs of test patients within each subgroup. A subgroup's C-index "
        "may be lower where its column is itself prognostic. The 95% confidence intervals are not "
        "adjusted for multiple comparisons, and do not test for a difference between subgroups."
    )
    formatted = write_table(table, output_directory, "subgroups", "C-index within subgroups", watermark)
    return Section("Subgroups", text, [path], [formatted])


def build_splits_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Tabulate the main columns of `splits.csv`; return None for a pooled run."""
    record = run.record
    if record.pooled:
        return None
    table = format_table(run.splits[SPLIT_COLUMNS])
    if record.split_names:
        table.insert(1, "Held out", record.split_names)
    if record.candidates:
        table["Selected candidate"] = [format_chosen_candidate(record, result) for result in run.results]
    return Section("Scores per split", tables=[table], collapsed=True)

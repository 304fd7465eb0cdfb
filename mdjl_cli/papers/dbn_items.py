"""Items of the DBN paper. The first model of each item is the one being evaluated."""

from collections import defaultdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mdjl_cli.evaluation.paired_comparison import (
    build_score_table,
    compare_paired_runs,
    concatenate_cohort_tables,
)
from mdjl_cli.formatting import format_number
from mdjl_cli.papers.item import Item
from mdjl_cli.papers.plan import PlannedRun
from mdjl_cli.report import plots
from mdjl_cli.report.comparison.page import GROUP_COLUMNS, write_box_figure
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import create_panels
from mdjl_cli.stats.score import ALPHA

PAIRING_CAPTION = "Differences in accuracy are paired by split, with Holm's adjustment within a cohort."
MIN_COLOR_RANGE = 0.02


def _format_run_label(plan: PlannedRun) -> str:
    return f"{' + '.join(plan.views)}: {plan.model}"


def _summarize_tests(subject: str, tests: pd.DataFrame) -> str:
    significant_differences = tests.loc[tests["p_holm"] < ALPHA, "difference"]
    return (
        f"{subject} changes accuracy by {format_number(tests['difference'].mean(), '+.3f')} on average. "
        f"Of {len(tests)} comparisons, {(significant_differences > 0).sum()} show a significant gain and "
        f"{(significant_differences < 0).sum()} a significant loss."
    )


def write_pooled_groups(item: Item) -> Section:
    """Plot Kaplan-Meier curves of the predicted classes per cohort and view, and tabulate the scores."""
    with create_panels(item.figure_path, len(item.runs), 4, 3.7, item.watermark, columns=3) as all_axes:
        for axes, (plan, run) in zip(all_axes, item.runs, strict=True):
            fold_count = run.record.n_splits
            protocol = "leave-one-out" if fold_count == len(run.record.patients) else f"{fold_count} folds"
            title = f"{get_label(plan.cohort)}, {get_label(plan.views[0])} ({protocol})"
            plots.plot_risk_groups(axes, run, title)
    extra_columns = ["accuracy_mean", "majority_rate_mean", *GROUP_COLUMNS]
    table = build_score_table(item.group_runs(_format_run_label), beside=extra_columns).drop(columns="sd")
    text = (
        "Each patient has one out-of-fold prediction, and the groups are the predicted classes. The "
        "confidence intervals and tests are corrected for the overlap between training sets."
    )
    return item.build_section(text, item.write_table(table), has_figure=True)


def write_accuracy_boxes(item: Item) -> Section:
    """Plot each model's per-split accuracy on each view."""
    write_box_figure(item.group_runs(_format_run_label), item.figure_path, item.watermark, "accuracy")
    return item.build_section(plots.BOX_PLOT_CAPTION, has_figure=True)


def write_accuracy_tables(item: Item) -> Section:
    """Tabulate each model's accuracy per view, and the first model's paired differences from the others."""
    tested_model, *baselines = item.spec.models
    cohorts, pairs = item.group_runs(_format_run_label), defaultdict(list)
    for plan, _ in item.runs:
        if plan.model != tested_model:
            pairs[plan.cohort].append(
                (_format_run_label(plan).removesuffix(plan.model) + tested_model, _format_run_label(plan))
            )
    tests = concatenate_cohort_tables(
        {name: compare_paired_runs(runs, pairs[name], "accuracy") for name, runs in cohorts.items()}
    )
    extra_columns = ["majority_rate_mean", "balanced_accuracy_mean", "auc_mean", "c_index_mean"]
    findings = [
        _summarize_tests(
            f"Using {tested_model} in place of {baseline}",
            tests[tests["against"].str.endswith(f": {baseline}")],
        )
        for baseline in baselines
    ]
    scores = item.write_table(build_score_table(cohorts, "accuracy", extra_columns))
    return item.build_section(
        PAIRING_CAPTION, scores, item.write_table(tests, paired=True), findings=findings
    )


def write_view_pairs(item: Item) -> Section:
    """Plot and tabulate the accuracy gain from adding each view to each other view."""
    cohorts = item.group_runs(lambda plan: " + ".join(plan.views))
    cells: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for plan, _ in item.runs:
        if len(plan.views) == 2:
            cells[plan.cohort] += [
                (" + ".join(plan.views), *order) for order in (plan.views, plan.views[::-1])
            ]
    if not cells:
        return item.build_section("No cohort has two views to pair.")
    tests = {
        cohort: compare_paired_runs(
            cohorts[cohort],
            [(view_pair, single_view) for view_pair, single_view, _ in comparisons],
            "accuracy",
        )
        for cohort, comparisons in cells.items()
    }
    table = concatenate_cohort_tables(tests)
    limit = np.fmax(table["difference"].abs().max(), MIN_COLOR_RANGE)
    panel_size = 1.6 + 0.6 * max(rows["against"].nunique() for rows in tests.values())
    with create_panels(
        item.figure_path, len(tests), panel_size, panel_size, item.watermark, columns=3
    ) as all_axes:
        for axes, (cohort, rows) in zip(all_axes, tests.items(), strict=True):
            _plot_gain_heat_map(axes, rows.assign(added=[added for *_, added in cells[cohort]]), limit)
            axes.set(title=get_label(cohort), xlabel="Added view", ylabel="First view")
    text = f"The accuracy of a pair minus that of the row's view alone; * marks p < 0.05. {PAIRING_CAPTION}"
    scores = item.write_table(build_score_table(cohorts, "accuracy", ["majority_rate_mean"]))
    findings = [_summarize_tests("Adding a second view", table)]
    return item.build_section(
        text, scores, item.write_table(table, paired=True), has_figure=True, findings=findings
    )


def _plot_gain_heat_map(axes: Axes, tests: pd.DataFrame, limit: float) -> None:
    gains = tests.pivot(index="against", columns="added", values="difference")
    views = list(gains.index)
    cells = [
        format_number(test.difference, "+.3f") + "*" * bool(test.p_holm < ALPHA)
        for test in tests.itertuples()
    ]
    texts = tests.assign(text=cells).pivot(index="against", columns="added", values="text").fillna("")
    plots.plot_heat_map(axes, gains.to_numpy(float), texts.to_numpy(), "RdBu", (-limit, limit))
    axes.set_xticks(range(len(views)), views, rotation=30, ha="right")
    axes.set_yticks(range(len(views)), views)

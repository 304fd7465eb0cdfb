"""Items of the MDJL paper. The first model of each item is the one being evaluated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from mdjl_cli.evaluation.paired_comparison import (
    build_score_table,
    compare_paired_runs,
    concatenate_cohort_tables,
    rank_runs,
)
from mdjl_cli.evaluation.results import Run
from mdjl_cli.papers.item import Item
from mdjl_cli.report import formatting, plots
from mdjl_cli.report.comparison.page import GROUP_COLUMNS, describe_best_run, write_box_figure
from mdjl_cli.report.curves import KAPLAN_MEIER_SIZE
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import BLUE, GRAY, RED, create_figure, create_panels
from mdjl_cli.stats.metrics import AUDIT_COLUMN


def compare_models(item: Item, runs: Mapping[str, Run]) -> pd.DataFrame:
    """Compute the first model's paired differences from the others, plus those in `also_compare`."""
    tested_model, *baselines = item.spec.models
    return compare_paired_runs(
        runs, [(tested_model, baseline) for baseline in baselines] + item.spec.also_compare
    )


def write_model_comparison(item: Item) -> Section:
    """Plot and tabulate the C-index of several models, and their paired differences."""
    cohorts = item.group_runs()
    write_box_figure(cohorts, item.figure_path, item.watermark)
    tests = concatenate_cohort_tables(
        {cohort: compare_models(item, runs) for cohort, runs in cohorts.items()}
    )
    findings = [_describe_ranking(item, *cohort) for cohort in cohorts.items() if item.spec.headline]
    return item.build_section(
        f"{plots.BOX_PLOT_CAPTION} Differences are paired by split, with Holm's adjustment within a cohort.",
        item.write_table(build_score_table(cohorts)),
        item.write_table(tests, paired=True),
        has_figure=True,
        findings=findings,
    )


def _describe_ranking(item: Item, cohort: str, runs: Mapping[str, Run]) -> str:
    name = item.spec.models[0]
    if index := list(rank_runs(runs)).index(name):
        score = formatting.format_metric(runs[name].row, "c_index")
        return f"{describe_best_run(cohort, runs)} {name} ranks {index + 1} of {len(runs)}, with {score}."
    return describe_best_run(cohort, runs)


def write_risk_groups(item: Item) -> Section:
    """Plot the test set of each cohort's split 0: observed time by risk rank, and Kaplan-Meier curves."""
    columns = min(len(item.runs), 2)
    rows = -(-len(item.runs) // columns)
    width, height = KAPLAN_MEIER_SIZE
    with create_figure(item.figure_path, width * columns, (height + 2) * rows, item.watermark) as figure:
        grid = figure.add_gridspec(2 * rows, columns, height_ratios=[1, 2] * rows)
        for index, (plan, run) in enumerate(item.runs):
            row, column = divmod(index, columns)
            axis = plots.get_time_axis(run)
            outcomes = run.estimates.test_sets[0].outcomes
            time, event, event_name = (
                axis.convert_time(outcomes.time),
                outcomes.event,
                axis.endpoint.event.capitalize(),
            )
            rank = run.results[0].risk.argsort().argsort() + 1
            axes = figure.add_subplot(grid[2 * row, column])
            axes.plot(rank[event], time[event], "o", color=RED, markersize=3.5, label=event_name)
            label = "Censored" if outcomes.competing is None else "Censored or competing"
            axes.plot(rank[~event], time[~event], "^", color=BLUE, markersize=4, mfc="none", label=label)
            axes.set(xlabel="Test patients, from lowest to highest risk", ylim=(0, None))
            axes.set_title(get_label(plan.cohort))
            axes.locator_params(axis="x", integer=True)
            axes.set_ylabel(axis.label)
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, handletextpad=0, borderpad=0)
            plots.plot_risk_groups(figure.add_subplot(grid[2 * row + 1, column]), run, "Split 0")
    text = (
        "The curves show the first split, regardless of its result, dichotomised at its median risk. The "
        "table covers all splits: the combined log-rank test, and the median hazard ratio of high to low "
        "risk."
    )
    table = build_score_table(item.group_runs(), beside=GROUP_COLUMNS)
    return item.build_section(text, item.write_table(table), has_figure=True)


def write_similarity_graphs(item: Item) -> Section:
    """Plot the fused patient similarity matrices from raw and from learned features."""
    with create_panels(item.figure_path, 2 * len(item.runs), 3.9, 3.4, item.watermark) as all_axes:
        for (plan, run), left, right in zip(item.runs, all_axes[::2], all_axes[1::2], strict=True):
            cohort = get_label(plan.cohort)
            _plot_similarity(left, run.results[0].raw_graph, f"{cohort}\nfrom raw features")
            _plot_similarity(right, run.results[0].learned_graph, f"{cohort}\nfrom learned features")
    text = (
        "The training patients of the first split. Each matrix is ordered by its own clustering, and scaled "
        "so that the mean similarity is 1; the diagonal is omitted. Block structure learned on the "
        "training set is not evidence of predictive performance."
    )
    return item.build_section(text, has_figure=True)


def _plot_similarity(axes: Axes, graph: np.ndarray | None, title: str) -> None:
    assert graph is not None, "split 0 of an audited graph model stores both graphs"
    diagonal = np.eye(len(graph), dtype=bool)
    similarity = (graph + graph.T) / (2 * graph[~diagonal].mean())
    distances = squareform(similarity.max() - similarity, checks=False)
    order = leaves_list(linkage(distances, "average"))
    ordered_similarity = np.where(diagonal, np.nan, similarity)[np.ix_(order, order)]
    # The lower limit keeps a near-constant matrix from looking structured.
    color_max = max(np.nanquantile(ordered_similarity, 0.99), 2)
    image = axes.imshow(ordered_similarity, cmap="viridis", vmin=0, vmax=color_max, interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, shrink=0.8, extend="max")
    axes.set(title=title, xticks=[], yticks=[], xlabel="Patients")


def write_sensitivity(item: Item) -> Section:
    """Plot and tabulate the C-index as a function of each fusion hyperparameter."""
    rows = [
        {"dataset": plan.cohort, "varied": plan.varied.setting, "value": plan.varied.value} | scores
        for plan, run in item.runs
        if plan.varied
        for scores in build_score_table({"": {"": run}}).iloc[:, 2:].to_dict("records")
    ]
    table = pd.DataFrame(rows)
    curves = table.groupby(["dataset", "varied"], sort=False)
    with create_panels(item.figure_path, len(curves), 4, 2.7, item.watermark) as all_axes:
        for axes, ((cohort, name), curve) in zip(all_axes, curves, strict=True):
            axes.fill_between(
                curve["value"], curve["low"], curve["high"], color=BLUE, alpha=0.15, linewidth=0
            )
            axes.plot(curve["value"], curve["c_index"], "o-", color=BLUE)
            axes.axhline(0.5, color=GRAY, linestyle=":", linewidth=1)
            fixed = ", ".join(f"{key} = {value}" for key, value in item.spec.fusion[name].at.items())
            axes.set(xlabel=name, ylabel="Harrell's C-index", xticks=curve["value"])
            axes.set_title(f"{get_label(str(cohort))}, {fixed}")
            axes.sharey(all_axes[0])
        all_axes[0].autoscale(axis="y")
    return item.build_section(
        "The mean C-index with its 95% confidence interval.", item.write_table(table), has_figure=True
    )


def write_timing(item: Item) -> Section:
    """Tabulate each model's training time per fit, in seconds."""
    rows = [
        {
            "dataset": plan.cohort,
            "run": plan.model,
            "epochs": _format_epochs(run.record.settings["model"]),
            "seconds": run.splits["seconds"].mean(),
            "sd": run.splits["seconds"].std(),
            "device": ", ".join(run.splits["device"].unique()),
        }
        for plan, run in item.runs
    ]
    text = (
        "Seconds for one fit on the computer that ran it, with any pre-training and tuning. "
        "Splits trained in one batch divide its time equally. The paper timed a GTX 1080 Ti."
    )
    return item.build_section(text, item.write_table(pd.DataFrame(rows)))


def _format_epochs(model: Mapping[str, Any]) -> str:
    return str(min(filter(None, [model.get("epochs"), model.get("max_epochs")]), default=""))


def write_audit(item: Item) -> Section:
    """Tabulate the optimistic bias from selecting the best epoch on the test set."""
    text = (
        "The authors' code scores the test set after each epoch and keeps the maximum. This table shows the "
        "optimistic bias that such leakage would add to the C-index here. It is a lower bound, since only "
        "every few epochs are stored. No result in this report includes it."
    )
    return item.build_section(text, item.write_table(build_score_table(item.group_runs(), AUDIT_COLUMN)))

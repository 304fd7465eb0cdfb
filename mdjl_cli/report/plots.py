"""Plot types shared by several reports: box plots, forest plots, heat maps and risk groups."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.image import AxesImage

from mdjl_cli.evaluation.results import Run
from mdjl_cli.report.curves import format_test_label, plot_kaplan_meier
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import GRAY
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.stats.groups import HazardRatio
from mdjl_cli.stats.metrics import METRICS

Intervals = Sequence[Sequence[float]]  # (estimate, lower bound, upper bound) per row
BOX_PLOT_CAPTION = (
    "Points are splits, boxes show their quartiles, and the diamond is the mean with its 95% confidence "
    "interval."
)
CHANCE_C_INDEX = 0.5
BOX_HEIGHT = 0.62
LUMINANCE = np.array([0.3, 0.59, 0.11])  # RGB weights


class SplitScores(NamedTuple):
    """A metric's per-split `values` (empty for a pooled run), mean and 95% confidence interval."""

    values: np.ndarray
    mean: float
    low: float
    high: float


def get_time_axis(run: Run) -> TimeAxis:
    """Build the `TimeAxis` for the time unit and endpoint of `run`."""
    return TimeAxis.from_outcomes(run.record.outcomes)


def format_run_title(run: Run) -> str:
    """Format the model and cohort of `run`."""
    return f"{run.record.model} on {get_label(run.record.dataset)}"


def format_test_set_title(run: Run, split: int) -> str:
    """Format the title of the figure of test set `split`: its held-out group, or the run and the split."""
    record = run.record
    if record.split_names:
        return f"{get_label(record.settings['splits']['column'])} {get_label(record.split_names[split])}"
    return f"{format_run_title(run)}, {'all folds' if record.pooled else f'split {split}'}"


def plot_risk_groups(axes: Axes, run: Run, title: str, split: int = 0) -> None:
    """Plot the Kaplan-Meier curves of test set `split`, or of all out-of-fold predictions if pooled.

    A pooled run is labelled with the run's own test, which is corrected for overlapping training sets.
    """
    test_set, row, test_label = run.estimates.test_sets[split], run.row, None
    if run.record.pooled and len(test_set.group_names) > 2:
        test_label = ""  # the corrected test is of two groups
    elif run.record.pooled:
        ratio = HazardRatio(row["hazard_ratio"], row["hazard_ratio_low"], row["hazard_ratio_high"])
        test_label = format_test_label(test_set.outcomes, ratio, row["logrank_p"], row.get("gray_p", np.nan))
    groups = np.array(test_set.group_names)[test_set.groups]
    plot_kaplan_meier(axes, test_set.outcomes, groups, get_time_axis(run), title, test_label)


def plot_boxes(axes: Axes, values: list[np.ndarray], labels: list[str]) -> None:
    """Plot one horizontal box per label, top to bottom, with a point per value.

    `Axes.boxplot` is avoided because it imports pyplot, which selects a backend for the calling process.
    """
    for index, box_values in enumerate(values):
        if not len(box_values):
            continue
        (box,) = boxplot_stats(box_values)
        bottom, top = index - BOX_HEIGHT / 2, index + BOX_HEIGHT / 2
        axes.fill_between([box["q1"], box["q3"]], bottom, top, facecolor=("C0", 0.2), edgecolor="C0")
        axes.vlines(box["med"], bottom, top, color="C0", linewidth=1.6)
        axes.hlines([index] * 2, [box["whislo"], box["q3"]], [box["q1"], box["whishi"]], color="C0", lw=1)
        axes.plot(
            box_values, index + np.linspace(-0.22, 0.22, len(box_values)), ".", color=GRAY, ms=3, alpha=0.6
        )
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def get_split_scores(run: Run, metric: str) -> SplitScores:
    """Extract the per-split values and summary of `metric` from `run`."""
    values = np.empty(0) if run.record.pooled else run.splits[metric].dropna().to_numpy()
    return SplitScores(values, *(run.row[f"{metric}_{statistic}"] for statistic in ("mean", "low", "high")))


def plot_score_boxes(
    axes: Axes, scores: Mapping[str, SplitScores], title: str, majority_rate: float | None = None
) -> None:
    """Plot a box of C-indices per label, or of accuracies if `majority_rate` is given."""
    plot_boxes(axes, [score.values for score in scores.values()], list(scores))
    for index, score in enumerate(scores.values()):
        axes.plot([score.low, score.high], [index, index], color="C1", linewidth=1.8, zorder=4)
        axes.plot(score.mean, index, "D", color="C1", markersize=4.5, zorder=4)
    axes.set_title(title)
    _draw_baseline(axes, majority_rate)


def compute_box_panel_size(labels: list[str], row_count: int) -> tuple[float, float]:
    """Compute the (width, height) in inches of a panel with `row_count` boxes."""
    return 3.7 + 0.07 * max(map(len, labels)), 1.1 + 0.3 * row_count


def plot_c_index_forest(axes: Axes, labels: list[str], series: Mapping[str, tuple[Intervals, str]]) -> None:
    """Plot C-indices with confidence intervals, one row per label.

    `series` maps each legend entry to its intervals (one per label) and its color.
    """
    offsets = 0.3 * (np.arange(len(series)) - (len(series) - 1) / 2)
    for offset, marker, (name, (intervals, color)) in zip(offsets, "Do", series.items(), strict=False):
        values, low, high = np.array(intervals, dtype=float).T
        positions = np.arange(len(labels)) + offset
        axes.hlines(positions, low, high, color=color, linewidth=1.6)
        axes.plot(values, positions, marker, color=color, markersize=4.5, label=name)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    if len(series) > 1:
        axes.figure.legend(loc="outside lower center", ncols=len(series))
    _draw_baseline(axes)


def compute_forest_size(labels: list[str], n_series: int) -> tuple[float, float]:
    """Compute the (width, height) in inches of a `plot_c_index_forest` panel."""
    return 4.7 + 0.07 * max(map(len, labels)), 0.7 + 0.3 * n_series + (0.16 + 0.1 * n_series) * len(labels)


def plot_heat_map(
    axes: Axes, values: np.ndarray, cell_labels: np.ndarray, colormap: str, limits: tuple[float, float]
) -> AxesImage:
    """Plot `values` with `colormap` scaled to `limits`, and annotate the cells with `cell_labels`."""
    image = axes.imshow(values, cmap=colormap, vmin=limits[0], vmax=limits[1], aspect="auto")
    is_dark = image.to_rgba(values)[..., :3] @ LUMINANCE < 0.5
    for cell in np.ndindex(values.shape):
        color = "white" if is_dark[cell] and not np.isnan(values[cell]) else "black"
        axes.text(cell[1], cell[0], str(cell_labels[cell]), ha="center", va="center", fontsize=8, color=color)
    axes.spines[:].set_visible(False)
    return image


def _draw_baseline(axes: Axes, majority_rate: float | None = None) -> None:
    """Draw the no-information baseline (C-index 0.5, or `majority_rate`) and label the x axis."""
    axes.axvline(
        CHANCE_C_INDEX if majority_rate is None else majority_rate, color=GRAY, linestyle=":", linewidth=1
    )
    metric, baseline_name = ("c_index", "chance") if majority_rate is None else ("accuracy", "majority class")
    axes.set_xlabel(f"{METRICS[metric].title} (dotted: {baseline_name})")

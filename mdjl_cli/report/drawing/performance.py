"""Plot calibration, time-dependent ROC curves and decision curves."""

from collections.abc import Iterable, Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mdjl_cli.formatting import format_interval, format_number
from mdjl_cli.patients import Outcomes
from mdjl_cli.report.drawing.roc import RocCurve, compute_roc_curve
from mdjl_cli.report.style import GRAY
from mdjl_cli.report.time_axis import TimeAxis

MARKERS, LINE_STYLES = "os^Dv", ("-", "--", "-.")
STRATEGIES = {
    "model": ("Model", "C0", "-"),
    "covariates_alone": ("Covariates alone", "C1", "--"),
    "treat_all": ("Treat all", GRAY, "-."),
}


def plot_calibration_curves(axes: Axes, groups: pd.DataFrame, axis: TimeAxis) -> None:
    """Plot observed against predicted probabilities, one line per time.

    Args:
        axes: the target axes.
        groups: rows of `compute_calibration_groups` with their `time`; `low` and `high` are optional.
        axis: the cohort's time unit and endpoint.
    """
    axes.plot([0, 1], [0, 1], ":", color=GRAY, linewidth=1)
    for index, (time, marker) in enumerate(zip(np.unique(groups["time"]), cycle(MARKERS), strict=False)):
        points, color = groups[groups["time"] == time], f"C{index}"
        predicted, observed = (
            axis.convert_survival(points[name].to_numpy()) for name in ("predicted", "observed")
        )
        if "low" in points:
            limits = axis.convert_survival(points[["low", "high"]].to_numpy().T)
            axes.vlines(predicted, limits[0], limits[1], color, linewidth=0.8, alpha=0.6)
        label = axis.format_time(time).capitalize()
        axes.plot(predicted, observed, f"{marker}-", color=color, markersize=4, label=label, clip_on=False)
    quantity = "cumulative incidence" if axis.competing else "survival"
    axes.set(xlim=(0, 1.04), ylim=(0, 1.04), aspect="equal")
    axes.set(xlabel=f"Predicted {quantity}", ylabel=f"Observed ({axis.estimator_name})")
    if len(groups):
        axes.legend(loc="best", fontsize="small")


def plot_roc_curves(
    axes: Axes, outcomes: Outcomes, risk: np.ndarray, times: Iterable[float], axis: TimeAxis
) -> None:
    """Plot the cumulative/dynamic ROC curve of `risk` at each of `times` that has cases and controls."""
    curves = {time: curve for time in times if (curve := compute_roc_curve(outcomes, risk, time))}
    plot_roc_lines(axes, curves, axis)


def plot_roc_lines(axes: Axes, curves: Mapping[float, RocCurve], axis: TimeAxis) -> None:
    """Plot precomputed ROC `curves` by time, with each AUC and any interval in the legend."""
    axes.plot([0, 1], [0, 1], ":", color=GRAY, linewidth=1)
    for index, ((time, curve), style) in enumerate(zip(curves.items(), cycle(LINE_STYLES), strict=False)):
        label = f"{axis.format_time(time).capitalize()}: {format_number(curve.auc.value, '.2f')}"
        if not np.isnan(curve.auc.low):
            label += f" ({format_interval(curve.auc.low, curve.auc.high, '.2f')})"
        axes.plot(curve.false_positive_rate, curve.true_positive_rate, style, color=f"C{index}", label=label)
    axes.set(xlim=(-0.01, 1.04), ylim=(-0.01, 1.04), aspect="equal")
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")
    if curves:
        axes.legend(loc="lower right", title="AUC", fontsize="small", title_fontsize="small")
    else:
        axes.text(1, 0.03, "No time has both cases and controls", ha="right", fontsize="small")


def plot_decision_curve(axes: Axes, rows: pd.DataFrame, axis: TimeAxis) -> None:
    """Plot the net benefit of each of `STRATEGIES` in `rows` against `threshold`, without a legend."""
    strategies = [column for column in STRATEGIES if column in rows]
    for column in strategies:
        label, color, line_style = STRATEGIES[column]
        axes.plot(rows["threshold"], rows[column], line_style, color=color, label=label)
    axes.axhline(0, color="black", linewidth=0.8, label="Treat none")
    max_benefit = np.fmax(rows[strategies].max(axis=None), 0.01)
    beneficial_thresholds = rows["threshold"][(rows[strategies] > 0).any(axis=1)]
    max_threshold = beneficial_thresholds.max() if len(beneficial_thresholds) else 0
    axes.set(xlim=(0, min(max_threshold + 0.1, 1)), ylim=(-0.2 * max_benefit, 1.1 * max_benefit))
    axes.set(xlabel=f"Threshold probability of {axis.endpoint.event}", ylabel="Net benefit")

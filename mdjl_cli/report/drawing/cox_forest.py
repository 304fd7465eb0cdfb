"""Draw the forest plot of a Cox table."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from mdjl_cli.formatting import format_count, format_interval, format_p_value, truncate_text
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import GRAY
from mdjl_cli.stats.validation import CoxTable

MAX_LABEL_LENGTH = 44
RATIO_LIMITS = (1 / 32, 32.0)  # wider intervals end in an arrow


def select_ratio_format(low: float, high: float) -> str:
    """Return the format of a hazard ratio: three decimals for a narrow interval, as per year of age."""
    return ".3f" if high - low < 0.1 else ".2f"


def compute_cox_forest_size(table: pd.DataFrame) -> tuple[float, float]:
    """Compute the (width, height) in inches of a `plot_cox_forest` panel."""
    return 5.2 + 0.07 * max(map(len, _format_row_labels(table)), default=0), 1.1 + 0.24 * len(table)


def plot_cox_forest(axes: Axes, fit: CoxTable, cohort: str) -> None:
    """Plot the hazard ratios and 95% confidence intervals of `fit` on a log axis."""
    table = fit.table
    sizes = f"{format_count(fit.n_patients, 'patient')}, {format_count(fit.n_events, 'event')}"
    axes.set_title(f"{get_label(cohort)}: {sizes}")
    values = np.r_[1, table[["low", "high"]].to_numpy(float).ravel()].clip(*RATIO_LIMITS)
    low, high = np.nanmin(values), np.nanmax(values)
    margin = max((high / low) ** 0.06, 1.02)
    left, right = low / margin, high * margin
    axes.set(xscale="log", xlim=(left, right), ylim=(len(table) - 0.4, -0.6))
    axes.xaxis.set_major_locator(
        MaxNLocator(5, steps=[1, 2, 5, 10])
        if right / left < 4
        else LogLocator(2 if right / left < 100 else 10)
    )
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.axvline(1, color=GRAY, linestyle=":", linewidth=1)

    rows = table[["hazard_ratio", "low", "high", "p"]].to_numpy(float)
    for index, (ratio, lower, upper, p_value) in enumerate(rows):
        if np.isnan(lower):
            text = "reference" if ratio == 1 else "not estimable"
            axes.plot(ratio, index, "s", color=GRAY, markerfacecolor="none", markersize=4.5)
        else:
            spec = select_ratio_format(lower, upper)
            text = f"{ratio:{spec}} ({format_interval(lower, upper, spec)}), p = {format_p_value(p_value)}"
            axes.plot([max(lower, left), min(upper, right)], [index, index], color="C0")
            axes.plot(ratio, index, "s", color="C0", markersize=4.5)
            for is_clipped, end, arrow in [(lower < left, left, "<"), (upper > right, right, ">")]:
                if is_clipped:
                    axes.plot(end, index, arrow, color="C0", markersize=4, clip_on=False)
        axes.annotate(
            text,
            (1, index),
            (8, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            va="center",
            fontsize="small",
            annotation_clip=False,
        )
    axes.set_yticks(range(len(table)), _format_row_labels(table))
    axes.tick_params(axis="y", length=0, pad=6)
    axes.spines["left"].set_visible(False)
    axes.set_xlabel("Hazard ratio (95% interval)")


def _format_row_labels(table: pd.DataFrame) -> list[str]:
    return [
        truncate_text(get_label(variable) + f": {level}" * bool(level), MAX_LABEL_LENGTH)
        for variable, level in zip(table["variable"], table["level"], strict=True)
    ]

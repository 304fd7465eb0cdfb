"""Draw forest plots of a statistic per cohort and pooled."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from mdjl_cli.formatting import UNDEFINED, format_interval, format_number, truncate_text
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import GRAY, create_panels
from mdjl_cli.validation.reading import POOLED
from mdjl_cli.validation.result import Validation
from mdjl_cli.validation.statistics import STATISTICS, select_metric_rows

MAX_COHORT_NAME_LENGTH = 24
MAX_DISPLAYED_BOUND = 1000
TICK_STEPS = (1, 2, 5, 10)
PAIR_OFFSET = 0.18  # of a row's height


class Panel(NamedTuple):
    """One panel: `metric`, optionally at `time`, with an optional `comparison_metric` in gray."""

    title: str
    metric: str
    time: float | None = None
    comparison_metric: str | None = None
    labels: tuple[str, str] = ("Model", "Covariates alone")


C_INDEX_PANEL = Panel("Harrell's C", "c_index", comparison_metric="clinical_c_index")


def format_cohort_name(name: str) -> str:
    """Return the display name of a cohort, short enough for a title or a tick label."""
    return truncate_text(get_label(name), MAX_COHORT_NAME_LENGTH)


def list_row_names(result: Validation) -> list[str]:
    """List the rows of plots and tables: the reported cohorts, and the pooled row if there are several."""
    names = [cohort.name for cohort in result.reported_cohorts]
    return [*names, POOLED] if len(names) > 1 else names


def plot_c_indices(axes: Axes, result: Validation) -> None:
    """Plot Harrell's C per cohort and pooled, beside that of any covariates."""
    _plot_forest(axes, result.metrics, list_row_names(result), C_INDEX_PANEL)
    axes.set_title(C_INDEX_PANEL.title, pad=16 if result.bundle.clinical else 6)


def write_forest(
    path: Path, metrics: pd.DataFrame, names: Sequence[str], panel_specs: Sequence[Panel], watermark: str
) -> Path:
    """Write one panel per entry of `panel_specs`, with one row per cohort in `names`; return `path`."""
    is_paired = any(
        panel.comparison_metric and len(select_metric_rows(metrics, panel.comparison_metric, panel.time))
        for panel in panel_specs
    )
    height = 0.95 + 0.2 * is_paired + (0.36 if is_paired else 0.26) * len(names)
    with create_panels(path, len(panel_specs), 5.0, height, watermark) as axes:
        axes[0].figure.get_layout_engine().set(w_pad=0.15, h_pad=0.12)  # type: ignore[union-attr,call-arg]
        for panel_axes, panel in zip(axes, panel_specs, strict=True):
            _plot_forest(panel_axes, metrics, names, panel)
            panel_axes.set_title(panel.title, pad=16 if is_paired else 6)
    return path


def format_capped_interval(row: pd.Series, spec: str) -> str:
    """Format the `low` and `high` of `row`, capping `high`: a ratio pooled over few cohorts can be huge."""
    if row["high"] > MAX_DISPLAYED_BOUND:
        return f"{row['low']:{spec}} to over {MAX_DISPLAYED_BOUND}"
    return format_interval(row["low"], row["high"], spec)


def _plot_forest(axes: Axes, metrics: pd.DataFrame, names: Sequence[str], panel: Panel) -> None:
    statistic = STATISTICS[panel.metric]
    series = [select_metric_rows(metrics, panel.metric, panel.time)]
    if panel.comparison_metric and len(
        comparison_rows := select_metric_rows(metrics, panel.comparison_metric, panel.time)
    ):
        series.append(comparison_rows)
    series = [rows.reindex(names) for rows in series]
    _configure_x_axis(axes, pd.concat(series), statistic.reference, is_ratio=statistic.kind == "ratio")
    axes.axvline(statistic.reference, color=GRAY, linestyle=":", linewidth=1)

    offsets = (-PAIR_OFFSET, PAIR_OFFSET) if len(series) > 1 else (0.0,)
    for rows, offset, color, label in zip(series, offsets, ("C0", GRAY), panel.labels, strict=False):
        axes.plot([], [], "s-", color=color, markersize=4, label=label)
        for index, (name, row) in enumerate(rows.iterrows()):
            _plot_estimate(axes, row, index + offset, color, "D" if name == POOLED else "s", statistic.spec)
    if POOLED in names:
        axes.axhline(len(names) - 1.5, color=GRAY, linewidth=0.5)
    axes.set_yticks(range(len(names)), [format_cohort_name(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=8)
    axes.spines["left"].set_visible(False)
    if len(series) > 1:
        axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderpad=0, borderaxespad=0.1, fontsize="small"
        )


def _configure_x_axis(axes: Axes, rows: pd.DataFrame, reference: float, is_ratio: bool) -> None:
    """Set the x limits and ticks from the cohorts' intervals. The pooled interval may exceed them."""
    values = np.r_[
        rows.drop(POOLED, errors="ignore")[["estimate", "low", "high"]].to_numpy().ravel(), reference
    ]
    values = np.log(values[values > 0]) if is_ratio else values
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    margin = 0.15 * (high - low) or 0.1
    limits = np.array([low - margin, high + margin])
    if not is_ratio:
        axes.set_xlim(*limits)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))
        return
    limits = np.exp(limits.clip(-5, 5))
    axes.set(xscale="log", xlim=limits)
    limit_ratio = limits[1] / limits[0]
    axes.xaxis.set_major_locator(
        MaxNLocator(5, steps=TICK_STEPS) if limit_ratio < 4 else LogLocator(2 if limit_ratio < 40 else 10)
    )
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))


def _plot_estimate(axes: Axes, row: pd.Series, y: float, color: str, marker: str, spec: str) -> None:
    """Plot an estimate and its interval at height `y`, with arrows where clipped and a text label."""
    left, right = axes.get_xlim()
    text = format_number(row["estimate"], spec)
    if (limits := format_capped_interval(row, spec)) != UNDEFINED:
        text += f" ({limits})"
        axes.plot(np.clip([row["low"], row["high"]], left, right), [y, y], color=color, linewidth=1.3)
        for is_clipped, end, arrow in [(row["low"] < left, left, "<"), (row["high"] > right, right, ">")]:
            if is_clipped:
                axes.plot(end, y, arrow, color=color, markersize=4, clip_on=False)
    if left <= row["estimate"] <= right:
        axes.plot(row["estimate"], y, marker, color=color, markersize=6 if marker == "D" else 4.5)
    axes.text(1.04, y, text, transform=axes.get_yaxis_transform(), va="center", fontsize="small", color=color)

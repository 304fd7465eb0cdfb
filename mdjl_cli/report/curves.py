"""Plot survival or cumulative incidence curves with censoring marks and a number-at-risk table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mdjl_cli.formatting import format_interval, format_number, format_p_value
from mdjl_cli.patients import Outcomes
from mdjl_cli.report.style import GRAY
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.stats.competing_risks import compute_gray_p, estimate_curve
from mdjl_cli.stats.groups import HazardRatio, compute_logrank_p, hazard_ratio
from mdjl_cli.stats.risk_sets import RiskSets

KAPLAN_MEIER_SIZE = (4.6, 3.9)
GROUP_STYLES = {"High": ("C1", "-"), "Intermediate": (GRAY, "-."), "Low": ("C0", "--")}
TABLE_OFFSET, ROW_HEIGHT, LABEL_OFFSET = 4.4, 1.25, 1.8  # in multiples of the font size


def plot_kaplan_meier(
    axes: Axes,
    outcomes: Outcomes,
    groups: np.ndarray,
    axis: TimeAxis,
    title: str,
    test_label: str | None = None,
) -> None:
    """Plot the risk groups with 95% confidence bands, their tests, and the hazard ratio of high to low.

    Args:
        axes: the target axes.
        outcomes: of n patients, with times in the cohort's unit.
        groups: (n,) the bool mask of the high-risk group, or each patient's name from `GROUP_NAMES`.
        axis: the cohort's time unit and endpoint.
        title: the first title line.
        test_label: the other title lines. Defaults to the uncorrected tests of these patients; pass it where
            those are invalid.
    """
    names = np.where(groups, "high", "low") if groups.dtype == bool else groups.astype(str)
    masks = {name: names == name.lower() for name in GROUP_STYLES}
    if not masks["Intermediate"].any():
        del masks["Intermediate"]
    plot_survival_curves(axes, outcomes, masks, axis)
    if test_label is None:
        is_compared = masks["High"] | masks["Low"]
        test_label = format_test_label(
            outcomes,
            hazard_ratio(outcomes.take(is_compared), masks["High"][is_compared]),
            compute_logrank_p(outcomes, names).value,
            np.nan if outcomes.competing is None else compute_gray_p(outcomes, names).value,
        )
    axes.set_title(f"{title}\n{test_label}".strip())


def format_test_label(outcomes: Outcomes, ratio: HazardRatio, logrank_p: float, gray_p: float) -> str:
    """Format a hazard ratio with its interval, and the tests that apply to `outcomes`, as title lines."""
    ratio_text = f"HR {format_number(ratio.value, '.2f')}"
    if not np.isnan(ratio.low):
        ratio_text += f" (95% CI {format_interval(ratio.low, ratio.high, '.2f')})"
    tests = f"log-rank p = {format_p_value(logrank_p)}"
    if outcomes.competing is not None:
        ratio_text, tests = f"cause-specific {ratio_text}", f"{tests}, Gray's p = {format_p_value(gray_p)}"
    return f"{ratio_text}\n{'stratified ' * (outcomes.stratum is not None)}{tests}"


def describe_curves(outcomes: Outcomes) -> str:
    """Return the caption sentences on the design of `outcomes`; empty for plain right-censored data."""
    sentences = []
    if outcomes.competing is not None:
        sentences.append(
            "The curves are Aalen-Johansen estimates of the cumulative incidence, in which a competing event "
            "is not censoring."
        )
    if outcomes.entry is not None:
        sentences.append("Patients are at risk from their entry time, so the numbers at risk can rise.")
    if outcomes.stratum is not None:
        sentences.append("The curves pool the strata, so they also reflect differences between strata.")
    return " ".join(sentences)


def plot_survival_curves(
    axes: Axes,
    outcomes: Outcomes,
    group_masks: Mapping[str, np.ndarray],
    axis: TimeAxis,
    show_bands: bool = True,
) -> None:
    """Plot one Kaplan-Meier or Aalen-Johansen curve per risk group, and the numbers at risk.

    Args:
        axes: the target axes.
        outcomes: of n patients, with times in the cohort's unit.
        group_masks: an (n,) bool mask per group, keyed as `GROUP_STYLES`.
        axis: the cohort's time unit and endpoint.
        show_bands: whether to shade the pointwise 95% confidence intervals.
    """
    axis = replace(axis, competing=outcomes.competing is not None)
    outcomes = replace(
        outcomes,
        time=axis.convert_time(outcomes.time),
        entry=None if outcomes.entry is None else axis.convert_time(outcomes.entry),
    )
    max_time = outcomes.time.max(initial=0) or 1.0
    tick_candidates = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, max_time)
    ticks = np.array([tick for tick in tick_candidates if 0 <= tick <= max_time])
    # Risk sets are open on the left, but a patient who enters at 0 is shown as at risk at 0.
    count_times = ticks if outcomes.entry is None else ticks.clip(min=np.finfo(float).tiny)
    _draw_at_risk_row(axes, 0, "At risk", matplotlib.rcParams["text.color"], [], [])
    for row_index, (group_name, mask) in enumerate(group_masks.items(), start=1):
        group_outcomes = outcomes.take(mask)
        counts = RiskSets(group_outcomes).count_at_risk(count_times)
        _draw_at_risk_row(axes, row_index, group_name, GROUP_STYLES[group_name][0], list(ticks), list(counts))
        if mask.any():
            _plot_curve(axes, group_outcomes, group_name, axis, show_bands)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(0, 1.03 * max_time), ylim=(0, 1.03), xlabel=axis.label, ylabel=axis.curve_label)
    if len(outcomes):
        axes.legend(loc="best")


def _plot_curve(axes: Axes, outcomes: Outcomes, group_name: str, axis: TimeAxis, show_bands: bool) -> None:
    color, line_style = GROUP_STYLES[group_name]
    estimate = estimate_curve(outcomes)
    step_times, censoring_times = estimate.times, outcomes.time[~outcomes.has_any_event]
    values = axis.convert_survival(np.r_[1, estimate.get_survival(step_times)])
    axes.step(np.r_[0, step_times], values, line_style, where="post", color=color, label=f"{group_name} risk")
    if show_bands:
        low, high = map(axis.convert_survival, estimate.compute_band(step_times))
        axes.fill_between(step_times, low, high, step="post", color=color, alpha=0.12, linewidth=0)
    marker_size = 7 if len(outcomes) < 200 else 3.5
    axes.plot(
        censoring_times,
        axis.convert_survival(estimate.get_survival(censoring_times)),
        "|",
        color=color,
        markersize=marker_size,
        mew=marker_size / 8,
    )


def _draw_at_risk_row(
    axes: Axes, row_index: int, group_name: str, color: str, ticks: Sequence[float], counts: Sequence[int]
) -> None:
    """Draw row `row_index` of the number-at-risk table below `axes`."""
    font_size = matplotlib.rcParams["font.size"]
    cells = [(group_name, 0.0, -LABEL_OFFSET, "right")]
    cells += [(str(count), tick, 0, "center") for tick, count in zip(ticks, counts, strict=True)]
    for text, x, x_offset, alignment in cells:
        axes.annotate(
            text,
            (x, 0),
            (x_offset * font_size, -(TABLE_OFFSET + ROW_HEIGHT * row_index) * font_size),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            annotation_clip=False,
            fontsize=0.9 * font_size,
            ha=alignment,
            color=color,
        )

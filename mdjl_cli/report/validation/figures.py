"""Write the figures that have one panel per cohort: risk groups, calibration, ROC and decision curves."""

from dataclasses import replace
from pathlib import Path

from matplotlib.axes import Axes

from mdjl_cli.prediction.scored_cohort import ScoredCohort
from mdjl_cli.report.curves import KAPLAN_MEIER_SIZE, plot_kaplan_meier
from mdjl_cli.report.drawing.performance import plot_calibration_curves, plot_decision_curve, plot_roc_curves
from mdjl_cli.report.style import create_panels
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.report.validation.findings import get_time_axis
from mdjl_cli.report.validation.forest import format_cohort_name
from mdjl_cli.validation.result import Validation

SQUARE_PANEL_SIZE = 3.3, 3.4


def plot_cohort_groups(axes: Axes, cohort: ScoredCohort) -> None:
    """Plot the curves of the risk groups of `cohort`, whose cut-offs come from the training cohort."""
    axis = TimeAxis.from_outcomes(cohort.outcomes)
    plot_kaplan_meier(
        axes, cohort.outcomes, cohort.performance.group_labels, axis, format_cohort_name(cohort.name)
    )


def write_kaplan_meier(path: Path, result: Validation, watermark: str) -> Path:
    """Write `plot_cohort_groups` of each reported cohort, and return `path`."""
    with create_panels(path, len(result.reported_cohorts), *KAPLAN_MEIER_SIZE, watermark) as axes:
        for panel_axes, cohort in zip(axes, result.reported_cohorts, strict=True):
            plot_cohort_groups(panel_axes, cohort)
    return path


def write_calibration(path: Path, result: Validation, watermark: str) -> Path:
    """Write `result.calibration` as one panel per cohort and one line per time; return `path`."""
    by_cohort, axis = result.calibration.groupby("cohort", sort=False), get_time_axis(result)
    is_competing = {cohort.name: cohort.outcomes.competing is not None for cohort in result.cohorts}
    with create_panels(path, len(by_cohort), *SQUARE_PANEL_SIZE, watermark, columns=3) as axes:
        for panel_axes, (name, rows) in zip(axes, by_cohort, strict=True):
            plot_calibration_curves(panel_axes, rows, replace(axis, competing=is_competing[str(name)]))
            panel_axes.set_title(format_cohort_name(str(name)))
    return path


def write_roc_curves(path: Path, result: Validation, watermark: str) -> Path:
    """Write the ROC curves at `result.times` of each cohort with a known time unit; return `path`."""
    cohorts = [cohort for cohort in result.reported_cohorts if cohort.performance.same_unit]
    with create_panels(path, len(cohorts), *SQUARE_PANEL_SIZE, watermark, columns=3) as axes:
        for panel_axes, cohort in zip(axes, cohorts, strict=True):
            plot_roc_curves(
                panel_axes, cohort.outcomes, cohort.performance.risk, result.times, get_time_axis(result)
            )
            panel_axes.set_title(format_cohort_name(cohort.name))
    return path


def write_decision_curves(path: Path, result: Validation, watermark: str) -> Path:
    """Write `result.net_benefit` as one panel per cohort and time, and return `path`."""
    curves, axis = result.net_benefit.groupby(["cohort", "time"], sort=False), get_time_axis(result)
    with create_panels(path, len(curves), 3.3, 2.7, watermark, columns=3) as axes:
        for panel_axes, ((name, time), rows) in zip(axes, curves, strict=True):
            plot_decision_curve(panel_axes, rows, axis)
            panel_axes.set_title(f"{format_cohort_name(name)}, {axis.format_time(time)}")
        axes[0].legend(loc="upper right", fontsize="small")
    return path

"""A run's performance at fixed horizons: calibration, ROC curves and the decision curve."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import format_interval, format_list, format_number
from mdjl_cli.patients import Outcomes
from mdjl_cli.prediction.outcomes import select_default_horizons
from mdjl_cli.report.drawing.performance import plot_calibration_curves, plot_roc_lines
from mdjl_cli.report.drawing.roc import average_roc_curves, compute_roc_curve
from mdjl_cli.report.page import Section
from mdjl_cli.report.plots import format_run_title, get_time_axis
from mdjl_cli.report.style import create_panels, get_figure_path
from mdjl_cli.report.tables import write_table
from mdjl_cli.stats.score import Interval
from mdjl_cli.stats.validation import compute_calibration_groups

CALIBRATION_COLUMNS = ["time", "n_patients", "predicted", "observed"]


def select_horizons(run: Run) -> np.ndarray:
    """Return the `times` setting of `run`, or else the default horizons of `predict`."""
    outcomes = run.record.outcomes
    if len(run.times):
        return np.unique(run.times)
    return select_default_horizons(outcomes.unit, outcomes.time.max(), outcomes.time[outcomes.event])


def collect_test_predictions(run: Run, horizon: float) -> tuple[Outcomes, np.ndarray]:
    """Return the outcome and 1 minus the predicted incidence at `horizon`, for each test prediction.

    Splits whose training follow-up ends before `horizon` are excluded.
    """
    incidence = run.cumulative_incidence(np.array([float(horizon)]))[:, 0]
    has_prediction = ~np.isnan(incidence)
    test_rows = np.concatenate([result.test for result in run.results])
    return run.record.outcomes.take(test_rows[has_prediction]), 1 - incidence[has_prediction]


def plot_run_calibration(axes: Axes, run: Run, times: Iterable[float]) -> list[float]:
    """Plot the calibration of all test predictions, and return those of `times` that have a point."""
    rows = []
    for time in times:
        outcomes, survival = collect_test_predictions(run, time)
        if len(outcomes):
            rows += compute_calibration_groups(outcomes, survival, time).assign(time=time).to_dict("records")
    groups = pd.DataFrame(rows, columns=CALIBRATION_COLUMNS)
    plot_calibration_curves(axes, groups, get_time_axis(run))
    axes.set_title(format_run_title(run))
    return groups["time"].unique().tolist()


def plot_run_roc(axes: Axes, run: Run, times: Iterable[float]) -> list[float]:
    """Plot the ROC curves averaged over the test sets, and return those of `times` that have a curve."""
    curves = {}
    for time in times:
        by_test_set = (compute_roc_curve(test.outcomes, test.risk, time) for test in run.estimates.test_sets)
        if defined_curves := list(filter(None, by_test_set)):
            curve = average_roc_curves(defined_curves)
            # The interval assumes one model and independent test patients.
            curves[time] = (
                curve if run.record.n_splits == 1 else curve._replace(auc=Interval(curve.auc.value))
            )
    plot_roc_lines(axes, curves, get_time_axis(run))
    axes.set_title(format_run_title(run))
    return list(curves)


def write_roc_section(run: Run, output_directory: Path, watermark: str) -> Section:
    """Write `figures/roc`."""
    path, times, axis = get_figure_path(output_directory, "roc"), select_horizons(run), get_time_axis(run)
    with create_panels(path, 1, 4.0, 3.9, watermark) as (axes,):
        plotted_times = plot_run_roc(axes, run, times)
    controls = "those still event-free" + " or with a competing event" * axis.competing
    sentences = [
        f"How well the risk separates the {axis.event_plural} up to each time from {controls}, weighted "
        "for censoring."
    ]
    if run.record.outcomes.stratum is not None:
        sentences.append("Patients are compared only within a stratum.")
    if len(run.estimates.test_sets) > 1:
        sentences.append("Curves and AUCs are means over the test sets that have both kinds of patient.")
    if len(run.times):
        sentences.append("The table has 95% confidence intervals, corrected for the overlap between splits.")
    text = " ".join(sentences + _list_omitted(run, plotted_times))
    return Section(
        "Time-dependent ROC curves", text, [path], _write_times_table(run, output_directory, watermark)
    )


def _write_times_table(run: Run, output_directory: Path, watermark: str) -> list[pd.DataFrame]:
    """Write `tables/times`, the scores at each value of the `times` setting, if it is set."""
    table, axis = run.scores_at_times, get_time_axis(run)
    if table.empty:
        return []
    headings = {
        "auc": "AUC",
        "brier": "Brier score",
        "predicted": f"Predicted probability of {axis.endpoint.event}",
        "observed": f"Observed ({axis.estimator_name})",
    }
    display_table = pd.DataFrame({"Time": table["time"].map(axis.format_time)})
    for name, heading in headings.items():
        if name in table:
            estimates = table[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
            display_table[heading] = [
                format_number(value) + f" ({format_interval(low, high)})" * (not np.isnan(low))
                for value, low, high in estimates
            ]
    return [
        write_table(
            table, output_directory, "times", "Scores at each time (95% interval)", watermark, display_table
        )
    ]


def write_calibration_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `figures/calibration`; return None if `run` has no survival curves."""
    if not run.calibrated:
        return None
    path = get_figure_path(output_directory, "calibration")
    with create_panels(path, 1, 4.0, 3.9, watermark) as (axes,):
        plotted_times = plot_run_calibration(axes, run, select_horizons(run))
    text = (
        "The test predictions of all splits, in quintiles. Points on the diagonal are well calibrated. "
        "Patients recur across splits, so no confidence interval is drawn."
    )
    return Section("Calibration", " ".join([text, *_list_omitted(run, plotted_times)]), [path])


def _list_omitted(run: Run, plotted_times: list[float]) -> list[str]:
    omitted = [
        get_time_axis(run).format_time(time) for time in select_horizons(run) if time not in plotted_times
    ]
    return [f"Not shown, for lack of events or follow-up: {format_list(omitted)}."] if omitted else []

"""Draw the figures of the reports on a Matplotlib `Axes`.

Each function takes a result and an optional `ax`, and returns the axes. Without `ax` it creates a pyplot
figure. Fonts, sizes and the colour cycle come from the caller's `rcParams`. `labels` maps the names of
variables, views and cohorts to display names.

Example:
    >>> run = mdjl.evaluate(mdjl.load("simulated"), "ridge_cox")
    >>> mdjl.plots.plot_kaplan_meier(run).figure.savefig("groups.svg")
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mdjl_cli.api.bundles import FittedModel
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.results import Run
from mdjl_cli.evaluation.run_labels import label_runs
from mdjl_cli.prediction.outcomes import resolve_horizons
from mdjl_cli.prediction.prediction import Prediction
from mdjl_cli.prediction.scored_cohort import ScoredCohort
from mdjl_cli.report import plots as run_plots
from mdjl_cli.report.bundles import nomogram
from mdjl_cli.report.bundles.figures import get_bundle_axis
from mdjl_cli.report.bundles.signature_terms import build_terms
from mdjl_cli.report.drawing import cox_forest, performance
from mdjl_cli.report.drawing.fonts import prepare_texts
from mdjl_cli.report.drawing.history import plot_loss_curves
from mdjl_cli.report.formatting import get_simulation_watermark
from mdjl_cli.report.presentation import get_label, require_reference_levels, use_presentation
from mdjl_cli.report.run_report import performance as run_performance
from mdjl_cli.report.run_report.held_out import get_covariate_frame
from mdjl_cli.report.run_report.patients import fit_reported_cox
from mdjl_cli.report.run_report.scores import plot_run_c_index
from mdjl_cli.report.style import STYLE
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.report.validation.figures import plot_cohort_groups
from mdjl_cli.report.validation.forest import plot_c_indices
from mdjl_cli.report.validation.sections import fit_cox_tables
from mdjl_cli.settings.presentation import PresentationSettings
from mdjl_cli.settings.schema import NonNegative, Numbers, validate_value
from mdjl_cli.stats.validation import compute_net_benefit
from mdjl_cli.validation.result import Validation

__all__ = [
    "plot_c_index",
    "plot_calibration",
    "plot_decision_curve",
    "plot_forest",
    "plot_history",
    "plot_kaplan_meier",
    "plot_nomogram",
    "plot_roc",
]

type Result = Run | Validation | Prediction
type Labels = Mapping[str, str] | None


def plot_kaplan_meier(
    result: Result,
    ax: Axes | None = None,
    *,
    split: int = 0,
    cohort: str | None = None,
    labels: Labels = None,
) -> Axes:
    """Plot the risk groups' survival, or cumulative incidence, with the numbers at risk below the axes.

    Args:
        result: from `evaluate`, `validate` or `FittedModel.assess`.
        ax: the target axes; by default a new figure.
        split: the test set of a run. A pooled run has one.
        cohort: the cohort of a validation; required if it has several.
        labels: display names.
    """
    result = _convert_result(result)
    if isinstance(result, Validation):
        scored_cohort = _select_cohort(result, cohort)
        with _open_axes(result, ax, labels) as axes:
            plot_cohort_groups(axes, scored_cohort)
        return axes
    if split not in range(test_set_count := len(result.estimates.test_sets)):
        raise MdjlError(f"split must be an integer from 0 to {test_set_count - 1}, not {split!r}.")
    with _open_axes(result, ax, labels) as axes:
        run_plots.plot_risk_groups(axes, result, run_plots.format_test_set_title(result, split), split)
    return axes


def plot_c_index(result: Result | Sequence[Run], ax: Axes | None = None, *, labels: Labels = None) -> Axes:
    """Plot Harrell's C with its interval: per split of one or several runs, or per validation cohort."""
    if isinstance(result, list | tuple) and result and all(isinstance(run, Run) for run in result):
        cohorts = label_runs(result)
        with _open_axes(result, ax, labels) as axes:
            scores = {
                f"{get_label(cohort)}: " * (len(cohorts) > 1) + name: run_plots.get_split_scores(
                    run, "c_index"
                )
                for cohort, runs in cohorts.items()
                for name, run in runs.items()
            }
            run_plots.plot_score_boxes(axes, scores, get_label(next(iter(cohorts))) * (len(cohorts) == 1))
        return axes
    result = _convert_result(result)
    with _open_axes(result, ax, labels) as axes:
        if isinstance(result, Validation):
            plot_c_indices(axes, result)
        else:
            plot_run_c_index(axes, result)
    return axes


def plot_calibration(
    result: Result,
    ax: Axes | None = None,
    *,
    times: Iterable[float] | float = (),
    cohort: str | None = None,
    labels: Labels = None,
) -> Axes:
    """Plot observed against predicted probabilities in quintiles, with one line per time.

    `times` are in the training cohort's unit, and default to those of `result`. A validation accepts only
    its own `times`.
    """
    result = _convert_result(result)
    horizons = _resolve_times(result, times)
    if isinstance(result, Run):
        _require_curves(result)
        with _open_axes(result, ax, labels) as axes:
            run_performance.plot_run_calibration(axes, result, horizons)
        return axes
    scored_cohort = _select_cohort(result, cohort)
    groups = _select_rows(
        result.calibration, scored_cohort, horizons, require_all=horizons is not result.times
    )
    with _open_axes(result, ax, labels) as axes:
        performance.plot_calibration_curves(axes, groups, _get_validation_axis(result, scored_cohort))
        axes.set_title(get_label(scored_cohort.name))
    return axes


def plot_roc(
    result: Result,
    ax: Axes | None = None,
    *,
    times: Iterable[float] | float = (),
    cohort: str | None = None,
    labels: Labels = None,
) -> Axes:
    """Plot cumulative/dynamic ROC curves at `times`, with their AUCs; for a run, averaged over its splits."""
    result = _convert_result(result)
    horizons = _resolve_times(result, times)
    if isinstance(result, Run):
        with _open_axes(result, ax, labels) as axes:
            run_performance.plot_run_roc(axes, result, horizons)
        return axes
    scored_cohort = _select_cohort(result, cohort)
    if not scored_cohort.performance.same_unit:
        raise MdjlError("ROC curves need the time unit of both cohorts. State it with time_unit.")
    with _open_axes(result, ax, labels) as axes:
        axis = _get_validation_axis(result, scored_cohort)
        performance.plot_roc_curves(
            axes, scored_cohort.outcomes, scored_cohort.performance.risk, horizons, axis
        )
        axes.set_title(get_label(scored_cohort.name))
    return axes


def plot_decision_curve(
    result: Result,
    ax: Axes | None = None,
    *,
    time: float | None = None,
    cohort: str | None = None,
    labels: Labels = None,
) -> Axes:
    """Plot the net benefit by threshold probability at `time`; by default the middle time of `result`."""
    result = _convert_result(result)
    horizons = _resolve_times(result, ())
    horizon = (
        horizons[(len(horizons) - 1) // 2] if time is None else validate_value(time, NonNegative, "time")
    )
    if isinstance(result, Run):
        _require_curves(result)
        outcomes, survival = run_performance.collect_test_predictions(result, horizon)
        if not len(outcomes):
            raise MdjlError(f"time={horizon:g} is after the follow-up of every training set. Lower it.")
        rows = compute_net_benefit(outcomes, survival, horizon)
        name, axis = result.record.dataset, run_plots.get_time_axis(result)
    else:
        scored_cohort = _select_cohort(result, cohort)
        rows = _select_rows(result.net_benefit, scored_cohort, np.array([horizon]), require_all=True)
        name, axis = scored_cohort.name, _get_validation_axis(result, scored_cohort)
    with _open_axes(result, ax, labels) as axes:
        performance.plot_decision_curve(axes, rows, axis)
        axes.legend(loc="upper right", fontsize="small")
        axes.set_title(f"{get_label(name)}, {axis.format_time(horizon)}")
    return axes


def plot_forest(
    result: Result,
    ax: Axes | None = None,
    *,
    cohort: str | None = None,
    labels: Labels = None,
    reference_levels: Mapping[str, str] | None = None,
) -> Axes:
    """Plot the hazard ratios of the report's Cox table, against `reference_levels` if given."""
    result = _convert_result(result)
    settings = PresentationSettings.from_values({"reference_levels": reference_levels or {}})
    with use_presentation(settings):
        if isinstance(result, Run):
            require_reference_levels(settings, get_covariate_frame(result))
            name, fit = result.record.dataset, fit_reported_cox(result)
        else:
            scored_cohort = _select_cohort(result, cohort)
            require_reference_levels(settings, scored_cohort.clinical)
            name, fit = scored_cohort.name, fit_cox_tables(result)[scored_cohort.name]
    if fit is None:
        raise MdjlError("The run did not store the values of its covariates. Repeat it with this version.")
    with _open_axes(result, ax, labels, cox_forest.compute_cox_forest_size(fit.table)) as axes:
        cox_forest.plot_cox_forest(axes, fit, name)
    return axes


def plot_nomogram(
    result: FittedModel, ax: Axes | None = None, *, times: Iterable[float] | float = (), labels: Labels = None
) -> Axes:
    """Draw the nomogram of a model from `fit(cohort, "signature")`, with a probability scale per time."""
    if not isinstance(result, FittedModel) or result.signature is None:
        raise MdjlError('plot_nomogram needs the result of mdjl.fit(cohort, "signature") or its bundle.')
    bundle = result.bundle
    horizons = resolve_horizons(bundle, validate_value(times, Numbers, "times"))
    with use_presentation(PresentationSettings.from_values({"labels": labels or {}})):
        scales = nomogram.build_scales(bundle, build_terms(bundle), horizons, get_bundle_axis(bundle))
    with _open_axes(result, ax, labels, nomogram.compute_nomogram_size(scales)) as axes:
        nomogram.plot_scales(axes, scales)
    return axes


def plot_history(result: Run, ax: Axes | None = None, *, phase: str | None = None) -> Axes:
    """Plot a network's training loss per epoch and split in `phase`; by default the last phase."""
    if not isinstance(result, Run) or result.history.empty:
        raise MdjlError("plot_history needs the result of mdjl.evaluate for a network, with its history.")
    phases = result.history["phase"].unique().tolist()
    if phase is not None and phase not in phases:
        raise MdjlError(f"phase must be one of {', '.join(phases)}, not {phase!r}.")
    with _open_axes(result, ax, None) as axes:
        plot_loss_curves(axes, result.history, phase or phases[-1])
    return axes


@contextmanager
def _open_axes(
    result: Any, axes: Axes | None, labels: Labels, size: tuple[float, float] | None = None
) -> Iterator[Axes]:
    """Yield `axes`, or those of a new figure of `size` inches at the reports' font size; apply `labels`."""
    with use_presentation(PresentationSettings.from_values({"labels": labels or {}})):
        if axes is None:
            from matplotlib import pyplot

            scale = matplotlib.rcParams["font.size"] / STYLE["font.size"]
            figure_size = size and (scale * size[0], scale * size[1])
            axes = pyplot.figure(figsize=figure_size, layout="constrained").add_subplot()
        yield axes
        if watermark := get_simulation_watermark(_list_simulated_flags(result)):
            axes.set_title(
                f"{watermark}\n{axes.get_title(matplotlib.rcParams['axes.titlelocation'])}".strip()
            )
        prepare_texts(axes)


def _list_simulated_flags(result: Any) -> list[bool]:
    if isinstance(result, Validation):
        return result.simulated
    if isinstance(result, FittedModel):
        return [result.bundle.training.simulated]
    return [run.record.simulated for run in ([result] if isinstance(result, Run) else result)]


def _convert_result(result: object) -> Run | Validation:
    if isinstance(result, Prediction):
        if result.validation_cohort is None:
            raise MdjlError("This figure needs new patients with outcomes who were not used in training.")
        return Validation.from_prediction(result, standardised=False)
    if not isinstance(result, Run | Validation):
        raise MdjlError(
            "result must come from mdjl.evaluate, mdjl.open_run, mdjl.validate or FittedModel.assess; got a "
            f"{type(result).__name__}."
        )
    return result


def _select_cohort(result: Validation, name: str | None) -> ScoredCohort:
    cohorts = {cohort.name: cohort for cohort in result.reported_cohorts}
    if name is None and len(cohorts) == 1:
        return result.reported_cohorts[0]
    if name not in cohorts:
        raise MdjlError(
            f"cohort must be a cohort with a result ({', '.join(cohorts) or 'none'}), not {name!r}."
        )
    return cohorts[name]


def _resolve_times(result: Run | Validation, times: Iterable[float] | float) -> np.ndarray:
    if values := validate_value(times, Numbers, "times"):
        return np.unique(values)
    return run_performance.select_horizons(result) if isinstance(result, Run) else result.times


def _select_rows(
    table: pd.DataFrame, cohort: ScoredCohort, times: np.ndarray, require_all: bool
) -> pd.DataFrame:
    rows = table[table["cohort"] == cohort.name] if len(table) else pd.DataFrame(columns=["time"])
    is_available = np.isin(times, rows["time"])
    if not (is_available.all() if require_all else is_available.any()):
        available = ", ".join(f"{time:g}" for time in rows["time"].unique()) or "none"
        raise MdjlError(
            f"{cohort.name} has no result at time {times[~is_available][0]:g} (available: {available}). "
            "Validate with that value in times, and with a known time unit."
        )
    return rows[rows["time"].isin(times)]


def _require_curves(run: Run) -> None:
    if not run.calibrated:
        raise MdjlError("The run has no predicted survival curves. Repeat it with calibrate=True.")


def _get_validation_axis(result: Validation, cohort: ScoredCohort) -> TimeAxis:
    outcomes = cohort.outcomes
    return TimeAxis(result.bundle.training.time_unit, outcomes.endpoint, outcomes.competing is not None)

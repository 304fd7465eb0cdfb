"""Plot a bundle's feature effects, gene sets, risk contributions and predicted survival curves."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from mdjl_cli.formatting import format_number, truncate_text
from mdjl_cli.patients import Endpoint
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.explanation.tables import COVARIATES, ExplanationTables
from mdjl_cli.prediction.prediction import Prediction
from mdjl_cli.report.formatting import get_simulation_watermark
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.style import (
    BLUE,
    GRAY,
    GREEN,
    ORANGE,
    RED,
    SKY,
    create_figure,
    create_panels,
    get_figure_path,
)
from mdjl_cli.report.time_axis import TimeAxis

MAX_FEATURES, MAX_COVARIATES, MAX_GENE_SETS = 20, 12, 15
MAX_PATIENTS = 4
MAX_LABEL_LENGTH = 40
MAX_CURVES = 200
LABELED_CURVE_STYLES = ((BLUE, "-"), (RED, "--"), (GREEN, "-."), (ORANGE, "-"), (SKY, "--"), (GRAY, "-."))
ROW_INCHES, PANEL_INCHES = 0.22, 0.8
UNSELECTED_ALPHA = 0.25  # opacity of bars that are not selected
UNKNOWN_ENDPOINT = Endpoint("predicted endpoint", "event")


def write_explanation_figures(bundle: Bundle, explanation: ExplanationTables, output_directory: Path) -> None:
    """Write figures/explanation and, if available, figures/gene_sets and figures/contributions."""
    warning = (
        "The model is not shown to be better than chance in cross-validation"
        if bundle.beats_chance is False
        else ""
    )
    watermark = ". ".join(filter(None, [get_simulation_watermark([bundle.training.simulated]), warning]))
    _draw_ranking(explanation, output_directory, watermark)
    if explanation.gene_sets is not None:
        _draw_gene_sets(explanation.gene_sets.head(MAX_GENE_SETS), output_directory, watermark)
    if explanation.contributions is not None:
        _draw_contributions(explanation.contributions, output_directory, watermark)


def _draw_ranking(explanation: ExplanationTables, output_directory: Path, watermark: str) -> None:
    """Plot view importances, feature effects and covariate effects.

    Covariates get a separate panel, because their effects can be many times those of single features.
    """
    views, nonzero = explanation.views, explanation.features[explanation.features["effect"] != 0]
    panel_tables = {
        "Features": nonzero[nonzero["view"] != COVARIATES].head(MAX_FEATURES),
        "Covariates": nonzero[nonzero["view"] == COVARIATES].head(MAX_COVARIATES),
    }
    panel_tables = {title: table for title, table in panel_tables.items() if len(table)}
    row_counts = [len(table) + 0.5 for table in (views, *panel_tables.values())]
    height = ROW_INCHES * sum(row_counts) + PANEL_INCHES * len(row_counts)
    with create_figure(get_figure_path(output_directory, "explanation"), 7.5, height, watermark) as figure:
        grid = figure.subplots(len(row_counts), height_ratios=row_counts, squeeze=False)
        view_axes, *effect_axes = grid[:, 0]
        _plot_bars(
            view_axes, views["importance"], list(views["view"].map(get_label)), [(GRAY, 0.75)] * len(views)
        )
        view_axes.hlines(range(len(views)), views["low"], views["high"], color="black", linewidth=1)
        _set_labels(view_axes, "Views", "Change in risk (SD) when the view is permuted across patients")
        for axes, (title, table) in zip(effect_axes, panel_tables.items(), strict=True):
            _plot_effects(axes, table, title)


def _plot_effects(axes: Axes, table: pd.DataFrame, title: str) -> None:
    has_multiple_views = table["view"].nunique() > 1
    names = [
        truncate_text(get_label(name), MAX_LABEL_LENGTH) + f" ({get_label(view)})" * has_multiple_views
        for name, view in table[["feature", "view"]].to_numpy()
    ]
    has_q_values = table["q"].notna().any()
    _plot_bars(
        axes, table["effect"], names, _get_bar_colors(table["effect"], table["selected"] | (not has_q_values))
    )
    axes.hlines(range(len(table)), table["low"], table["high"], color="black", linewidth=1)
    legend = "; pale bars are not selected" if has_q_values and not table["selected"].all() else ""
    _set_labels(
        axes, title + legend, "Change in risk (SD) per SD; positive is adverse. Lines span the refits"
    )
    _draw_text_column(axes, "stability", [format_number(value, ".2f") for value in table["stability"]])


def _draw_gene_sets(table: pd.DataFrame, output_directory: Path, watermark: str) -> None:
    has_multiple_views = table["view"].nunique() > 1
    names = [
        truncate_text(row.gene_set, MAX_LABEL_LENGTH)
        + f" ({get_label(str(row.view))})" * has_multiple_views
        + ", mixed" * (row.direction == "mixed")
        for row in table.itertuples()
    ]
    path = get_figure_path(output_directory, "gene_sets")
    with create_figure(path, 7.5, ROW_INCHES * len(table) + 1, watermark) as figure:
        axes = figure.subplots()
        _plot_bars(axes, table["mean_z"], names, _get_bar_colors(table["mean_z"], table["selected"]))
        _set_labels(
            axes,
            "Gene sets; pale bars are not selected",
            "Mean z of the set's genes; positive is adverse",
        )
        _draw_text_column(axes, "q", [f"{value:.2g}" for value in table["q"]])


def _draw_contributions(table: pd.DataFrame, output_directory: Path, watermark: str) -> None:
    """Plot up to `MAX_PATIENTS` patients, evenly spaced by rank from highest to lowest risk."""
    totals = table.groupby("patient")["contribution"].sum().sort_values(ascending=False)
    selected_totals = totals.iloc[
        np.unique(np.linspace(0, len(totals) - 1, MAX_PATIENTS).round().astype(int))
    ]
    path = get_figure_path(output_directory, "contributions")
    with create_panels(path, len(selected_totals), 5, 3.2, watermark) as all_axes:
        for axes, (patient, total) in zip(all_axes, selected_totals.items(), strict=True):
            *top_rows, remainder = table[table["patient"] == patient].itertuples()
            names = [
                truncate_text(f"{get_label(str(row.feature))} = {row.value or 'imputed'}", MAX_LABEL_LENGTH)
                for row in top_rows
            ]
            contributions = pd.Series([row.contribution for row in top_rows], dtype=float)
            _plot_bars(axes, contributions, names, _get_bar_colors(contributions, contributions.notna()))
            title = f"{truncate_text(str(patient), MAX_LABEL_LENGTH)}: {total:+.3g} relative to the mean"
            _set_labels(axes, title, f"Contribution to risk; all others add {remainder.contribution:+.3g}")


def _get_bar_colors(values: pd.Series, is_selected: pd.Series) -> list[tuple[str, float]]:
    return [
        (RED if value > 0 else BLUE, 0.85 if selected else UNSELECTED_ALPHA)
        for value, selected in zip(values, is_selected, strict=True)
    ]


def _plot_bars(axes: Axes, values: pd.Series, names: list[str], colors: list[tuple[str, float]]) -> None:
    axes.barh(range(len(values)), values, 0.7, color=colors or None)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(values)), names)
    axes.set_ylim(max(len(values), 1) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=6)


def _set_labels(axes: Axes, title: str, label: str) -> None:
    axes.set_title(title, y=1)  # a fixed y skips automatic placement, which measures every tick
    axes.set_xlabel(label)


def _draw_text_column(axes: Axes, heading: str, cells: list[str]) -> None:
    text_options: dict[str, Any] = {"textcoords": "offset points", "annotation_clip": False}
    axes.annotate(heading, (1, 1), (8, 6), xycoords="axes fraction", **text_options)
    for row, text in enumerate(cells):
        axes.annotate(text, (1, row), (8, 0), xycoords=("axes fraction", "data"), va="center", **text_options)


def get_bundle_axis(bundle: Bundle) -> TimeAxis:
    """Build the `TimeAxis` of the training cohort of `bundle`."""
    training = bundle.training
    return TimeAxis(
        training.time_unit, training.endpoint or UNKNOWN_ENDPOINT, bundle.calibration.has_competing_events
    )


def write_predicted_curves(prediction: Prediction, output_directory: Path) -> None:
    """Write figures/survival_curves; with competing events, they are cumulative incidence curves."""
    watermark = get_simulation_watermark([prediction.simulated])
    with create_panels(get_figure_path(output_directory, "survival_curves"), 1, 6, 4, watermark) as (axes,):
        _plot_predicted_curves(axes, prediction, get_bundle_axis(prediction.bundle))


def _plot_predicted_curves(axes: Axes, prediction: Prediction, axis: TimeAxis) -> None:
    ids, title = prediction.scores.patients.ids, "Predicted curves"
    times = axis.convert_time(np.r_[0, prediction.curve_times])
    survival = prediction.scores.curves.compute_incidence_complement(prediction.curve_times)
    curves = axis.convert_survival(np.c_[np.ones(len(ids)), survival])
    if len(ids) <= len(LABELED_CURVE_STYLES):
        styles = zip(curves, LABELED_CURVE_STYLES, strict=False)
        lines = [axes.plot(times, curve, line_style, color=color)[0] for curve, (color, line_style) in styles]
        axes.legend(lines, [truncate_text(str(name), MAX_LABEL_LENGTH) for name in ids])
    else:
        survival_order = np.argsort(curves.sum(axis=1))
        plotted_rows = survival_order[np.linspace(0, len(ids) - 1, min(len(ids), MAX_CURVES)).astype(int)]
        paths = [np.column_stack([times, curve]) for curve in curves[plotted_rows]]
        axes.add_collection(LineCollection(paths, color=BLUE, alpha=0.25, linewidth=0.6))
        axes.plot(times, np.median(curves, axis=0), color=RED, linewidth=2)
        title += f" of {len(ids)} patients" + (
            f", {len(plotted_rows)} drawn" if len(plotted_rows) < len(ids) else ""
        )
        title += "; the thick line is their median"
    axes.set(xlim=(0, None), ylim=(0, 1.03), ylabel=axis.curve_label)
    _set_labels(axes, title, axis.label)

"""Draw the nomogram of a signature."""

from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from mdjl_cli.formatting import truncate_text
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.preprocessing.abundances import SCALE_NAMES
from mdjl_cli.report.bundles.signature_terms import Term
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.time_axis import TimeAxis

MAX_POINTS = 100
SD_RANGE = 3  # the ticks of a numeric scale are within this many training SDs of the mean
PROBABILITIES = (0.5, 0.1, 0.9, 0.3, 0.7, 0.2, 0.8, 0.4, 0.6, 0.95, 0.05, 0.99, 0.01)  # by priority
MIN_TICK_SPACING = 4.5  # in points
MAX_LABEL_LENGTH, MAX_LEVEL_LENGTH = 50, 20
TICK_LENGTH = 0.1  # in rows


class Scale(NamedTuple):
    """One row of a nomogram: the `positions` of its ticks from 0 to `MAX_POINTS`, and their `labels`."""

    title: str
    positions: np.ndarray
    labels: list[str]


def has_probability_scales(bundle: Bundle) -> bool:
    """Return whether the risk alone determines the probabilities, unlike with a competing hazard's terms."""
    coefficients = bundle.calibration.competing_coefficients
    return coefficients is None or len(coefficients) == 1


def build_scales(bundle: Bundle, terms: Sequence[Term], times: np.ndarray, axis: TimeAxis) -> list[Scale]:
    """Build the rows: points, each term, total points, the risk, and the probability at each of `times`."""
    ticks = [_list_ticks(term) for term in terms]
    ranges = np.array([(risks.min(), risks.max()) for risks, _ in ticks]).reshape(-1, 2)
    spans = ranges[:, 1] - ranges[:, 0]
    risk_per_point = (spans.max(initial=0) or 1.0) / MAX_POINTS
    points = np.arange(0, MAX_POINTS + 1, 10)
    scales = [Scale("Points", points, [str(value) for value in points])]
    has_multiple_views = len({term.view for term in terms} - {None}) > 1
    for term, (risks, labels) in zip(terms, ticks, strict=True):
        title = term.label + (f" ({get_label(term.view)})" if term.view and has_multiple_views else "")
        title += f", {SCALE_NAMES[term.scale]}" * (term.scale != "as_given")
        scales.append(
            Scale(truncate_text(title, MAX_LABEL_LENGTH), (risks - risks.min()) / risk_per_point, labels)
        )

    max_total = max(spans.sum() / risk_per_point, 1)
    totals = np.asarray(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(0, max_total))
    scales.append(Scale("Total points", MAX_POINTS * totals / totals[-1], [f"{total:g}" for total in totals]))
    positions = np.linspace(0, MAX_POINTS, 501)
    risk = ranges[:, 0].sum() + risk_per_point * totals[-1] * positions / MAX_POINTS
    risk_ticks = np.asarray(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(risk[0], risk[-1]))
    scales.append(_invert_function("Risk score", positions, risk, risk_ticks.round(10) + 0.0))
    if not has_probability_scales(bundle):
        return scales
    curves = axis.convert_survival(
        bundle.calibration.predict_curves(risk).compute_incidence_complement(times)
    )
    quantity = "Cumulative incidence" if axis.competing else "Survival"
    for time, probabilities in zip(times, curves.T, strict=True):
        title = f"{quantity} at {axis.format_time(time)}" + " (all strata)" * bool(bundle.calibration.strata)
        scales.append(_invert_function(title, positions, probabilities, np.array(PROBABILITIES)))
    return scales


def compute_nomogram_size(scales: Sequence[Scale]) -> tuple[float, float]:
    """Compute the (width, height) in inches of a `plot_scales` panel."""
    return 6.3 + 0.07 * max(len(scale.title) for scale in scales), 0.4 + 0.38 * len(scales)


def plot_scales(axes: Axes, scales: Sequence[Scale]) -> None:
    """Draw `scales` from top to bottom. A label that would overlap its neighbour goes below the line."""
    segments: list[list[tuple[float, float]]] = []
    for row, (_, positions, labels) in enumerate(scales):
        if len(positions):
            segments.append([(positions.min(), row), (positions.max(), row)])
        right_edges = {-1: -np.inf, 1: -np.inf}
        for index in np.argsort(positions):
            position, half_width = positions[index], 0.55 * len(labels[index]) + 0.4
            side = -1 if right_edges[-1] <= max(position - half_width, right_edges[1]) else 1
            right_edges[side] = position + half_width
            segments.append([(position, row), (position, row + side * TICK_LENGTH)])
            axes.text(
                position,
                row + 1.3 * side * TICK_LENGTH,
                labels[index],
                ha="center",
                va="bottom" if side < 0 else "top",
                fontsize="small",
            )
    axes.add_collection(LineCollection(segments, color=matplotlib.rcParams["text.color"], linewidth=0.8))
    axes.set_yticks(range(len(scales)), [scale.title for scale in scales])
    axes.set(xticks=[], xlim=(-6, MAX_POINTS + 4), ylim=(len(scales) - 0.5, -0.7))
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)


def _list_ticks(term: Term) -> tuple[np.ndarray, list[str]]:
    """Return the contribution to the risk, and the label, of each tick of `term`."""
    if term.levels:
        return np.array(list(term.levels.values())), [
            truncate_text(get_label(level), MAX_LEVEL_LENGTH) for level in term.levels
        ]
    low, high = term.centre - SD_RANGE * term.sd, term.centre + SD_RANGE * term.sd
    if term.scale != "as_given":
        low = max(low, 0)
    values = np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high)).round(12) + 0.0
    values = values[(values >= low) & (values <= high)] if term.sd else np.array([term.centre])
    return term.weight * (values - term.centre), [f"{value:g}" for value in values]


def _invert_function(title: str, positions: np.ndarray, values: np.ndarray, ticks: np.ndarray) -> Scale:
    """Put each of `ticks` where `values` cross it, unless an earlier tick is within `MIN_TICK_GAP`."""
    crossings: dict[float, str] = {}
    for tick in ticks:
        for index in np.flatnonzero(np.diff(values > tick)):
            fraction = (tick - values[index]) / (values[index + 1] - values[index])
            position = positions[index] + fraction * (positions[index + 1] - positions[index])
            if all(abs(position - other) >= MIN_TICK_SPACING for other in crossings):
                crossings[position] = f"{tick:g}"
    return Scale(title, np.array(list(crossings)), list(crossings.values()))

"""Plot a view's first two principal components by batch."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.linalg import eigh

from mdjl_cli.formatting import truncate_text
from mdjl_cli.preprocessing.views import ViewScaler

MAX_PATIENTS, MAX_FEATURES = 1000, 1000
MIN_PATIENTS = 4
MARKERS = "os^Dv"  # of the largest batches; all others are gray
MAX_LABEL_LENGTH = 24


class Components(NamedTuple):
    """The (n, 2) `scores` of the patients at `rows`, and each component's fraction of the variance."""

    rows: np.ndarray
    scores: np.ndarray
    variance_fractions: np.ndarray


def compute_components(values: np.ndarray) -> Components | None:
    """Compute two principal components of the standardised, most variable features; None if undefined.

    Patients without the view are excluded, and at most `MAX_PATIENTS` of the others are sampled.
    """
    rows = np.flatnonzero(~np.isnan(np.fmax.reduce(values, axis=1)))
    if len(rows) < MIN_PATIENTS or values.shape[1] < 2:
        return None
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MAX_PATIENTS])
    x = ViewScaler("view", max_features=MAX_FEATURES, neighbours=0).fit_transform(values[rows])
    gram = x @ x.T
    if not (total_variance := np.trace(gram)):
        return None
    variances, vectors = eigh(gram, subset_by_index=[len(rows) - 2, len(rows) - 1])
    variances = variances[::-1].clip(min=0)
    return Components(rows, vectors[:, ::-1] * np.sqrt(variances), variances / total_variance)


def compute_batch_r_squared(scores: np.ndarray, batches: pd.Series) -> float:
    """Compute the fraction of the variance of `scores` between `batches`, adjusted for their number."""
    values = pd.Series(scores, batches.index)[batches.notna()]
    residuals = values - values.groupby(batches).transform("mean")
    degrees_of_freedom = len(values) - batches.nunique()
    if degrees_of_freedom < 1 or not values.var() > 0:
        return np.nan
    return max(0.0, 1 - float(residuals @ residuals) / degrees_of_freedom / float(values.var()))


def plot_components(axes: Axes, components: Components, batches: pd.Series) -> None:
    """Plot `components` with a marker per batch. `batches` has a label or None for every patient."""
    shown_batches = batches.iloc[components.rows]
    largest = batches.value_counts().index[: len(MARKERS)]
    if (is_other := ~shown_batches.isin(largest).to_numpy()).any():
        axes.plot(*components.scores[is_other].T, ".", color="0.75", markersize=3, label="other")
    for index, (batch, marker) in enumerate(zip(largest, MARKERS, strict=False)):
        points = components.scores[(shown_batches == batch).to_numpy()]
        label = truncate_text(str(batch), MAX_LABEL_LENGTH)
        axes.plot(*points.T, marker, color=f"C{index}", markersize=3, mew=0, alpha=0.75, label=label)
    for index, axis in enumerate((axes.xaxis, axes.yaxis)):
        r_squared = compute_batch_r_squared(components.scores[:, index], shown_batches)
        batch_phrase = "" if np.isnan(r_squared) else f", batch R² {r_squared:.2f}"
        axis.set_label_text(f"PC{index + 1} ({components.variance_fractions[index]:.0%}{batch_phrase})")
        axis.set_ticks([])

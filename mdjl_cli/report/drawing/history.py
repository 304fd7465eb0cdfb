"""Plot a network's training loss per epoch."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator


def plot_loss_curves(axes: Axes, history: pd.DataFrame, phase: str) -> None:
    """Plot the loss of each split and their median, for the rows of `history.csv` with this `phase`."""
    rows = history[history["phase"] == phase]
    paths = [split_rows[["epoch", "loss"]].to_numpy(float) for _, split_rows in rows.groupby("split")]
    median = rows.groupby("epoch")["loss"].median()
    if len(paths) > 1:
        axes.add_collection(LineCollection(paths, color="C0", alpha=0.3, linewidth=0.7, label="Each split"))
    axes.plot(median.index, median, color="C1", marker="o" if len(median) == 1 else "", label="Median")
    if len(paths) > 1:
        axes.legend(loc="upper right", fontsize="small")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel="Loss", title=f"Phase: {phase}")

"""The report section on a network's training history."""

from pathlib import Path

from mdjl_cli.evaluation.results import Run
from mdjl_cli.report.drawing.history import plot_loss_curves
from mdjl_cli.report.page import Section
from mdjl_cli.report.style import create_panels, get_figure_path

CAPTION = (
    "The loss on the training patients, from history.csv. A curve that still falls at the last epoch has not "
    "converged. A lower training loss does not imply better predictions. The test patients are not scored "
    "by epoch, because choosing an epoch by their score would be leakage."
)


def write_history_section(run: Run, output_directory: Path, watermark: str) -> Section | None:
    """Write `figures/history` with one panel per training phase; return None if `run` has no history."""
    history = run.history
    if history.empty:
        return None
    path, phases = get_figure_path(output_directory, "history"), history["phase"].unique()
    size = (5.5, 3.4) if len(phases) == 1 else (3.5, 2.6)
    with create_panels(path, len(phases), *size, watermark, columns=3) as all_axes:
        for axes, phase in zip(all_axes, phases, strict=True):
            plot_loss_curves(axes, history, phase)
    return Section("Training history", CAPTION, [path])

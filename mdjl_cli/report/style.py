"""Create and save figures in a shared matplotlib style."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler

from mdjl_cli.files import write_result_file
from mdjl_cli.report.drawing.fonts import ignore_glyph_warnings, omit_layout_tables, prepare_texts
from mdjl_cli.report.presentation import get_output_state

# The Okabe-Ito palette, which is colorblind-safe.
BLUE, RED, GREEN, ORANGE, SKY, GRAY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#666666"
DPI = 170  # of the PNG that pages embed
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.prop_cycle": cycler(color=[BLUE, RED, GREEN, ORANGE, SKY]),
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # automatic placement measures every tick in every draw
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": None,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "mdjl",  # makes element IDs reproducible
    "text.parse_math": False,  # "$" in user text must not start mathtext
    "text.usetex": False,
}
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}


def get_figure_path(output_directory: Path, name: str) -> Path:
    """Return the path of the figure `name` under `output_directory`, with the suffix of its PNG."""
    return output_directory / "figures" / f"{name}.png"


@contextmanager
def create_figure(path: Path, width: float, height: float, watermark: str = "") -> Iterator[Figure]:
    """Yield a `width` x `height` inch figure; on exit, save it at `path` in each of `figures.formats`.

    `watermark` is a caveat printed on the figure, such as "Simulated data".
    """
    with matplotlib.rc_context(STYLE), ignore_glyph_warnings():
        layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.1)
        figure = Figure((width, height + 0.2 * bool(watermark)), dpi=DPI, layout=layout)
        FigureCanvasAgg(figure)  # shares one renderer and its text metrics between layout and PNG
        yield figure
        if watermark:
            figure.suptitle(watermark, x=0.01, ha="left", color=RED, fontsize=9)
        prepare_texts(figure)
        layout.execute(figure)
        figure.set_layout_engine(None)  # with any engine, even "none", each file would be drawn twice
        _save_figure(figure, path)


def _save_figure(figure: Figure, path: Path) -> None:
    state = get_output_state()
    formats, dpi = state.settings.figures.formats, state.settings.figures.dpi
    for extension in dict.fromkeys(formats):
        with (
            write_result_file(path.with_suffix(f".{extension}")) as temporary_path,
            omit_layout_tables() if extension == "pdf" else nullcontext(),
        ):
            figure.savefig(temporary_path, dpi=dpi, **SAVE_OPTIONS[extension])
    if "png" not in formats or dpi != DPI:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=DPI)
        state.previews[path] = buffer.getvalue()


@contextmanager
def create_panels(
    path: Path, panel_count: int, width: float, height: float, watermark: str = "", columns: int = 2
) -> Iterator[list[Axes]]:
    """Yield `panel_count` axes of `width` x `height` inches in row-major order; save as `create_figure`."""
    columns = min(columns, panel_count)
    row_count = math.ceil(panel_count / columns)
    with create_figure(path, width * columns, height * row_count, watermark) as figure:
        yield [figure.add_subplot(row_count, columns, index + 1) for index in range(panel_count)]

"""Print messages, tables and progress. User text is never parsed as markup."""

import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, Self

from rich import box, get_console
from rich.cells import cell_len
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from mdjl_cli.formatting import format_cell, format_duration

if TYPE_CHECKING:
    import pandas as pd

COLUMN_SPACING = 2  # spaces between table columns
MAX_LABEL_WIDTH = 24  # of a repeated row label column
MAX_CELL_WIDTH = 40  # longer cells are word-wrapped


def print_message(text: str, style: str | None = None) -> None:
    """Print `text`, word-wrapped, in a rich `style`."""
    get_console().print(Text(wrap_text(text), style or ""), soft_wrap=True)


def print_notices(notices: list[str]) -> None:
    """Print each of `notices` as a warning."""
    for notice in notices:
        print_message(f"Notice: {notice}", "yellow")


def wrap_text(text: str) -> str:
    """Word-wrap `text` to the terminal width.

    Output that reaches a terminal through a pipe is wrapped too. Output to a batch log is not.
    """
    console = get_console()
    if not console.is_terminal and not sys.stderr.isatty():
        return text
    return "\n".join(_wrap_line(line, console.width) for line in text.split("\n"))


def print_table(frame: pd.DataFrame) -> None:
    """Print `frame` within the console width, split by columns if necessary, without breaking words."""
    console = get_console()
    columns = [
        _Column.from_cells(str(name), [format_cell(value) for value in values])
        for name, values in frame.items()
    ]
    for part in _split_columns(columns, console.width):
        table = Table(
            box=box.SIMPLE_HEAD, show_edge=False, padding=(0, COLUMN_SPACING - 1, 0, 0), pad_edge=False
        )
        for column in part:
            table.add_column(Text(column.heading), no_wrap=True, overflow="ignore")
        for row in zip(*(column.cells for column in part), strict=True):
            table.add_row(*map(Text, row))
        table.width = _measure_table_width(part)
        console.print("", table, crop=False)
    console.print()


class _Column(NamedTuple):
    """A table column with word-wrapped cells."""

    heading: str
    cells: list[str]

    @classmethod
    def from_cells(cls, heading: str, cells: list[str]) -> Self:
        cells = [_wrap_line(text, MAX_CELL_WIDTH) for text in cells]
        return cls(_wrap_line(heading, _measure_text_width([*cells, *heading.split()])), cells)

    @property
    def width(self) -> int:
        return _measure_text_width([self.heading, *self.cells])


def _split_columns(columns: list[_Column], width: int) -> list[list[_Column]]:
    """Split `columns` into tables of at most `width`. Each after the first repeats a row label column."""
    if _measure_table_width(columns) <= width:
        return [columns]
    label = _select_row_label(columns)
    parts = [[] if not label or label[0] in columns else list(label)]
    for column in columns:
        if parts[-1] not in ([], label) and _measure_table_width([*parts[-1], column]) > width:
            parts.append(list(label))
        parts[-1].append(column)
    return parts


def _select_row_label(columns: list[_Column]) -> list[_Column]:
    """Select a unique label column among the first two, or else row numbers; none for a single row."""
    n_rows = len(columns[0].cells)
    if n_rows < 2:
        return []
    for column in columns[:2]:
        if len(set(column.cells)) == n_rows and column.width <= MAX_LABEL_WIDTH:
            return [column]
    return [_Column("#", [str(number) for number in range(1, n_rows + 1)])]


def _measure_table_width(columns: list[_Column]) -> int:
    return sum(column.width + COLUMN_SPACING for column in columns) - COLUMN_SPACING


def _measure_text_width(texts: list[str]) -> int:
    return max([1, *(cell_len(line) for text in texts for line in text.splitlines())])


def _wrap_line(line: str, width: int) -> str:
    indent = line[: len(line) - len(line.lstrip())]
    return textwrap.fill(
        line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


@contextmanager
def track_progress(
    n_fits: int, workload: float, workers: int = 1
) -> Iterator[Callable[[str, int, float], None]]:
    """Yield `advance(label, n_new_fits, fit_workload)`, which updates a progress bar or logs a line.

    The remaining time is extrapolated from the elapsed time and the finished fraction of `workload`.
    """
    start, n_finished, finished_workload, n_updates = time.monotonic(), 0, 0.0, 0
    on_terminal = get_console().is_terminal and n_fits > 0
    columns = BarColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, transient=True)
    task = bar.add_task(f"0/{n_fits} fits", total=workload)

    def advance(label: str, n_new_fits: int, fit_workload: float) -> None:
        nonlocal n_finished, finished_workload, n_updates
        n_finished, finished_workload, n_updates = (
            n_finished + n_new_fits,
            finished_workload + n_new_fits * fit_workload,
            n_updates + 1,
        )
        running_workload = (
            -n_updates % workers * n_new_fits * fit_workload
        )  # workers start together and finish in rounds
        remaining_seconds = (
            (time.monotonic() - start)
            * max(workload - finished_workload - running_workload, 0)
            / (finished_workload + running_workload)
        )
        status = f"{n_finished}/{n_fits} fits, about {format_duration(remaining_seconds)} left"
        bar.update(task, completed=finished_workload, description=status)
        if not on_terminal:
            print_message(f"{label} ({status})")

    if on_terminal:
        bar.start()
    try:
        yield advance
    finally:
        if on_terminal:
            bar.stop()

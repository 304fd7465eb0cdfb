import io
import sys

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from mdjl_cli.cli import terminal
from mdjl_cli.formatting import format_cell


@pytest.fixture
def capture_console(monkeypatch):
    def create_buffer(is_terminal):
        console = Console(file=io.StringIO(), width=80, force_terminal=is_terminal, color_system=None)
        monkeypatch.setattr(terminal, "get_console", lambda: console)
        return console.file

    return create_buffer


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_table_fits_80_columns_without_splitting_words(capture_console, is_terminal, seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(1, 5)
    columns = {
        "Dataset": "brca_metabric",
        "Model": [f"m{row} fusion.K=5" * (1 + seed % 5) for row in range(n_rows)],
    }
    columns |= {f"preprocess.max_features{index}": "1000" for index in range(rng.integers(5))}
    columns["95% interval"] = "0.512 to 0.678"
    columns |= {f"Log-rank p{index}": rng.random(n_rows) ** 9 for index in range(rng.integers(12))}
    frame = pd.DataFrame(columns)
    output = capture_console(is_terminal)
    terminal.print_table(frame)
    printed = output.getvalue()
    assert max(map(len, printed.splitlines())) <= 80
    words = {word for value in [*frame, *frame.to_numpy().ravel()] for word in format_cell(value).split()}
    assert words <= set(printed.split())
    assert printed.count("0.512 to 0.678") == n_rows


def test_each_part_of_a_split_table_repeats_row_labels(capture_console):
    scores = {f"score_{index}": [0.25, 0.75] for index in range(12)}
    output = capture_console(False)
    terminal.print_table(pd.DataFrame({"Dataset": "gbm", "Model": ["svm", "dbn"], **scores}))
    rows = [line for line in output.getvalue().splitlines() if "0.250" in line]
    assert len(rows) == 2 and all("svm" in line for line in rows)


@pytest.mark.parametrize(("is_terminal", "is_stderr_tty"), [(True, True), (False, True), (False, False)])
def test_messages_are_wrapped_between_words_unless_they_go_to_a_log(
    capture_console, monkeypatch, is_terminal, is_stderr_tty
):
    text = "The high-risk group " * 9 + "/a/long/path" * 8
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_stderr_tty)
    output = capture_console(is_terminal)
    terminal.print_message(text)
    lines = output.getvalue().splitlines()
    assert output.getvalue().split() == text.split()
    assert all(len(line) <= 80 for line in lines[:-1]) and (len(lines) > 1) == is_stderr_tty

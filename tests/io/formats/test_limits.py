"""The memory check and the line limit of reading."""

import gzip

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import Cohort, load
from mdjl_cli.errors import MdjlError
from mdjl_cli.evidence import source_cohorts
from mdjl_cli.io.tables import files


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(files, "MIN_MEMORY_CHECK_BYTES", 0)
    monkeypatch.setattr(files, "get_available_memory", lambda: 200_000)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_view_that_exceeds_free_memory_is_rejected(trial, little_memory, suffix):
    trial.assert_round_trip()
    view = pd.DataFrame(trial.rng.integers(0, 9, (2000, 40), np.int8), columns=trial.genes.index).rename(
        "G{}".format
    )
    path = trial.save(mrna=None).directory / f"mrna.{suffix}"
    view.to_parquet(path) if suffix == "parquet" else view.to_csv(path)
    trial.assert_load_raises(rf"Reading .*mrna.{suffix} needs about .* GB more memory")


def test_decompression_stops_when_memory_is_exhausted(tmp_path, little_memory):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1" * 10**6))
    with pytest.raises(MdjlError, match="more memory"):
        files.read_bytes(tmp_path / "a.gz")


def test_frame_that_exceeds_free_memory_is_rejected(trial, little_memory):
    with pytest.raises(MdjlError, match=r"views\[mrna\] needs about"):
        Cohort({"mrna": trial.generate_noise(trial.genes.index, 1000)})


def test_borrowed_cohort_that_exceeds_free_memory_is_rejected(trial, monkeypatch):
    monkeypatch.setattr(source_cohorts, "get_available_memory", lambda: 10_000)
    cohort = load(trial.directory)
    with pytest.raises(MdjlError, match=r"Borrowing from the 40 patients of other needs .* from borrow"):
        source_cohorts.fit_source_cohort(cohort, "other", cohort, None)


def test_line_of_exactly_the_limit_is_accepted(trial, monkeypatch):
    longest = max(map(len, (trial.directory / "mrna.csv").read_text().splitlines()))
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", longest)
    trial.assert_round_trip()
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", longest - 1)
    trial.assert_load_raises(f"limit of {longest - 1} characters in a line")

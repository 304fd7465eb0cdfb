"""Shared benchmark helpers: write cohorts to disk and time complete commands."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

from mdjl_cli.patients import Study
from mdjl_cli.settings.overrides import format_override


class Cost(NamedTuple):
    """`gigabytes` is the peak of the largest single process, sampled twenty times a second."""

    seconds: float
    gigabytes: float


def write_cohort(study: Study, directory: Path) -> list[str]:
    """Write text tables with features in rows, and return the overrides that name them."""
    directory.mkdir()
    patients, outcomes = study.patients, study.outcomes
    table = {"patient": patients.ids, "os_days": outcomes.time, "os_event": outcomes.event.astype(int)}
    pd.DataFrame(table).to_csv(directory / "survival.tsv", sep="\t", index=False)
    for name, values in patients.views.items():
        pd.DataFrame(values.T, patients.features[name], patients.ids).to_csv(
            directory / f"{name}.tsv", sep="\t"
        )
    return ["dataset=folder", f"dataset.path={format_override(directory)}"]


def run_mdjl(*arguments: str, output: Path | None = None) -> Cost:
    """Run an mdjl command in a new process, and return its wall time and peak memory."""
    output_arguments = [f"output_dir={format_override(output)}"] if output else []
    command = [sys.executable, "-P", "-m", "mdjl_cli", *arguments, *output_arguments]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            peak = max(peak, *(member.memory_info().rss for member in (process, *process.children())))
            process.wait(0.05)
    if process.wait():
        raise SystemExit(f"mdjl {' '.join(arguments)} failed")
    return Cost(time.perf_counter() - start, peak / 1e9)


def read_summary(directory: Path) -> pd.Series:
    """Read the only row of a run's `summary.csv`."""
    return pd.read_csv(directory / "summary.csv").iloc[0]

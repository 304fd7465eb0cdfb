"""Helpers that write small cohorts to disk and run mdjl in a subprocess."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

from mdjl_cli.settings.overrides import format_override

MDJL_COMMAND = [sys.executable, "-m", "mdjl_cli"]
SMALL_COHORT = ["dataset.n_patients=60", "dataset.features={mrna:30,methylation:20,mirna:10}"]
FAST_RUN = [*SMALL_COHORT, "splits.n=3", "epochs=2", "workers=1", "device=cpu", "report=false"]


def start_process(*arguments, **options):
    return subprocess.Popen(
        [*MDJL_COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def run_process(*arguments, **options):
    process = start_process(*arguments, **options)
    output = process.communicate(timeout=240)[0]
    return process.returncode, output


def read_until(process, text):
    lines = []
    for line in process.stdout:
        if text in line:
            return
        lines.append(line)
    raise AssertionError(f"mdjl never printed {text!r}:\n{''.join(lines)}")


def write_cohort(cohort, directory, outcomes=True):
    """Write `cohort` as CSV files in `directory`, and return the overrides that load it."""
    directory, patients = Path(directory), cohort.patients
    directory.mkdir(exist_ok=True)
    if outcomes:
        table = {
            "patient": patients.ids,
            "os_days": cohort.outcomes.time,
            "os_event": cohort.outcomes.event.astype(int),
        }
        pd.DataFrame(table).to_csv(directory / "survival.csv", index=False)
    patients.clinical.set_axis(pd.Index(patients.ids, name="patient")).to_csv(directory / "clinical.csv")
    for view, values in patients.views.items():
        pd.DataFrame(values, patients.ids, patients.features[view]).to_csv(directory / f"{view}.csv")
    return ["dataset=folder", f"dataset.path={format_override(directory)}"]


def get_fit_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("[0-9]*.npz")}


def read_csv_without_timings(path):
    table = pd.read_csv(path)
    return table.drop(columns=[name for name in table if "seconds" in name]).to_csv()

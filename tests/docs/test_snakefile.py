"""The example workflow runs, and reruns into the same directories."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from mdjl_cli.io.sources.simulation import simulate
from tests.cli.commands import write_cohort

SNAKEFILE = Path(__file__).parents[2] / "docs" / "examples" / "Snakefile"


@pytest.mark.skipif(not shutil.which("snakemake"), reason="needs snakemake on PATH")
def test_changed_parameters_replace_the_earlier_results(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    write_cohort(simulate(60, {"mrna": 12}), tmp_path / "study")
    for n_splits in (3, 2):
        config = ["study=study", "models=[ridge_cox]", f"splits={n_splits}"]
        command = ["snakemake", "--snakefile", SNAKEFILE, "--cores", "1", "--config", *config]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        assert len(pd.read_csv(tmp_path / "runs/ridge_cox/splits.csv")) == n_splits
    assert (tmp_path / "comparison/report.html").exists()

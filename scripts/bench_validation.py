"""Time `mdjl validate -m` with 10 models of the linear family on 20 simulated external cohorts.

    python scripts/bench_validation.py DIRECTORY [KEY=VALUE ...]

The cohorts are written to DIRECTORY once, and reused. Further arguments go to `mdjl validate`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.settings.overrides import format_override

N_COHORTS, N_PATIENTS, N_GENES, N_FACTORS = 20, 150, 5000, 20
N_SIGNATURES, SIGNATURE_SIZE = 6, 30
MODELS = "ensemble,ridge_cox,lasso_cox,signature,score"


def write_cohorts(directory: Path) -> None:
    """Write a training cohort `c0`, `N_COHORTS` more on other scales, and a table of signatures."""
    rng = np.random.default_rng(0)
    genes = np.array([f"g{index}" for index in range(N_GENES)])
    loadings = rng.normal(size=(N_FACTORS, N_GENES)) * (rng.random((N_FACTORS, N_GENES)) < 0.1)
    for index in range(N_COHORTS + 1):
        ids = pd.Index([f"c{index}_{row}" for row in range(N_PATIENTS)], name="patient")
        factors, age = rng.normal(size=(N_PATIENTS, N_FACTORS)), rng.normal(60, 10, N_PATIENTS).round()
        values = factors @ loadings + rng.normal(size=(N_PATIENTS, N_GENES)) + rng.normal(8, 1, N_GENES)
        event_time = rng.exponential(1200, N_PATIENTS) * np.exp(-0.5 * factors[:, :3].sum(1) - age / 40 + 1.5)
        censoring_time = rng.uniform(300, 3000, N_PATIENTS)
        clinical = {
            "os_days": np.ceil(np.minimum(event_time, censoring_time)),
            "os_event": (event_time <= censoring_time).astype(int),
            "age": age,
        }
        (cohort := directory / f"c{index}").mkdir(parents=True)
        pd.DataFrame(clinical, ids).to_csv(cohort / "survival.csv")
        mrna = pd.DataFrame(values.round(3), ids, genes).loc[:, rng.random(N_GENES) < 0.99]
        mrna.to_csv(cohort / "mrna.csv")
    rows = [
        (f"published_{index}", genes[gene], loadings[index, gene])
        for index in range(N_SIGNATURES)
        for gene in rng.choice(np.flatnonzero(loadings[index]), SIGNATURE_SIZE, replace=False)
    ]
    pd.DataFrame(rows, columns=["signature", "feature", "weight"]).to_csv(
        directory / "weights.csv", index=False
    )


def main() -> None:
    """Print the wall time and the CPU time of the command."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    if not (arguments.directory / "weights.csv").exists():
        write_cohorts(arguments.directory)
    with tempfile.TemporaryDirectory() as output_directory:
        command = [
            *[sys.executable, "-m", "mdjl_cli", "validate", "-m", f"model={MODELS}", "covariates=[age]"],
            *["dataset=folder", "dataset.path=c0", "model.weights=weights.csv", "model.scale=z_score"],
            f"cohorts={format_override([f'c{index + 1}' for index in range(N_COHORTS)])}",
            f"output_dir={format_override(output_directory)}",
            *arguments.overrides,
        ]
        start = time.perf_counter()
        subprocess.run(command, cwd=arguments.directory, check=True)
        seconds, usage = time.perf_counter() - start, os.times()
    print(f"{seconds:.1f} s of wall time, {usage.children_user + usage.children_system:.1f} s of CPU time")


if __name__ == "__main__":
    main()

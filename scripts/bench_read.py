"""Time loading a generated view in SNF's format against pandas.read_csv, each in a fresh process.

    python scripts/bench_read.py                 # 60 MB
    python scripts/bench_read.py --features 450000 --patients 200 --repeats 1

Each process first reads a file of 20 features, so that both readers have completed their lazy imports.
Every command incurs that cost once, so the first read is reported separately and in the total.
Exits with 1 if mdjl takes over 1.5 times as long as pandas for the large file.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdjl_cli.cohort import load

MAX_RATIO = 1.5
SMALL_FEATURES = 20


class Cost(NamedTuple):
    """Wall-clock seconds of the first and the large read, CPU seconds of the large read, and peak GB."""

    first_read: float
    seconds: float
    cpu: float
    memory: float


def write_cohort(directory: Path, n_features: int, n_patients: int, missing: float) -> None:
    directory.mkdir()
    rng = np.random.default_rng(0)
    ids = [f'"TCGA-AA-{patient:04d}-01A-01T-0179-07"' for patient in range(n_patients)]
    outcomes = [f"{name}\t{rng.integers(1, 3000)}\t{row % 2}\n" for row, name in enumerate(ids)]
    (directory / "survival.txt").write_text("PatientID\tSurvival\tDeath\n" + "".join(outcomes))
    cells = np.array(["NA" if rng.random() < missing else f"{x:.6f}" for x in rng.normal(size=10**5)], object)
    with (directory / "view.txt").open("w") as file:
        file.write("\t".join([" ", *ids]) + "\n")
        for feature in range(n_features):
            file.write("\t".join([f"cg{feature:08d}", *rng.choice(cells, n_patients), "\n"]))


def time_read(reader: str, directory: Path) -> tuple[float, float]:
    """Read the view in `directory` with `reader`, and return wall-clock and CPU seconds."""
    start, start_cpu = time.perf_counter(), time.process_time()
    if reader == "mdjl":
        load(directory)
    else:
        pd.read_csv(directory / "view.txt", sep="\t")
    return time.perf_counter() - start, time.process_time() - start_cpu


def measure_reader(reader: str, directory: Path) -> Cost:
    first_read, _ = time_read(reader, directory / "small")
    seconds, cpu = time_read(reader, directory / "large")
    kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # on Linux
    return Cost(first_read, seconds, cpu, kibibytes * 1024 / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--features", type=int, default=29_300)
    parser.add_argument("--patients", type=int, default=215)
    parser.add_argument("--missing", type=float, default=0.0, help="fraction of cells that are NA")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    runs: dict[str, list[Cost]] = {"pandas": [], "mdjl": []}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_cohort(directory / "small", SMALL_FEATURES, args.patients, args.missing)
        write_cohort(directory / "large", args.features, args.patients, args.missing)
        size = (directory / "large" / "view.txt").stat().st_size / 1e6
        print(f"{args.features} features x {args.patients} patients, {size:.0f} MB; median of {args.repeats}")
        for _ in range(args.repeats):
            for reader, results in runs.items():
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    results.append(pool.submit(measure_reader, reader, directory).result())
    medians = {reader: Cost(*map(median, zip(*results, strict=True))) for reader, results in runs.items()}
    for reader, (first_read, seconds, cpu, memory) in medians.items():
        print(f"{reader:7}{seconds:6.2f} s {cpu:6.2f} s CPU {memory:5.2f} GB; first read {first_read:.2f} s")
    mdjl_cost, pandas_cost = medians["mdjl"], medians["pandas"]
    ratio = mdjl_cost.seconds / pandas_cost.seconds
    total = (mdjl_cost.seconds + mdjl_cost.first_read) / (pandas_cost.seconds + pandas_cost.first_read)
    print(f"ratio  {ratio:6.2f}   {mdjl_cost.cpu / pandas_cost.cpu:6.2f}; with the first read {total:.2f}")
    raise SystemExit(ratio > MAX_RATIO)


if __name__ == "__main__":
    main()

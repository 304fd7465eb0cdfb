"""Time and peak memory of the ensemble's whole commands on large simulated cohorts.

python scripts/bench_ensemble.py [--cases tall,wide,huge]
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from benchmarking import run_mdjl


class Case(NamedTuple):
    """A command on a simulated cohort of three views."""

    command: str
    n_patients: int
    widths: tuple[int, int, int]

    @property
    def arguments(self) -> list[str]:
        """The command-line arguments."""
        features = "mrna:{},methylation:{},mirna:{}".format(*self.widths)
        cohort = [f"dataset.n_patients={self.n_patients}", f"dataset.features={{{features}}}"]
        one_split = ["splits.n=1"] if self.command == "train" else []
        return [self.command, "model=ensemble", *cohort, *one_split]


CASES = {
    "tall": Case("train", 3000, (15_000, 4000, 1000)),
    "wide": Case("fit", 300, (19_000, 180_000, 1000)),
    "huge": Case("train", 10_000, (15_000, 4000, 1000)),
}


def measure_case(case: Case, output: Path) -> dict[str, float]:
    """Measure the time and peak memory of `case`, and for `train` its C-index."""
    cost = run_mdjl(*case.arguments, output=output)
    figures = {"seconds": cost.seconds, "GB": cost.gigabytes}
    if case.command == "train":
        figures["C-index"] = pd.read_csv(output / "summary.csv")["c_index_mean"].item()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", default=",".join(CASES))
    args = parser.parse_args()
    rows = {}
    for name in args.cases.split(","):
        case = CASES[name]
        with tempfile.TemporaryDirectory() as temporary_directory:
            row = measure_case(case, Path(temporary_directory) / "ours")
        rows[f"{case.command} on {case.n_patients} x {sum(case.widths)}"] = row
    print(pd.DataFrame(rows).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()

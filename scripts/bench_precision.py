"""Compare MDJL's C-index in bfloat16 and in float32 on a suite of cohorts, against the spread over seeds.

    python scripts/bench_precision.py SUITE OUTPUT [--seeds 3] [--splits 10]

SUITE holds one directory per cohort, with splits.tsv. The splits are fixed, so a seed changes only initial
weights and the dropout. Giving OUTPUT again resumes, also with more seeds. Exits with 1 if the two precisions
differ by more than one SD over seeds.
"""

import argparse
from itertools import product
from pathlib import Path

import pandas as pd

import mdjl_cli as mdjl

PRECISIONS = "float32", "bfloat16"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--splits", type=int, default=10)
    args = parser.parse_args()
    rows = []
    for splits_path in sorted(args.suite.glob("*/splits.tsv")):
        name, cohort = splits_path.parent.name, mdjl.load(splits_path.parent)
        for seed, precision in product(range(args.seeds), PRECISIONS):
            run = mdjl.evaluate(
                cohort,
                "mdjl",
                splits={"file": splits_path, "n": args.splits},
                seed=seed,
                precision=precision,
                device="cpu",
                report=False,
                output_dir=args.output / f"{name}_{precision}_{seed}",
            )
            rows.append((name, seed, precision, run.summary.c_index_mean.item()))
    scores = pd.DataFrame(rows, columns=["cohort", "seed", "precision", "c_index"])
    print(scores.pivot_table("c_index", "cohort", "precision").round(4).to_string())
    by_seed = scores.pivot_table("c_index", "seed", "precision")
    print(by_seed.round(4).to_string())
    difference, seed_sd = by_seed.bfloat16.mean() - by_seed.float32.mean(), by_seed.float32.std()
    print(f"bfloat16 - float32: {difference:+.4f}; SD of float32 over seeds: {seed_sd:.4f}")
    raise SystemExit(not abs(difference) <= seed_sd)


if __name__ == "__main__":
    main()

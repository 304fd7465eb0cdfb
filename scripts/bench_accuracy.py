"""Mean C-index of models on suites of cohorts with saved splits, compared with any results of other tools.

    python scripts/bench_accuracy.py SUITE OUTPUT --models ensemble,ridge_cox [--clinical] [--peers FILE]
    python scripts/bench_accuracy.py SUITE OUTPUT --models ensemble --evidence none,prior,borrow,both
    python scripts/bench_accuracy.py SUITE OUTPUT --models ensemble --across --peers FILE

SUITE holds one directory per cohort, with splits.tsv and clinical.tsv; give several suites with commas. A
directory is named CANCER or CANCER_STUDY, and a cohort borrows from others of its cancer. A peers file has
the columns cohort, method, track (omics, clinical or across), split and c_index; on the across track a
cohort is FITTED:TESTED. Giving OUTPUT again resumes.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from itertools import permutations, product
from pathlib import Path
from typing import Any

import pandas as pd

import mdjl_cli as mdjl
from mdjl_cli.evidence.tcga import get_tcga_sites

EVIDENCE = {"none": "", "prior": " + prior", "borrow": " + borrow", "both": " + prior + borrow"}


def parse_list(text: str) -> list[str]:
    return text.split(",")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=parse_list)
    parser.add_argument("output", type=Path)
    parser.add_argument("--models", type=parse_list, required=True)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--clinical", action="store_true", help="use every clinical column as a covariate")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--across", action="store_true", help="validate on the peers' pairs of cohorts")
    parser.add_argument(
        "--other-pairs", action="store_true", help="with --across: the pairs absent from --peers"
    )
    parser.add_argument(
        "--evidence", type=parse_list, default=["none"], help=f"some of {', '.join(EVIDENCE)}"
    )
    parser.add_argument(
        "--never-lend",
        dest="exclude_sources",
        type=parse_list,
        default=[],
        help="cohorts that may share patients",
    )
    parser.add_argument("--data-dir", help="where prior=pan_cancer is stored or downloaded to")
    parser.add_argument("--feature-map", help="for the prior; by default HGNC's table is downloaded")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    if args.across and not args.peers:
        parser.error("--across takes its pairs from --peers")
    if args.other_pairs and not args.across:
        parser.error("--other-pairs needs --across")
    if not set(args.evidence) <= set(EVIDENCE):
        parser.error(f"--evidence takes some of {', '.join(EVIDENCE)}")
    return args


class Benchmark:
    """The runs selected by the command-line arguments."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        saved_splits = (path for suite in args.suite for path in sorted(Path(suite).glob("*/splits.tsv")))
        self.directories = {path.parent.name: path.parent for path in saved_splits}
        self.cohort = cache(self._load_cohort)

    def iter_rows(self, names: list[str]) -> Iterator[dict[str, Any]]:
        """Yield a row per method and cohort or pair; skip borrowing without a source cohort."""
        for name, model, evidence in product(names, self.args.models, self.args.evidence):
            fitted, _, tested = name.partition(":")
            settings = self._build_evidence_settings(evidence, fitted, tested)
            if settings.get("borrow") == []:
                continue
            output = self.args.output / name.replace(":", "_on_") / f"{model}_{evidence}"
            row = {"cohort": name, "method": model + EVIDENCE[evidence]}
            if tested:
                settings["allow_other_endpoint"] = True
                result = mdjl.validate(self.cohort(fitted), [self.cohort(tested)], model, **settings)
                yield row | {"c_index": result.summary["c_index"].iloc[0]}
            else:
                splits = {"file": self.directories[name] / "splits.tsv", "n": self.args.splits}
                settings |= {"splits": splits, "output_dir": output, "report": False}
                summary = mdjl.evaluate(self.cohort(name), model, **settings).summary.iloc[0]
                means = summary.filter(regex="^(c_index|seconds|brier.*)_mean$")
                yield row | {key.removesuffix("_mean"): value for key, value in means.items()}

    def list_pairs(self) -> list[str]:
        """List FITTED:TESTED for every ordered pair of cohorts of the same cancer."""
        pairs = permutations(self.directories, 2)
        return [f"{a}:{b}" for a, b in pairs if a.partition("_")[0] == b.partition("_")[0]]

    def _load_cohort(self, name: str) -> mdjl.Cohort:
        covariates = []
        if self.args.clinical:
            covariates = list(pd.read_csv(self.directories[name] / "clinical.tsv", sep="\t").columns[1:])
        return mdjl.load(self.directories[name], covariates=covariates, data_dir=self.args.data_dir)

    def _build_evidence_settings(self, evidence: str, name: str, tested: str) -> dict[str, Any]:
        settings: dict[str, Any] = {"workers": self.args.workers}
        cancer = name.partition("_")[0]
        if evidence in ("prior", "both"):
            settings |= {"prior": "pan_cancer", "feature_map": self.args.feature_map}
            if get_tcga_sites(self.cohort(name).patients):
                settings["tcga_cancer"] = cancer
        if evidence in ("borrow", "both"):
            excluded = {
                name,
                tested,
                *(self.args.exclude_sources if name in self.args.exclude_sources else []),
            }
            same_cancer = [other for other in self.directories if other.partition("_")[0] == cancer]
            settings["borrow"] = [self.cohort(other) for other in same_cancer if other not in excluded]
        return settings


def load_peer_scores(args: argparse.Namespace) -> pd.DataFrame:
    """Read the mean C-index per cohort (rows) and peer method (columns)."""
    peers = pd.read_csv(args.peers, sep="\t")
    track = "across" if args.across else "clinical" if args.clinical else "omics"
    peers = peers[(peers["track"] == track) & (peers["split"] < args.splits)]
    return peers.pivot_table("c_index", "cohort", "method").add_prefix("peer ")


def main() -> None:
    args = parse_arguments()
    benchmark = Benchmark(args)
    peers = load_peer_scores(args) if args.peers else pd.DataFrame()
    if args.other_pairs:
        peers = pd.DataFrame(index=[pair for pair in benchmark.list_pairs() if pair not in peers.index])
    results = pd.DataFrame(benchmark.iter_rows(list(peers.index if args.across else benchmark.directories)))
    table = results.pivot_table("c_index", "cohort", "method", sort=False).join(peers)
    means = {f"mean of {len(table)}": table.mean(skipna=False)}
    complete = table.dropna(subset=list(results["method"].unique()))
    if len(complete) < len(table):
        means[f"mean of the {len(complete)} with source cohorts"] = complete.mean(skipna=False)
    table = pd.concat([table, pd.DataFrame(means).T]).dropna(axis="columns", how="all")
    print(table.round(4).to_string(na_rep=""))
    if not args.across:
        other_metrics = results.drop(columns=["cohort", "c_index"]).groupby("method", sort=False).mean()
        print(other_metrics.round(4).to_string())


if __name__ == "__main__":
    main()

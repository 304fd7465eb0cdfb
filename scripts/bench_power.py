"""Measure the power and the false positive rate of a run's log-rank test and its test of added value.

    python scripts/bench_power.py cohorts DIRECTORY... --output runs     # the ensemble on real cohorts
    python scripts/bench_power.py views DIRECTORY...       # permuted outcomes, fast learners, all protocols
    python scripts/bench_power.py models DIRECTORY...      # permuted outcomes, mdjl's own models
    python scripts/bench_power.py permutation-test         # simulated cohorts with few events
    python scripts/bench_power.py added-value              # simulated cohorts with covariates

Each DIRECTORY is a cohort.
"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from bench_intervals import PROTOCOLS, build_cohort, build_logrank, collect_test_sets
from scipy.special import ndtr
from simulated_fits import VIEWS, View, draw_outcomes, draw_views, fit_splits
from threadpoolctl import threadpool_limits

import mdjl_cli as mdjl
from mdjl_cli.evaluation.model_selection.splits import Split, make_splits
from mdjl_cli.evaluation.permutations import compute_permuted_z
from mdjl_cli.patients import Outcomes
from mdjl_cli.settings.splits import PooledSplits
from mdjl_cli.stats.cox import fit_clinical_cox
from mdjl_cli.stats.resampling import ResampledConcordance, ResampledLogRank, build_test_mask
from mdjl_cli.stats.resampling.added_value import compute_added_value_p
from mdjl_cli.stats.resampling.score_tests import compute_permutation_p
from mdjl_cli.stats.score import ALPHA

VIEW_PROTOCOLS = (
    "holdout n=5",
    "holdout n=20",
    "five_fold",
    "loo n=20",
    "groups, two sites",
    "groups, six sites",
)
MAX_VIEW_FEATURES = 2000


def draw_splits(rng: np.random.Generator, outcomes: Outcomes, protocol: str) -> tuple[list[Split], bool]:
    """Draw the splits of `protocol`, and return them with whether they are scored as one pool."""
    settings = PROTOCOLS[protocol]
    splits = make_splits(build_cohort(rng, outcomes), settings, int(rng.integers(2**31)))
    return splits, isinstance(settings, PooledSplits)


def fit_logrank(
    x: np.ndarray, outcomes: Outcomes, splits: list[Split], pooled: bool, view: View
) -> ResampledLogRank:
    """Fit the fast learner on each split of patients in order of time, and return the log-rank statistics."""
    training = ~build_test_mask([split.test for split in splits], len(outcomes))
    risks = fit_splits(x, outcomes.event, training, view) @ x.T
    return build_logrank(outcomes, *collect_test_sets(risks, splits, pooled), pooled, view.threshold > 0)[0]


def measure_cohorts(options: argparse.Namespace) -> pd.DataFrame:
    """Evaluate the ensemble on each cohort with the default splits."""
    summaries = []
    for path in options.cohorts:
        output = options.output and options.output / path.name
        summaries.append(
            mdjl.evaluate(path, "ensemble", calibrate=False, report=False, output_dir=output).summary
        )
    table = pd.concat(summaries).set_index("dataset")[["c_index_mean", "c_index_low", "logrank_p"]]
    n_significant, n_above_chance = (table["logrank_p"] < ALPHA).sum(), (table["c_index_low"] > 0.5).sum()
    print(f"Significant log-rank test: {n_significant}; C-index interval above 0.5: {n_above_chance}")
    return table


def measure_views(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the false positive rate on each cohort's widest view, with its outcomes permuted."""
    rng, rows = np.random.default_rng(options.seed), []
    for path in options.cohorts:
        cohort = mdjl.load(path)
        values = max(cohort.patients.views.values(), key=lambda view: view.shape[1])
        values = values[:, np.argsort(-np.nanstd(values, axis=0))[:MAX_VIEW_FEATURES]]
        x = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
        outcomes = cohort.outcomes.take(np.argsort(cohort.outcomes.time))
        for protocol in VIEW_PROTOCOLS:
            splits, pooled = draw_splits(rng, outcomes, protocol)
            for _, learner in itertools.product(range(options.repeats or 40), ("wide", "sparse")):
                p = fit_logrank(rng.permutation(x), outcomes, splits, pooled, VIEWS[learner]).compute_p()
                rows.append({"protocol": protocol, "learner": learner, "rate": p < ALPHA})
    return pd.DataFrame(rows).pivot_table("rate", "protocol", "learner", sort=False)


def measure_models(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the closed form's false positive rate from the refits of `permutations=`."""
    rows = []
    for path, model in itertools.product(options.cohorts, options.models):
        settings = {"splits": {"n": 5}, "preprocess": {"max_features": 300}, "calibrate": False}
        run = mdjl.evaluate(path, model, permutations=options.repeats or 199, workers=1, **settings)
        z = compute_permuted_z(run.results, run.record.outcomes, run.estimates.logrank)[1:]
        rows.append({"cohort": path.name, "model": model, "rate": np.mean(2 * ndtr(-abs(z)) < ALPHA)})
    return pd.DataFrame(rows).pivot_table("rate", "cohort", "model")


def iter_permuted_z(
    rng: np.random.Generator, x: np.ndarray, outcomes: Outcomes, splits: list[Split], n_permutations: int
) -> Iterator[float]:
    """Yield the observed z, then that of each permutation of `outcomes` against `x` and the same `splits`."""
    for index in range(1 + n_permutations):
        # The learner needs outcomes in order of time, so patients move to the rows of their new outcomes.
        rows = rng.permutation(len(x)) if index else np.arange(len(x))
        moved = [replace(split, train=rows[split.train], test=rows[split.test]) for split in splits]
        yield fit_logrank(x[np.argsort(rows)], outcomes, moved, False, VIEWS["narrow"]).compute_z()


def measure_permutation_test(options: argparse.Namespace) -> pd.DataFrame:
    """Measure the rejection rates of both tests with 60 patients and about 15 events, on five splits."""
    rng, rows, n_cohorts = np.random.default_rng(options.seed), [], options.repeats or 1000
    for signal in ["null"] * n_cohorts + ["strong"] * (n_cohorts // 5):
        outcomes, hazard = draw_outcomes(rng, 60, signal, 0.75)
        x, (splits, _) = (
            draw_views(rng, hazard, VIEWS["narrow"])[0],
            draw_splits(rng, outcomes, "holdout n=5"),
        )
        z = np.fromiter(iter_permuted_z(rng, x, outcomes, splits, 19), float)
        rates = {
            "permutation": compute_permutation_p(z) <= ALPHA,
            "closed form": 2 * ndtr(-abs(z[0])) < ALPHA,
        }
        rows.append({"signal": signal, **rates})
    return pd.DataFrame(rows).groupby("signal").mean()


def simulate_added_value(rng: np.random.Generator, view: View, adds: bool, protocol: str) -> dict[str, bool]:
    """Test one cohort of 200 whose view is prognostic, beyond the covariates only if `adds`."""
    outcomes, hazard = draw_outcomes(rng, 200, "strong", 0.6)
    measured = 0.9 * hazard + np.sqrt(0.19) * rng.standard_normal(200) if adds else hazard
    covariates = np.column_stack([measured, rng.standard_normal((200, 3))])
    x, (splits, pooled) = draw_views(rng, hazard, view)[0], draw_splits(rng, outcomes, protocol)
    training = ~build_test_mask([split.test for split in splits], len(outcomes))
    omics = fit_splits(x, outcomes.event, training, view) @ x.T
    clinical = np.array(
        [covariates @ fit_clinical_cox(covariates[rows], outcomes.take(rows)) for rows in training]
    )
    combined = clinical + 0.5 * omics / np.maximum(omics.std(axis=1, keepdims=True), 1e-9)
    (tests, risks), (_, baselines) = (
        collect_test_sets(each, splits, pooled) for each in (combined, clinical)
    )
    scores = [np.column_stack(pair) for pair in zip(risks, baselines, strict=True)]
    model, baseline = (
        ResampledConcordance.from_test_sets(
            outcomes, tests, each, pooled, selects_features=view.threshold > 0
        )
        for each in (risks, baselines)
    )
    return {
        "omics_p": compute_added_value_p(outcomes, covariates, tests, scores, pooled) < ALPHA,
        "omics_gain": model.estimate_difference(baseline).low > 0,
    }


def measure_added_value(options: argparse.Namespace) -> pd.DataFrame:
    """Measure how often the adjusted test, and the interval of the C-index gain, find added value."""
    rng = np.random.default_rng(options.seed)
    grid = itertools.product(
        ("holdout n=20", "five_fold", "loo n=5"), ("narrow", "wide", "sparse"), (False, True)
    )
    rows = [
        {
            "protocol": protocol,
            "view": view,
            "adds": adds,
            **simulate_added_value(rng, VIEWS[view], adds, protocol),
        }
        for protocol, view, adds in grid
        for _ in range((options.repeats or 200) // (3 if adds else 1))
    ]
    return pd.DataFrame(rows).pivot_table(["omics_p", "omics_gain"], ["protocol", "view"], "adds", sort=False)


BENCHMARKS = {
    "cohorts": measure_cohorts,
    "views": measure_views,
    "models": measure_models,
    "permutation-test": measure_permutation_test,
    "added-value": measure_added_value,
}


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("cohorts", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, help="the permutations or simulated cohorts per setting")
    parser.add_argument("--models", nargs="+", default=["ridge_cox", "lasso_cox", "ensemble"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", type=Path, help="for cohorts: where runs are stored and resumed")
    options = parser.parse_args()
    if options.benchmark in ("cohorts", "views", "models") and not options.cohorts:
        parser.error(f"{options.benchmark} needs at least one cohort directory")
    with threadpool_limits(1):
        print(BENCHMARKS[options.benchmark](options).round(3).to_string())


if __name__ == "__main__":
    main()

"""Measure the coverage and width of a run's intervals, and the error rates and power of its tests.

    python scripts/bench_intervals.py --output intervals.csv

Each simulated cohort is split by mdjl's splitters under every protocol. The learner of simulated_fits.py is
fitted on two equally informative views and on a weaker one, and mdjl's statistics evaluate its predictions.
"""

import argparse
import itertools
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import bdtr
from simulated_fits import (
    SIGNALS,
    VIEWS,
    Setting,
    compute_true_c_index,
    draw_outcomes,
    draw_views,
    fit_splits,
)
from threadpoolctl import threadpool_limits

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.model_selection.splits import Split, make_splits
from mdjl_cli.patients import Outcomes, Patients, Study
from mdjl_cli.settings.presets import load_preset
from mdjl_cli.settings.splits import KINDS, AnySplits, PooledSplits
from mdjl_cli.stats.groups import compute_median_cutoff, hazard_ratio
from mdjl_cli.stats.resampling import (
    ResampledConcordance,
    ResampledLogRank,
    build_test_mask,
    compute_defined_median,
    estimate_corrected_mean,
    scale_fold_risks,
)
from mdjl_cli.stats.score import ALPHA

COHORTS_BY_SIZE = {100: 100, 400: 50}  # how many cohorts a setting with this many patients gets
CENSORING = (0.3, 0.75)
SITES = {"two": (0.6, 0.4), "three": (0.5, 0.3, 0.2), "six": (0.35, 0.25, 0.15, 0.1, 0.1, 0.05)}
MIN_COVERAGE = 0.93
WEAKER_LOADING = 0.5  # the weaker view of the paired test has this fraction of the loading


def make_protocol(name: str, **changes: object) -> AnySplits:
    """Build the settings of `splits=name`, with `changes`."""
    values = load_preset("splits", name) | changes
    return KINDS[values["kind"]].from_values(values)


PROTOCOLS = {
    **{f"holdout n={n}": make_protocol("holdout", n=n) for n in (5, 20)},
    **{f"repeats n={n}": make_protocol("repeats", n=n) for n in (20, 100)},
    "five_fold": make_protocol("five_fold"),
    "loo": make_protocol("loo"),
    **{f"loo n={n}": make_protocol("loo", n=n) for n in (5, 20)},
    **{f"groups, {name} sites": make_protocol("groups", column=name) for name in SITES},
}
OPTIONAL_PROTOCOLS = (
    "repeats n=20",
    "repeats n=100",
    "loo n=20",
    "groups, three sites",
)  # only with --protocols


def build_cohort(rng: np.random.Generator, outcomes: Outcomes) -> Cohort:
    """Build a cohort of `outcomes` and one site column per entry of `SITES`; splitters read nothing else."""
    n = len(outcomes)
    quantile = (rng.permutation(n) + 0.5) / n
    sites = pd.DataFrame(
        {name: np.searchsorted(np.cumsum(fractions), quantile) for name, fractions in SITES.items()}
    )
    patients = Patients(np.arange(n).astype(str), {}, {}, sites[[]], sites)
    return Cohort.from_study(Study("simulated", patients, outcomes))


def collect_test_sets(risks: np.ndarray, splits: list[Split], pooled: bool) -> tuple[list, list]:
    """Return each test set's rows and risks, from (splits, patients) `risks`. Rows stay sorted by time."""
    tests = [split.test for split in splits]
    held_out = [risk[test] for risk, test in zip(risks, tests, strict=True)]
    if not pooled:
        return tests, held_out
    scaled = scale_fold_risks(
        held_out, [risk[split.train] for risk, split in zip(risks, splits, strict=True)]
    )
    return [np.arange(len(scaled))], [scaled[np.argsort(np.concatenate(tests))]]


def build_logrank(
    outcomes: Outcomes, tests: list, risks: list, pooled: bool, selects_features: bool
) -> tuple[ResampledLogRank, list]:
    """Return a run's log-rank statistics, and each test set's outcomes and high-risk mask."""
    high = [risk > (0 if pooled else compute_median_cutoff(risk)) for risk in risks]
    test_outcomes, tested = [outcomes.take(test) for test in tests], build_test_mask(tests, len(outcomes))
    logrank = ResampledLogRank.from_test_sets(test_outcomes, high, tested, pooled, selects_features)
    return logrank, list(zip(test_outcomes, high, strict=True))


def simulate_run(cohort: Cohort, x: np.ndarray, setting: Setting, settings: AnySplits, seed: int) -> dict:
    """Compute the results of a run on the first view, and its paired tests against runs on the others."""
    outcomes, view = cohort.outcomes, VIEWS[setting.view]
    splits, pooled = make_splits(cohort, settings, seed), isinstance(settings, PooledSplits)
    training, selects = ~build_test_mask([split.test for split in splits], len(outcomes)), view.threshold > 0
    weights = fit_splits(x, outcomes.event, training, view)
    test_sets = [collect_test_sets(risks, splits, pooled) for risks in weights @ x.transpose(0, 2, 1)]
    first, equal, weaker = (
        ResampledConcordance.from_test_sets(outcomes, *each, pooled, selects_features=selects)
        for each in test_sets
    )
    estimate = first.estimate_mean()
    by_spread = estimate_corrected_mean(first.values, first.tested, (0, 1), selects_features=selects)
    logrank, groups = build_logrank(outcomes, *test_sets[0], pooled, selects)
    ratios = np.array([hazard_ratio(*each).value for each in groups])
    ratio = logrank.estimate_hazard_ratio(compute_defined_median(ratios))
    return {
        "truth": compute_true_c_index(weights[:2], setting).mean(),
        "mean": estimate.mean,
        "low": estimate.low,
        "high": estimate.high,
        "spread_low": by_spread.low,
        "spread_high": by_spread.high,
        "paired_p": first.estimate_difference(equal).p,
        "beats_weaker": first.estimate_difference(weaker).low > 0,
        "run_p": logrank.compute_p(),
        **dict(zip(["ratio", "ratio_low", "ratio_high"], ratio, strict=True)),
    }


def compute_error_rates(runs: pd.DataFrame, is_null: bool) -> dict[str, float]:
    """Compute the coverage, error rates and power over the `runs` of one setting.

    Coverage counts the runs that have an interval. `spread_coverage` is that of the rule for scores other
    than Harrell's C, and `needed_width` is the narrowest fixed width that would cover 95% in this setting.
    """

    def compute_coverage(low: str, high: str, truth: float) -> float:
        with_interval = runs.dropna(subset=low)
        return ((with_interval[low] <= truth) & (truth <= with_interval[high])).mean()

    truth, is_significant = runs["truth"].mean(), runs["run_p"] < ALPHA
    ratio = 1 if is_null else compute_defined_median(runs["ratio"].to_numpy())
    log_ratios = np.log(runs[["ratio", "ratio_low", "ratio_high"]].clip(1e-9, 1e9))
    return {
        "n_runs": len(runs),
        "truth": truth,
        "bias": runs["mean"].mean() - truth,
        "coverage": compute_coverage("low", "high", truth),
        "width": (runs["high"] - runs["low"]).mean(),
        "needed_width": 2 * (runs["mean"] - truth).abs().quantile(1 - ALPHA),
        "power": np.nan if is_null else (runs["low"] > 0.5).mean(),
        "paired_error": (runs["paired_p"] < ALPHA).mean(),
        "paired_power": np.nan if is_null else runs["beats_weaker"].mean(),
        "spread_coverage": compute_coverage("spread_low", "spread_high", truth),
        "ratio_coverage": compute_coverage("ratio_low", "ratio_high", ratio),
        "ratio_width": compute_defined_median(
            (log_ratios["ratio_high"] - log_ratios["ratio_low"]).to_numpy()
        ),
        "ratio_needed_width": 2 * (log_ratios["ratio"] - np.log(ratio)).abs().quantile(1 - ALPHA, "higher"),
        "p_error": is_significant.mean() if is_null else np.nan,
        "p_power": np.nan if is_null else (is_significant & (runs["ratio"] > 1)).mean(),
    }


def measure_setting(setting: Setting, protocols: list[str], n_cohorts: int | None, seed: int) -> pd.DataFrame:
    """Simulate `n_cohorts` cohorts of `setting`, and return one row of rates per protocol."""
    rng = np.random.default_rng([seed, zlib.crc32(repr(setting).encode())])
    runs = []
    for number in range(n_cohorts or COHORTS_BY_SIZE[setting.n_patients]):
        outcomes, hazard = draw_outcomes(rng, setting.n_patients, setting.signal, setting.censoring)
        cohort, x = build_cohort(rng, outcomes), draw_views(rng, hazard, VIEWS[setting.view])
        weaker = x[1] - (1 - WEAKER_LOADING) * np.outer(hazard, VIEWS[setting.view].slopes).astype(x.dtype)
        x = np.concatenate([x, weaker[None]])
        for name in protocols:
            with suppress(MdjlError):  # a split with too few training events is rejected
                runs.append({"protocol": name, **simulate_run(cohort, x, setting, PROTOCOLS[name], number)})
    by_protocol = pd.DataFrame(runs).groupby("protocol", sort=False)
    rows = [
        {**vars(setting), "protocol": name, **compute_error_rates(each, setting.signal == "null")}
        for name, each in by_protocol
    ]
    return pd.DataFrame(rows)


def summarise_protocols(table: pd.DataFrame) -> pd.DataFrame:
    """Return per kind of learner and protocol the worst and the mean rates over the settings.

    Minima and maxima are over views and signals, each pooled over the sizes and the censoring to reduce
    noise. `n_undercovered` counts the single settings that are significantly below `MIN_COVERAGE`.
    """
    n_covered = (table["coverage"] * table["n_runs"]).round().astype(int)
    table = table.assign(
        n_undercovered=bdtr(n_covered, table["n_runs"], MIN_COVERAGE) < ALPHA,
        selects_features=[VIEWS[view].threshold > 0 for view in table["view"]],
        ratio_width_factor=table["ratio_width"] / table["ratio_needed_width"],
    )
    keys = [table[name] for name in ("selects_features", "protocol", "view", "signal")]
    weighted = table.select_dtypes(float).mul(table["n_runs"], axis=0).groupby(keys, sort=False)
    counts = table.groupby(keys, sort=False)[["n_runs", "n_undercovered"]].sum()
    pooled = weighted.sum(min_count=1).div(counts["n_runs"], axis=0).join(counts)
    summary = pooled.groupby(["selects_features", "protocol"], sort=False).agg(
        n_undercovered=("n_undercovered", "sum"),
        min_coverage=("coverage", "min"),
        mean_coverage=("coverage", "mean"),
        width=("width", "mean"),
        needed_width=("needed_width", "mean"),
        power=("power", "mean"),
        max_paired_error=("paired_error", "max"),
        mean_paired_error=("paired_error", "mean"),
        paired_power=("paired_power", "mean"),
        max_p_error=("p_error", "max"),
        mean_p_error=("p_error", "mean"),
        p_power=("p_power", "mean"),
        min_ratio_coverage=("ratio_coverage", "min"),
        mean_ratio_coverage=("ratio_coverage", "mean"),
        min_spread_coverage=("spread_coverage", "min"),
        mean_spread_coverage=("spread_coverage", "mean"),
    )
    return summary.assign(
        width_factor=summary["width"] / summary.pop("needed_width"),
        ratio_width_factor=table.groupby(["selects_features", "protocol"])["ratio_width_factor"].median(),
    )


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--cohorts", type=int, help="per setting; by default 100 small or 50 large ones")
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--views", nargs="+", choices=VIEWS, default=list(VIEWS))
    parser.add_argument("--signals", nargs="+", choices=SIGNALS, default=list(SIGNALS))
    parser.add_argument(
        "--sizes", nargs="+", type=int, choices=COHORTS_BY_SIZE, default=list(COHORTS_BY_SIZE)
    )
    parser.add_argument("--censoring", nargs="+", type=float, default=CENSORING)
    default_protocols = [name for name in PROTOCOLS if name not in OPTIONAL_PROTOCOLS]
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS, default=default_protocols)
    parser.add_argument("--output", type=Path, help="a CSV file for the figures of each setting and protocol")
    options = parser.parse_args()

    grid = itertools.product(options.views, options.signals, options.sizes, options.censoring)
    with threadpool_limits(1):
        tables = [
            measure_setting(Setting(*each), options.protocols, options.cohorts, options.seed) for each in grid
        ]
    table = pd.concat(tables, ignore_index=True)
    if options.output:
        table.to_csv(options.output, index=False)
    print(summarise_protocols(table).round(3).to_string())


if __name__ == "__main__":
    main()

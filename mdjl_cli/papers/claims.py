"""Check the MDJL paper's claims against the measured results."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.paired_comparison import compare_paired_runs
from mdjl_cli.evaluation.results import Run
from mdjl_cli.formatting import UNDEFINED, format_interval, format_number, format_p_value
from mdjl_cli.papers.item import Item
from mdjl_cli.papers.mdjl_items import compare_models
from mdjl_cli.report.formatting import format_estimate
from mdjl_cli.report.page import Section
from mdjl_cli.stats.score import ALPHA

SUPPORTED, NOT_SUPPORTED, UNDECIDED = "supported", "not supported", "undecided"
NOT_RUN, NOT_TESTED = "not run", "not tested"
GAIN_CLAIM, GROUPS_CLAIM = "mdjl beats the paper's baselines", "The risk groups differ in survival"
NO_PUBLISHED_VALUE = "no figure for this cohort"
VERDICT_CAPTION = (
    "A claim is supported or not supported only if the data decide it at the 5% significance level; "
    "otherwise it is undecided. A gain is interpreted as relative, which favours the paper, and its "
    "confidence intervals are simultaneous over all baselines. The 95% interval of an ablation is not "
    "adjusted, so it can exclude 0 where the adjusted p-value leaves the claim undecided. "
    "Only numbers in the paper's text are quoted. "
    "They refer to the paper's data files, so a user-supplied cohort tests the claim on different data."
)


def _get_verdict(supported: bool, refuted: bool) -> str:
    return SUPPORTED if supported else NOT_SUPPORTED if refuted else UNDECIDED


def _format_confidence(n_comparisons: int) -> str:
    """Label an interval that Bonferroni's rule widened for `n_comparisons` with its confidence level."""
    level = f"{100 * (1 - ALPHA / n_comparisons):.3g}% interval"
    return level if n_comparisons == 1 else f"{level}, widened for {n_comparisons} comparisons:"


def check_gain_claim(runs: Mapping[str, Run], baselines: list[str], percent: float | None) -> tuple[str, str]:
    """Check that MDJL outperforms `baselines` by `percent`; return the measurement and the verdict.

    Supported if every difference is significantly positive and no upper bound is below the claimed gain.
    """
    tests = compare_paired_runs(runs, [("mdjl", name) for name in baselines], simultaneous=True)
    if tests["difference"].isna().all():
        return UNDEFINED, UNDECIDED
    claimed_gains = np.array([runs[name].row["c_index_mean"] for name in baselines]) * (percent or 0) / 100
    is_below_claim = (tests["high"] < claimed_gains).any()
    beats_all = ((tests["difference"] > 0) & (tests["p_holm"] < ALPHA)).all()
    closest = tests.loc[tests["difference"].idxmin()]
    relative = closest["difference"] / runs[closest["against"]].row["c_index_mean"]
    interval = format_interval(closest["low"], closest["high"], "+.3f")
    difference = f"{closest['difference']:+.3f} ({_format_confidence(len(tests))} {interval})"
    measured = f"{relative:+.1%} against {closest['against']}: {difference}"
    return measured, _get_verdict(beats_all and not is_below_claim, is_below_claim)


def check_groups_claim(run: Run, published: float | None) -> tuple[str, str]:
    """Check that the risk groups differ in survival; return the measurement and the verdict.

    Not supported if they differ significantly in the reverse direction, or if no split reaches the
    `published` p-value, 1 / (split count + 1) is below `ALPHA`, and the C-index is not above chance.
    """
    row, splits = run.row, run.splits.dropna(subset="logrank_p")
    significant, has_expected_direction = row["logrank_p"] < ALPHA, row["hazard_ratio"] > 1
    ratio = format_estimate(row["hazard_ratio"], row["hazard_ratio_low"], row["hazard_ratio_high"], ".2f")
    measured = f"p = {format_p_value(row['logrank_p'])}, hazard ratio {ratio}"
    is_implausible = False
    if published is not None:
        reaching_count = ((splits["logrank_p"] <= published) & (splits["hazard_ratio"] > 1)).sum()
        measured += f"; {reaching_count} of {len(splits)} splits reach the paper's p"
        beats_chance = row["c_index_low"] > 0.5
        is_implausible = not reaching_count and 1 / (len(splits) + 1) < ALPHA and not beats_chance
    return measured, _get_verdict(significant and has_expected_direction, significant or is_implausible)


def check_order_claim(test: pd.Series) -> tuple[str, str]:
    """Check one paired comparison: supported if significantly positive, not if significantly negative."""
    is_significant = test["p_holm"] < ALPHA
    difference = format_estimate(test["difference"], test["low"], test["high"], "+.3f")
    return f"{difference}, Holm-adjusted p = {format_p_value(test['p_holm'])}", _get_verdict(
        is_significant and test["difference"] > 0, is_significant
    )


def check_range_claim(runs: Mapping[str, Run], max_range: float) -> tuple[str, str]:
    """Check that the confidence intervals of all pairwise differences lie within ±`max_range`.

    The claim is not tested if all predictions are identical, as for T when there is nothing to fuse.
    """
    first, *others = (run.predictions["risk"] for run in runs.values())
    if all(first.equals(risk) for risk in others):
        return "the setting has no effect here", NOT_TESTED
    tests = compare_paired_runs(runs, simultaneous=True)
    is_within = (tests["low"] > -max_range) & (tests["high"] < max_range)
    is_beyond = (tests["low"] > max_range) | (tests["high"] < -max_range)
    observed, bound = tests["difference"].abs().max(), tests[["low", "high"]].abs().max(axis=None)
    measured = (
        f"range {format_number(observed)} ({_format_confidence(len(tests))} at most {format_number(bound)})"
    )
    return measured, _get_verdict(is_within.all(), is_beyond.any())


def _iter_claim_rows(item: Item) -> Iterator[tuple[str, str, str, str, str]]:
    spec = item.spec
    baselines, groups, *ablations, sensitivity = item.needs
    for dataset in item.datasets:
        cohort = dataset.label
        gain, p = spec.gain_percent.get(dataset.name), spec.logrank_p.get(dataset.name)
        measured = check_gain_claim(baselines.group_runs()[cohort], spec.baselines, gain)
        yield cohort, GAIN_CLAIM, f"by {gain}%" if gain else NO_PUBLISHED_VALUE, *measured
        yield (
            cohort,
            GROUPS_CLAIM,
            f"p = {p:g}" if p else NO_PUBLISHED_VALUE,
            *check_groups_claim(groups.group_runs()[cohort]["mdjl"], p),
        )
        for ablation in ablations:
            for _, test in compare_models(ablation, ablation.group_runs()[cohort]).iterrows():
                yield cohort, f"{test['run']} beats {test['against']}", "order only", *check_order_claim(test)
        for name in sensitivity.spec.fusion:
            curve = {
                plan.directory: run
                for plan, run in sensitivity.runs
                if plan.cohort == cohort and plan.varied and plan.varied.setting == name
            }
            if len(curve) > 1:
                max_range = spec.largest_range
                yield (
                    cohort,
                    f"Insensitive to {name}",
                    f"range below {max_range}",
                    *check_range_claim(curve, max_range),
                )


def write_claims(item: Item) -> Section:
    """Write the table of claims, measurements and verdicts. Cohorts that were not run are marked so."""
    rows = list(_iter_claim_rows(item))
    counts = Counter(row[-1] for row in rows)
    count_summary = ", ".join(
        f"{counts[verdict]} {verdict}" for verdict in (SUPPORTED, NOT_SUPPORTED, UNDECIDED)
    )
    finding = f"Of {len(rows) - counts[NOT_TESTED]} claims tested: {count_summary}."
    for name, gain in item.spec.gain_percent.items():
        if all(dataset.name != name for dataset in item.datasets):
            rows.append((name, GAIN_CLAIM, f"by {gain}%", UNDEFINED, NOT_RUN))
            rows.append((name, GROUPS_CLAIM, f"p = {item.spec.logrank_p[name]:g}", UNDEFINED, NOT_RUN))
    table = pd.DataFrame(rows, columns=["dataset", "claim", "paper", "measured", "verdict"])
    return item.build_section(VERDICT_CAPTION, item.write_table(table), findings=[finding])

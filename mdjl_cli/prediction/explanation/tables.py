"""Tables of a bundle's views and features, ranked by their effect on risk."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_table_as_html, format_table_as_text
from mdjl_cli.matching.carriers import MIN_CARRIERS
from mdjl_cli.prediction.bundle import Bundle, Explanation
from mdjl_cli.prediction.explanation.associations import (
    FALSE_DISCOVERY_RATE,
    compute_q_values,
    select_discoveries,
)
from mdjl_cli.stats.score import NORMAL_QUANTILE

COVARIATES = "covariates"
TOP_FRACTION, MIN_TOP_COUNT = 0.1, 10
MAX_PREVIEW_ROWS = 15
TEST_COLUMNS = ("z", "p", "q", "selected", "hazard_ratio", "hazard_ratio_low", "hazard_ratio_high")
TEST_DEFINITION = (
    "p and q come from a conservative rank test. A hazard ratio's Wald interval is not corrected for "
    "multiple testing, so it can exclude 1 for a feature that is not selected."
)
EFFECT_DEFINITION = (
    "An effect is the change in risk, in SDs, per SD of the feature. It describes the model, not a cause."
)


@dataclass(frozen=True, repr=False)
class ExplanationTables:
    """The output of `mdjl explain`.

    Attributes:
        verdict: whether the model is better than chance in cross-validation. Read it first.
        views: each view's permutation `importance`.
        features: each feature's `effect` in the model, and whether it is `selected` at the FDR threshold.
        gene_sets: each gene set's test; None without the `gene_sets` setting.
        contributions: each new patient's largest contributions; None without new patients.
        notices: the warnings about withheld features and about the new patients.
    """

    verdict: str
    views: pd.DataFrame
    features: pd.DataFrame
    gene_sets: pd.DataFrame | None
    contributions: pd.DataFrame | None
    notices: list[str]

    def build_preview(self) -> pd.DataFrame:
        """Return the main columns of the first `MAX_PREVIEW_ROWS` features."""
        return self.features[
            ["view", "feature", "effect", "stability", "hazard_ratio", "q", "selected"]
        ].head(MAX_PREVIEW_ROWS)

    def format_counts(self) -> str:
        """Format the number of selected features as a sentence; empty if no feature was tested."""
        tested = self.features[(self.features["view"] != COVARIATES) & self.features["q"].notna()]
        if tested.empty:
            return ""
        fdr_clause = f"at a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}"
        if not tested["selected"].any():
            return (
                f"None of the {len(tested)} features is selected {fdr_clause}, so report none as a biomarker."
            )
        return f"Selected {fdr_clause}: {tested['selected'].sum()} of {len(tested)} features."

    def __repr__(self) -> str:
        return f"{self.verdict}\n{format_table_as_text(self.build_preview(), self.footnotes)}"

    def _repr_html_(self) -> str:
        return format_table_as_html(self.views, [self.verdict]) + format_table_as_html(
            self.build_preview(), self.footnotes
        )

    @property
    def footnotes(self) -> list[str]:
        """The lines shown below the tables."""
        return [*filter(None, [self.format_counts()]), EFFECT_DEFINITION, TEST_DEFINITION, *self.notices]


def require_explanation(bundle: Bundle) -> Explanation:
    """Return `bundle.explanation`, or raise `MdjlError` for a custom estimator, which has none."""
    if bundle.explanation is None:
        raise MdjlError(
            f"Only mdjl's own models can be explained, and not {bundle.name}. Fit a built-in model."
        )
    return bundle.explanation


def build_view_table(bundle: Bundle) -> pd.DataFrame:
    """Tabulate each `view`'s `importance`. `low` and `high` are its range over the fits, not an interval."""
    explanation = require_explanation(bundle)
    values = explanation.importance
    names = [*explanation.features, COVARIATES][: values.shape[1]]
    table = pd.DataFrame(
        {"view": names, "importance": values[0], "low": values.min(0), "high": values.max(0)}
    )
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def build_feature_table(bundle: Bundle) -> pd.DataFrame:
    """Tabulate each feature and encoded covariate that is not withheld, by descending absolute effect."""
    explanation = require_explanation(bundle)
    covariates = np.array(bundle.pipeline.preprocessor.encoder.names)
    parts = [*explanation.features.items(), (COVARIATES, covariates)]
    shown = ~explanation.is_withheld
    effects = explanation.effects[:, shown].astype(float)
    effect = effects[0]
    table = pd.DataFrame(
        {
            "view": list(compress((view for view, names in parts for _ in names), shown)),
            "feature": list(compress((str(name) for _, names in parts for name in names), shown)),
            "effect": effect,
            "direction": np.select([effect > 0, effect < 0], ["raises risk", "lowers risk"], "none"),
            "low": effects.min(0),
            "high": effects.max(0),
            "stability": _compute_stability(effect, effects[1:]),
            **_build_test_columns(explanation),
        }
    )
    table = table.iloc[np.lexsort([table["p"].fillna(1), -np.abs(effect)])].reset_index(drop=True)
    table.insert(0, "rank", table.index + 1)
    return table


def _compute_stability(effect: np.ndarray, refits: np.ndarray) -> np.ndarray:
    """Compute the fraction of `refits` in which each column has the sign of `effect` and a top rank."""
    n_top = max(MIN_TOP_COUNT, round(TOP_FRACTION * len(effect)))
    ranks = np.argsort(np.argsort(-np.abs(refits), axis=1, kind="stable"), axis=1)
    return ((ranks < n_top) & (refits * effect > 0)).mean(0)


def _build_test_columns(explanation: Explanation) -> dict[str, np.ndarray]:
    """Control the FDR separately for features and covariates, so that covariates cannot raise the cut-off."""
    tests, shown = explanation.associations, ~explanation.is_withheld
    columns = dict.fromkeys(TEST_COLUMNS, np.full(shown.sum(), np.nan))
    if tests is None:
        return columns | {
            "selected": np.zeros(shown.sum(), bool),
            "hazard_ratio_of": np.full(shown.sum(), ""),
        }
    families = [
        compute_q_values(p) for p in np.split(tests.p[shown], [shown[: explanation.n_features].sum()])
    ]
    log_ratio = tests.log_hazard_ratio[shown].astype(float)
    margin = NORMAL_QUANTILE * tests.standard_error[shown].astype(float)
    with np.errstate(over="ignore"):
        return columns | {
            "z": tests.z[shown].astype(float),
            "p": tests.p[shown],
            "q": np.concatenate(families),
            "selected": np.concatenate([select_discoveries(q) for q in families]),
            "hazard_ratio": np.exp(log_ratio),
            "hazard_ratio_low": np.exp(log_ratio - margin),
            "hazard_ratio_high": np.exp(log_ratio + margin),
            "hazard_ratio_of": np.select(
                [np.isnan(log_ratio), tests.is_binary[shown]], ["", "higher value"], "1 SD"
            ),
        }


def build_withheld_notices(bundle: Bundle) -> list[str]:
    """Report the number of features and covariate columns that the tables omit."""
    if not (count := int(require_explanation(bundle).is_withheld.sum())):
        return []
    omitted = f"Omitted for privacy: {count} feature(s) or level(s) that fewer than {MIN_CARRIERS} patients"
    if bundle.records_carriers:
        return [f"{omitted} carry."]
    return [f"{omitted} may carry. A bundle of format 1 or 2 stores their statistics: repeat mdjl fit."]

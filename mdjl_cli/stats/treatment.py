"""A treatment's hazard ratio in each risk group, and the test of its interaction with the risk."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mdjl_cli.errors import MdjlError
from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.efron import fit_efron

MAX_ARMS = 6
CONTROL_NAMES = {"no", "none", "false", "control", "placebo", "untreated", "observation", "standard"}
TREATMENT_COLUMNS = [
    "group",
    "treatment",
    "reference",
    "n_treated",
    "n_reference",
    "n_events",
    "hazard_ratio",
    "low",
    "high",
    "p",
]


class TreatmentEffects(NamedTuple):
    """The treatment analysis of one cohort.

    Attributes:
        table: `TREATMENT_COLUMNS`, with a row per risk group and arm other than the reference arm.
        interaction_p: the likelihood-ratio test of treatment by continuous risk; NaN if it is undefined.
    """

    table: pd.DataFrame
    interaction_p: float


def list_arms(treatment: np.ndarray, reference: str | None = None) -> list[str]:
    """List the distinct labels of `treatment`, which is None where missing, with the reference arm first.

    That is `reference`, else an arm named like a control, else the first in sorted order.
    """
    arms = sorted({str(label) for label in treatment if label is not None})
    if not 2 <= len(arms) <= MAX_ARMS:
        raise MdjlError(
            f"The column in treatment= has {len(arms)} distinct value(s); expected 2 to {MAX_ARMS} arms. "
            "Name a column with each patient's arm, such as yes or no."
        )
    if reference is None:
        return sorted(arms, key=lambda arm: arm.casefold() not in CONTROL_NAMES)
    if reference.casefold() not in map(str.casefold, arms):
        raise MdjlError(f"reference_levels names the treatment arm {reference}; expected {', '.join(arms)}.")
    return sorted(arms, key=lambda arm: arm.casefold() != reference.casefold())


def estimate_treatment_effects(
    outcomes: Outcomes,
    risk: np.ndarray,
    groups: np.ndarray,
    group_names: Sequence[str],
    treatment: np.ndarray,
    reference: str | None = None,
) -> TreatmentEffects:
    """Estimate the treatment effects in the patients whose arm is known.

    Args:
        risk: (n,) from models that were not trained on the patient.
        groups: (n,) each patient's index in `group_names`.
        treatment: (n,) each patient's arm as text; None where it is missing.
        reference: see `list_arms`.
    """
    reference_arm, *arms = list_arms(treatment, reference)
    is_known = pd.notna(treatment)
    outcomes, risk, groups = outcomes.take(is_known), risk[is_known], groups[is_known]
    indicators = treatment[is_known].astype(str)[:, None] == np.array(arms)
    rows = []
    for index, name in enumerate(group_names):
        members = groups == index
        is_reference = members & ~indicators.any(axis=1)
        for arm, is_in_arm in zip(arms, indicators.T, strict=True):
            is_treated = members & is_in_arm
            compared = is_treated | is_reference
            ratio = fit_efron(is_treated[compared, None], outcomes.take(compared)).get_hazard_ratio(0)
            counts = is_treated.sum(), is_reference.sum(), outcomes.event[compared].sum()
            rows.append((name, arm, reference_arm, *counts, ratio.value, ratio.low, ratio.high, ratio.p))
    table = pd.DataFrame(rows, columns=TREATMENT_COLUMNS)
    return TreatmentEffects(table, compute_interaction_p(outcomes, risk, indicators))


def compute_interaction_p(outcomes: Outcomes, risk: np.ndarray, indicators: np.ndarray) -> float:
    """Test whether the hazard ratios of the arms in `indicators`, (n, arms - 1), change with `risk`.

    Both Cox models include the squared risk. Without it, a treatment that is given to high-risk patients
    would turn any curvature of the risk's own effect into an interaction.
    """
    centred = risk - risk.mean()
    main_effects = np.column_stack([indicators, centred, centred**2])
    full = fit_efron(np.column_stack([main_effects, indicators * centred[:, None]]), outcomes)
    degrees_of_freedom = np.count_nonzero(~np.isnan(full.coefficients[main_effects.shape[1] :]))
    if not degrees_of_freedom:
        return np.nan
    statistic = 2 * (full.log_likelihood - fit_efron(main_effects, outcomes).log_likelihood)
    return float(chdtrc(degrees_of_freedom, max(statistic, 0.0)))

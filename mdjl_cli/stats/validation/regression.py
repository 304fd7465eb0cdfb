"""Hazard ratios of a risk and of clinical variables, each adjusted for the others."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.efron import fit_efron
from mdjl_cli.stats.score import NAN, Interval

REFERENCE = "reference"
REDUNDANT = "constant, or collinear with the rows above"
SEPARATED = "too few events for a finite estimate"


class CoxRow(NamedTuple):
    """A numeric variable, whose `level` is empty, or one level of any other variable.

    Attributes:
        low, high, p: the hazard ratio's 95% Wald interval, and its test against 1.
        ph_p: the test of proportional hazards for the whole variable. A small value indicates that its effect
            changes with time.
        note: marks the reference level, or gives the reason for a missing estimate.
    """

    variable: str
    level: str
    n_patients: int
    n_events: int
    hazard_ratio: float = NAN
    low: float = NAN
    high: float = NAN
    p: float = NAN
    ph_p: float = NAN
    note: str = ""


class CoxTable(NamedTuple):
    """A multivariable Cox model as a publication table.

    Attributes:
        table: a row per numeric variable and per level of the others, with the fields of `CoxRow`.
        n_patients: the number of complete cases.
        n_events: the number of events among them.
        ph_p: the test of proportional hazards for all variables together.
    """

    table: pd.DataFrame
    n_patients: int
    n_events: int
    ph_p: float


def estimate_hazard_ratio_per_sd(
    outcomes: Outcomes, risk: np.ndarray, adjust_for: np.ndarray | None = None
) -> Interval:
    """Estimate the hazard ratio per standard deviation of `risk` in this cohort, with a Wald interval.

    Args:
        outcomes: the patients' outcomes.
        risk: (n,) higher for an earlier event.
        adjust_for: (n, d) covariates without missing values. Collinear indicator columns are allowed.

    Returns:
        The ratio. It is NaN where the risk is constant or collinear with the covariates, and 0 or infinite
        without an interval where the risk orders the events perfectly.
    """
    standardised_risk = risk / (risk.std(ddof=1) or 1.0) if len(risk) > 1 else risk
    columns = (
        standardised_risk[:, None] if adjust_for is None else np.column_stack([adjust_for, standardised_risk])
    )
    return fit_efron(columns, outcomes).get_hazard_ratio(-1)


def fit_cox_table(
    variables: pd.DataFrame, outcomes: Outcomes, reference_levels: Mapping[str, str] | None = None
) -> CoxTable:
    """Fit one Cox model of all `variables`, with Efron's ties, on the complete cases.

    A numeric column's hazard ratio is per unit. The levels of any other column are compared with its entry
    in `reference_levels`, ignoring case. Without one, or if that level has no event, the reference is the
    level with the most events, so that a rare level affects only its own row.
    """
    complete = variables.notna().all(axis=1).to_numpy()
    variables, outcomes = variables[complete], outcomes.take(complete)
    terms = [
        term
        for name, values in variables.items()
        for term in _build_terms(str(name), values, outcomes.event, (reference_levels or {}).get(str(name)))
    ]
    x = np.reshape([column for _, column in terms], (len(terms), len(outcomes))).T
    names = np.array([row.variable for row, _ in terms], dtype=object)
    fit = fit_efron(x, outcomes)

    rows = []
    for index, (row, _) in enumerate(terms):
        ph_p = fit.compute_proportional_hazards_p(names == row.variable)
        rows.append(_with_ratio(row, fit.get_hazard_ratio(index))._replace(ph_p=ph_p))
    overall_p = fit.compute_proportional_hazards_p(np.ones(len(rows), dtype=bool))
    return CoxTable(
        pd.DataFrame(rows, columns=CoxRow._fields), len(outcomes), int(outcomes.event.sum()), overall_p
    )


def _build_terms(
    name: str, values: pd.Series, event: np.ndarray, reference: str | None
) -> Iterator[tuple[CoxRow, np.ndarray]]:
    """Yield a variable's table rows with their design columns. The reference level's column is 0."""
    if pd.api.types.is_numeric_dtype(values):
        yield CoxRow(name, "", len(values), event.sum()), values.to_numpy(float)
        return
    indicators = pd.get_dummies(values.astype(str))
    events_by_level = indicators[event].sum()
    matches = [
        level
        for level, count in events_by_level.items()
        if count and str(level).casefold() == str(reference).casefold()
    ]
    for level, members in indicators.items():
        row = CoxRow(name, str(level), members.sum(), events_by_level[level])
        if level == (matches[0] if matches and reference is not None else events_by_level.idxmax()):
            yield row._replace(hazard_ratio=1.0, note=REFERENCE), np.zeros(len(values))
        else:
            yield row, members.to_numpy(float)


def _with_ratio(row: CoxRow, ratio: Interval) -> CoxRow:
    if row.note == REFERENCE:
        return row
    if np.isnan(ratio.low):
        return row._replace(note=REDUNDANT if np.isnan(ratio.value) else SEPARATED)
    return row._replace(hazard_ratio=ratio.value, low=ratio.low, high=ratio.high, p=ratio.p)

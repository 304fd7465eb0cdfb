"""Estimate treatment effects by risk group, for a fit's out-of-fold risks and for new patients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.strata import get_strata
from mdjl_cli.patients import Outcomes, Patients
from mdjl_cli.stats.groups import GROUP_NAMES
from mdjl_cli.stats.treatment import TreatmentEffects, estimate_treatment_effects, list_arms


@dataclass(frozen=True)
class Treatment:
    """The treatment arms of n patients.

    Attributes:
        column: the clinical column that `treatment=` names.
        arms: (n,) each patient's arm as text; None where it is missing.
        reference: the reference arm from `reference_levels`, or None to choose it.
    """

    column: str
    arms: np.ndarray
    reference: str | None = None

    @classmethod
    def from_patients(
        cls, patients: Patients, column: str, reference_levels: Mapping[str, Any], cohort_name: str
    ) -> Self:
        """Read and validate the arms in the clinical `column`.

        Raises:
            MdjlError: the column is absent, or has fewer than two or too many arms.
        """
        labels = get_strata(patients, column)
        if labels is None:
            raise MdjlError(
                f"treatment: the clinical column {column!r} of {cohort_name} is absent, empty or leaks the "
                "outcome. Name a column with each patient's arm."
            )
        references = {name.casefold(): str(level) for name, level in reference_levels.items()}
        arms = np.array([label or None for label in labels.tolist()], dtype=object)
        list_arms(arms, reference := references.get(column.casefold()))
        return cls(column, arms, reference)

    def estimate_effects(
        self, outcomes: Outcomes, risk: np.ndarray, groups: np.ndarray, group_count: int
    ) -> TreatmentEffects:
        """Estimate the effects in each of `groups`. Each `risk` must be held out."""
        names = GROUP_NAMES[group_count]
        return estimate_treatment_effects(outcomes, risk, groups, names, self.arms, self.reference)


def build_treatment_table(effects: TreatmentEffects) -> pd.DataFrame:
    """Build the table of treatment.csv, which repeats `interaction_p` in every row."""
    return effects.table.assign(interaction_p=effects.interaction_p)

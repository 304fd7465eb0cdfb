"""Express a signature as one term per input, for its nomogram and its calculator."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mdjl_cli.models.linear.formula import build_signature_table
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.preprocessing.abundances import SCALE_NAMES, Scale
from mdjl_cli.report.presentation import get_label


@dataclass(frozen=True)
class Term:
    """One input of a signature. It adds `weight` (value - `centre`), or its level's value, to the risk.

    Attributes:
        view: None for a covariate.
        scale: a key of `SCALE_NAMES`; the scale of `centre` and `sd`.
        sd: the standard deviation in training.
        levels: for a categorical covariate, each level's contribution to the risk.
        competing_weight, competing_levels: likewise, a covariate's own contribution to the log hazard of the
            competing event.
    """

    name: str
    view: str | None
    scale: Scale = "as_given"
    weight: float = 0.0
    centre: float = 0.0
    sd: float = 0.0
    levels: dict[str, float] = field(default_factory=dict)
    competing_weight: float = 0.0
    competing_levels: dict[str, float] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The display name."""
        return get_label(self.name)


def build_terms(bundle: Bundle) -> list[Term]:
    """Return the terms of a signature's `bundle`: its features in table order, then its covariates."""
    preprocessor = bundle.pipeline.preprocessor
    table = build_signature_table(preprocessor, bundle.pipeline.model)  # type: ignore[arg-type]
    feature_count = len(table) - len(preprocessor.encoder.names)
    scales = {description: scale for scale, description in SCALE_NAMES.items()}
    terms = []
    for row in table.iloc[:feature_count].to_dict("records"):
        view, name = row["view"], row["feature"]
        sd = pd.Series(preprocessor.scalers[view].sd_, preprocessor.features_out_[view])[name]
        terms.append(Term(name, view, scales[row["scale"]], row["weight"], row["centre"], float(sd)))

    weights = table["weight"].to_numpy(float)[feature_count:]
    coefficients = bundle.calibration.competing_coefficients
    competing_weights = np.zeros(len(weights)) if coefficients is None else coefficients[1:]
    start = 0
    for name, encoding in preprocessor.encoder.columns_.items():
        if levels := encoding.get("levels"):
            columns = slice(start, start + len(levels))
            terms.append(
                Term(
                    name,
                    None,
                    levels=_centre_levels(levels, weights[columns]),
                    competing_levels=_centre_levels(levels, competing_weights[columns]),
                )
            )
        elif "mean" in encoding:
            terms.append(
                Term(
                    name,
                    None,
                    weight=float(weights[start]),
                    centre=encoding["mean"],
                    sd=encoding["sd"],
                    competing_weight=float(competing_weights[start] / (encoding["sd"] or np.inf)),
                )
            )
        start += len(encoding.get("levels", [name]))
    return terms


def _centre_levels(frequencies: dict[str, float], weights: np.ndarray) -> dict[str, float]:
    """Return each level's weight minus the mean weight of the training patients."""
    centred = weights - weights @ np.array(list(frequencies.values()))
    return dict(zip(frequencies, centred.tolist(), strict=True))

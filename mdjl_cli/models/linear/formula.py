"""Export a fitted signature as a table, a text description and a spreadsheet formula."""

import numpy as np
import pandas as pd

from mdjl_cli.models.linear.signature import Signature
from mdjl_cli.preprocessing.abundances import SCALE_NAMES
from mdjl_cli.preprocessing.covariates import CovariateEncoder
from mdjl_cli.preprocessing.preprocessor import Preprocessor

COLUMNS = ["view", "feature", "weight", "centre", "scale"]
COVARIATE_VIEW_NAME = "clinical"  # the `view` value of covariate rows


def build_signature_table(preprocessor: Preprocessor, model: Signature) -> pd.DataFrame:
    """Tabulate the terms of a signature's risk, the sum of `weight` x (value - `centre`).

    Args:
        preprocessor: the fitted preprocessor that produces the model's inputs.
        model: a fitted signature.

    Returns:
        One row per feature, by descending standardised weight, then one per covariate with the view
            "clinical". `scale` describes the scale of the value, and `centre` is its training mean.
    """
    rows = []
    for view, names in model.features_.items():
        scaler = preprocessor.scalers[view]
        indices = pd.Index(preprocessor.features_out_[view]).get_indexer(names)
        for name, coef, mean, sd in zip(
            names, model.coef_[view], scaler.mean_[indices], scaler.sd_[indices], strict=True
        ):
            rows.append((view, str(name), coef / sd, mean, SCALE_NAMES[scaler.scale_]))
    magnitudes = np.concatenate([[], *(np.abs(model.coef_[view]) for view in model.features_)])
    rows = [rows[index] for index in np.argsort(-magnitudes, kind="stable")]
    covariate_coef = dict(zip(model.covariate_names_, model.covariate_coef_, strict=True))
    return pd.DataFrame(rows + _build_covariate_rows(preprocessor.encoder, covariate_coef), columns=COLUMNS)


def describe_formula(table: pd.DataFrame) -> str:
    """Return a paragraph that explains how to apply a table from `build_signature_table`."""
    sentences = [
        "For each row, subtract the centre from the patient's value and multiply by the weight. "
        "The risk is the sum of these, and higher is worse. A missing value adds nothing."
    ]
    features = table[table.view != COVARIATE_VIEW_NAME]
    for view, scale in features[["view", "scale"]].drop_duplicates().itertuples(index=False):
        if scale == SCALE_NAMES["as_given"]:
            sentences.append(f"Values of {view} are on the scale of the training cohort's file.")
        else:
            sentences.append(f"Values of {view} enter as {scale}.")
    if (table.scale == SCALE_NAMES["log_cpm"]).any():
        sentences.append(
            "CPM is a million times the feature's unlogged value, divided by the patient's total over all "
            "the features that the view had in training, not over the signature's alone."
        )
    return " ".join(sentences)


def format_spreadsheet_formula(table: pd.DataFrame) -> str:
    """Return a spreadsheet formula for the risk, with `table` at A1 and values in column F."""
    weights, centres, values = (f"{column}2:{column}{len(table) + 1}" for column in "CDF")
    return f"=SUMPRODUCT({weights}*({values}-{centres})*ISNUMBER({values}))"


def _build_covariate_rows(
    encoder: CovariateEncoder, coef: dict[str, float]
) -> list[tuple[str, str, float, float, str]]:
    rows = []
    names = iter(encoder.names)
    for column, encoding in encoder.columns_.items():
        for level, frequency in encoding.get("levels", {}).items():
            name = next(names)
            rows.append(
                (COVARIATE_VIEW_NAME, name, coef[name], frequency, f"1 if {column} is {level}, else 0")
            )
        if "levels" not in encoding:
            name = next(names)
            weight = coef[name] / (encoding["sd"] or np.inf)
            rows.append((COVARIATE_VIEW_NAME, name, weight, encoding["mean"], SCALE_NAMES["as_given"]))
    return rows

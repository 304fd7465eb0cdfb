"""Recognise columns of statistics that are neither log hazard ratios nor z-scores."""

import re

import pandas as pd

from mdjl_cli.io.tables.cells import normalize_name

WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)")
LOGARITHM_HEADER = re.compile(r"(log|ln)(?!rank).*")
RATIO_WORDS = {"hr", "hrs", "ahr", "shr", "rr", "or", "fc", "hazard", "odds", "ratio", "fold", "exp"}
RATIO_HEADER = re.compile(r".*(hazard|ratios?$|relativerisk|foldchange).*|exp(coef|b).*")
P_VALUE_WORDS = {"p", "q", "pr", "pval", "pvalue", "pvalues", "qval", "qvalue", "padj", "adjp", "fdr", "sig"}
UNCERTAINTY_WORDS = {"se", "stderr", "std", "sd", "ci", "lower", "upper", "low", "high", "lcl", "ucl", "conf"}
MIN_VALUES_FOR_SHAPE = 4  # the distribution of a shorter column is no evidence
MAX_MEDIAN_RATIO = 2.0
MAX_MEDIAN_Z_SCORE = 100  # IDs and genomic positions have larger medians


def split_words(header: str) -> set[str]:
    """Split `header` at punctuation and case changes into lowercase words: `adjHR_95` has three."""
    return {word.lower() for word in WORD_BOUNDARY.split(header)}


def describe_named_statistic(header: str, values: pd.Series) -> str | None:
    """Describe the unsigned statistic that both `header` and the non-missing `values` indicate, if any."""
    words, name = split_words(header), normalize_name(header)
    if values.min() < 0:
        return None
    if words & P_VALUE_WORDS:
        return "holds p-values"
    if words & UNCERTAINTY_WORDS:
        return "holds standard errors or confidence limits"
    if (words & RATIO_WORDS or RATIO_HEADER.fullmatch(name)) and not LOGARITHM_HEADER.fullmatch(name):
        return "holds ratios, such as hazard ratios"
    return None


def describe_distribution(values: pd.Series, allows_fractions: bool = False) -> str | None:
    """Describe the unsigned statistic that the distribution of the non-missing `values` indicates, if any.

    With `allows_fractions`, values between 0 and 1 are not taken for p-values.
    """
    if len(values) < MIN_VALUES_FOR_SHAPE or values.min() < 0 or values.nunique() <= 2:
        return None
    if values.max() <= 1:
        return None if allows_fractions else "lies between 0 and 1, as p-values do"
    if 0.8 < values.median() < 1.25 or (0 < values.min() < 1 and values.median() < MAX_MEDIAN_RATIO):
        return "is positive and centred on 1, as hazard ratios are"
    if values.median() > MAX_MEDIAN_Z_SCORE:
        return "holds large positive numbers, such as IDs"
    return None

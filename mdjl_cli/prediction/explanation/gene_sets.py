"""Test whether a gene set is more associated with the outcome than the other genes of its view.

Genes of one pathway are correlated, so a test that assumes independence has an inflated false positive rate.
Here a set's statistic is compared with its variance under permuted outcomes, estimated from the bundle's null
draws, in the manner of CAMERA (Wu and Smyth 2012).
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import truncate_list
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.models.feature_tables.gene_sets import TABLE_NAME, GeneSetSource, read_gene_sets_for_features
from mdjl_cli.models.feature_tables.names import match_features_ignoring_case
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.explanation.associations import DRAW_STEP, compute_q_values, select_discoveries
from mdjl_cli.prediction.explanation.tables import require_explanation

MIN_GENES = 5  # in a set, and outside it
N_LEADING_GENES = 5
COLUMNS = ["gene_set", "view", "n_genes", "n_found", "direction", "mean_z", "mean_effect", "leading", "p"]


def build_gene_set_table(bundle: Bundle, source: GeneSetSource, feature_map: FeatureMap) -> pd.DataFrame:
    """Test each gene set in each view with at least `MIN_GENES` of its genes; sort the rows by p-value."""
    explanation = require_explanation(bundle)
    sets = read_gene_sets_for_features(source, explanation.features, feature_map)
    if explanation.associations is None:
        raise MdjlError("This bundle has no association statistics, which gene_sets needs. Repeat mdjl fit.")
    genes = sorted({gene for members in sets.values() for gene in members})
    rows = []
    for view, all_names in explanation.features.items():
        view_columns = explanation.get_view_columns(view)
        shown = np.flatnonzero(~explanation.is_withheld[view_columns])
        if len(shown) < 2 * MIN_GENES:
            continue
        names, columns = all_names[shown], view_columns.start + shown
        z, effect = explanation.associations.z[columns].astype(float), explanation.effects[0, columns]
        test = _SetTest(z, DRAW_STEP * explanation.associations.null_draws[:, columns])
        match = match_features_ignoring_case(genes, names, feature_map)
        sources = dict(zip(genes, match.sources, strict=True))
        for name, members in sets.items():
            indices = np.array(sorted({column for gene in members for column in sources[gene]}), dtype=int)
            if MIN_GENES <= len(indices) <= len(names) - MIN_GENES:
                direction, p = test.test_set(indices)
                leading = " ".join(names[indices[np.argsort(-np.abs(z[indices]))[:N_LEADING_GENES]]])
                means = z[indices].mean(), float(effect[indices].mean())
                rows.append((name, view, len(members), len(indices), direction, *means, leading, p))
    if not rows:
        model_features = (
            "; ".join(truncate_list(names, 2) for names in explanation.features.values()) or "none"
        )
        source_name = source if isinstance(source, str) else TABLE_NAME
        raise MdjlError(
            f"No set of {source_name} has {MIN_GENES} genes in a view of the model, and as many outside it. "
            f"The file has {truncate_list(genes, 3) or 'none'}, and the model has {model_features}. "
            "For other kinds of ID, set feature_map=hgnc."
        )
    table = pd.DataFrame(rows, columns=COLUMNS).sort_values("p", kind="stable", ignore_index=True)
    table["q"] = compute_q_values(table["p"].to_numpy())
    table["selected"] = select_discoveries(table["q"].to_numpy())
    return table


class _SetTest:
    """A competitive test of a set of one view's features against the remaining features.

    Args:
        z: (p,) the features' score statistics.
        draws: (draws, p) the statistics under permuted outcomes.
    """

    def __init__(self, z: np.ndarray, draws: np.ndarray) -> None:
        self.columns = np.vstack([z, draws])
        self.sums = self.columns.sum(axis=1)
        self.products = self.columns @ self.columns.T
        # If many genes have true effects, a random set contains some, so their variance is part of the null.
        self.effect_variance = max(z.var() - draws.var(axis=1).mean(), 0)
        self.squared_effect_variance = max(np.square(z).var() - np.square(draws).var(axis=1).mean(), 0)

    def test_set(self, members: np.ndarray) -> tuple[str, float]:
        """Return the direction and Bonferroni-corrected p-value of the tests of mean and mean square."""
        inside = self.columns[:, members]
        n_in, n_out = len(members), self.columns.shape[1] - len(members)
        sampling = 1 / n_in + 1 / n_out

        sums = inside.sum(axis=1)
        shift, *null_shifts = sums / n_in - (self.sums - sums) / n_out
        variance = np.mean(np.square(null_shifts)) + self.effect_variance * sampling
        p_shift = 2 * stdtr(len(null_shifts), -abs(shift) / np.sqrt(variance)) if variance else 1.0

        products = inside @ inside.T
        contrast = products / n_in - (self.products - products) / n_out
        # The product of two independent draws has half the variance of a square.
        crossed = contrast[1:, 1:][np.triu_indices(len(null_shifts), 1)]
        half_variance = np.mean(np.square(crossed)) + self.squared_effect_variance * sampling / 2
        # Of all sums of squares with this variance, that of one normal variable has the heaviest tail.
        excess = max(contrast[0, 0], 0) / np.sqrt(half_variance) if half_variance else 0
        p_mixed = chdtrc(1, 1 + excess) if excess else 1.0

        direction = "mixed" if p_mixed < p_shift else "raises risk" if shift > 0 else "lowers risk"
        return direction, float(min(2 * min(p_shift, p_mixed), 1))

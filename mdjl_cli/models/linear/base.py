"""The base class of models whose risk is a weighted sum of their inputs."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import Effects, Model, ModelOutputs
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.preprocessor import Preprocessor


@dataclass(kw_only=True, eq=False)
class LinearModel(Model):
    """A model whose risk is a weighted sum of features and covariates.

    Attributes:
        coef_: per view, the (p,) weight of each of `features_`.
        covariate_coef_: the (c,) weight of each of `covariate_names_`.
    """

    coef_: dict[str, np.ndarray] = field(init=False, repr=False)
    covariate_coef_: np.ndarray = field(init=False, repr=False)

    def compute_outputs(self, inputs: Inputs, permutation: np.ndarray | None = None) -> ModelOutputs:
        """Compute the outputs with effects for all columns of `inputs`, which are 0 for unused ones.

        This makes fits with different selected features comparable.
        """
        outputs = super().compute_outputs(inputs, permutation)
        if permutation is None:
            return outputs
        views = {
            view: _reindex_weights(names, self.features_.get(view, []), self.coef_.get(view, []))
            for view, names in inputs.features.items()
        }
        covariates = _reindex_weights(inputs.covariate_names, self.covariate_names_, self.covariate_coef_)
        return outputs._replace(effects=Effects(views, covariates))

    def _predict(self, inputs: Inputs) -> np.ndarray:
        risk = compute_weighted_sum(inputs.covariates, self.covariate_coef_)
        for view, values in inputs.views.items():
            risk += compute_weighted_sum(values, self.coef_[view])
        return risk

    def _effects(self, inputs: Inputs) -> Effects:
        return Effects({view: self.coef_[view] for view in inputs.views}, self.covariate_coef_)

    def _set_nonzero_coefficients(self, coef: np.ndarray) -> None:
        """Split the concatenated `coef` into `coef_`, and drop the features whose coefficient is 0."""
        boundaries = np.cumsum([len(names) for names in self.features_.values()])
        by_view = dict(zip(self.features_, np.split(coef, boundaries[:-1]), strict=True))
        self.coef_ = {view: weights[weights != 0] for view, weights in by_view.items() if weights.any()}
        self.features_ = {view: self.features_[view][by_view[view] != 0] for view in self.coef_}


def _reindex_weights(names: ArrayLike, used_names: ArrayLike, weights: ArrayLike) -> np.ndarray:
    """Reindex `weights` from `used_names` to `names`, filling with 0."""
    return pd.Series(weights, index=used_names, dtype=float).reindex(names, fill_value=0.0).to_numpy()


def require_unranked(preprocessor: Preprocessor, model: str) -> None:
    """Raise `MdjlError` if `preprocess.rank` is set, because `model` is linear in raw values."""
    for view, scaler in preprocessor.scalers.items():
        if scaler.rank:
            raise MdjlError(
                f"model={model} is a formula in the feature values and does not support rank transforms. "
                f"Remove {view} from preprocess.rank."
            )


def compute_weighted_sum(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (n,) product `values @ weights` in float64, without copying `values`."""
    return np.einsum("np,p->n", values, weights, dtype=float)

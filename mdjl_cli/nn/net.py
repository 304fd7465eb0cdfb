"""The base module of all networks, its input batch, and the stored names of its weights."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mdjl_cli.nn.losses import cox_loss

# Nested dicts and lists whose leaves are tensors or arrays.
Tree = Any


class Batch(NamedTuple):
    """The tensors of a set of patients, one row per patient.

    Attributes:
        risk_sets: the index arrays of `build_risk_set_indices`. They refer to the rows of this batch, so
            a subset of the rows needs its own.
        target: the event, or a classifier's label.
        validation: 1 for the patients in the early stopping validation set.
    """

    views: tuple[Tensor, ...]
    covariates: Tensor
    risk_sets: Tensor
    target: Tensor
    validation: Tensor


# The loss function of one optimiser step: a method of a `Net`, such as `Net.compute_cox_loss`.
Step = Callable[[Any, Batch], Tensor]


class Net(nn.Module):
    """A module whose risk is `combine(encode(views))` plus a linear term in the covariates."""

    clinical: nn.Parameter

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        """Encode each view independently of the others. The default is the identity."""
        return list(views)

    def combine(self, codes: Sequence[Tensor]) -> Tensor:
        """Compute the (n,) omics term of the risk from the views' `codes`."""
        raise NotImplementedError

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        """Return every weight except `clinical` under its bundle key. The keys are a stored format."""
        raise NotImplementedError

    def compute_risk(self, batch: Batch) -> Tensor:
        """Compute the (n,) risk of the patients in `batch`."""
        return self.combine(self.encode(batch.views)) + batch.covariates @ self.clinical

    def compute_cox_loss(self, batch: Batch) -> Tensor:
        """Compute the Cox loss of `batch`."""
        return cox_loss(self.compute_risk(batch), batch.risk_sets, batch.target)

    def compute_cox_loss_from_omics(self, omics: Tensor, batch: Batch) -> Tensor:
        """Add the covariate term to the (n,) `omics` term of the risk, and compute the Cox loss."""
        return cox_loss(omics + batch.covariates @ self.clinical, batch.risk_sets, batch.target)

    def forward(self, step: Step, batch: Batch) -> Tensor:
        """Evaluate the loss `step`. `functional_call` substitutes stacked weights only in this method."""
        return step(self, batch)

    def get_stored_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        """Return all tensors that a bundle stores for this module, keyed by the names in `views`."""
        return {"clinical": self.clinical, **self.named_weights(views)}

    def load_stored_weights(self, views: Sequence[str], weights: dict[str, Tree]) -> None:
        """Assign the tensors of `weights`, which has the structure of `get_stored_weights`."""
        paths_by_id = {id(tensor): path for path, tensor in self.state_dict(keep_vars=True).items()}
        state: dict[str, Tensor] = {}

        def record_tensor(parameter: Tensor, value: Tensor) -> None:
            state[paths_by_id[id(parameter)]] = value

        map_tree(record_tensor, self.get_stored_weights(views), weights)
        self.load_state_dict(state, assign=True, strict=False)  # batch counts are not stored


def map_tree(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to each leaf of `tree` and the corresponding leaves of `others`."""
    if isinstance(tree, dict):
        return {key: map_tree(function, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, list):
        return [map_tree(function, *items) for items in zip(tree, *others, strict=True)]
    return function(tree, *others)


def map_batch(function: Callable[..., Tensor], *batches: Batch) -> Batch:
    """Apply `function` to the corresponding tensors of `batches`."""
    views = zip(*(batch.views for batch in batches), strict=True)
    others = zip(*(batch[1:] for batch in batches), strict=True)
    return Batch(tuple(function(*items) for items in views), *(function(*items) for items in others))


def apply_per_view(modules: nn.ModuleList, views: Sequence[Tensor]) -> list[Tensor]:
    """Apply each of `modules` to the corresponding view."""
    return [module(view) for module, view in zip(modules, views, strict=True)]


def collect_layer_weights(module: nn.Module) -> list[dict[str, Any]]:
    """Collect the weights of the affine and batch normalisation layers of `module`, in forward order."""
    layers: list[dict[str, Any]] = []
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d):
            moments = {"mean": layer.running_mean, "variance": layer.running_var}
            layers.append({"scale": layer.weight, "shift": layer.bias, **moments})
        elif torch.is_tensor(getattr(layer, "weight", None)):
            bias = {} if layer.bias is None else {"bias": layer.bias}
            layers.append({"weight": layer.weight, **bias})
    return layers


def collect_view_weights(modules: nn.ModuleList, views: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    """Collect the layer weights of each of `modules`, keyed by view name."""
    return {view: collect_layer_weights(module) for view, module in zip(views, modules, strict=True)}

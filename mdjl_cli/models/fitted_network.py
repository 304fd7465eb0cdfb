"""The state of a trained network, and prediction and explanation from it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mdjl_cli.models.base import Effects, Model, ModelOutputs
from mdjl_cli.nn import gpu
from mdjl_cli.nn.net import Net, Tree, map_tree
from mdjl_cli.nn.runtime import use_single_thread
from mdjl_cli.preprocessing.columns import split_columns
from mdjl_cli.preprocessing.inputs import Inputs


@dataclass(kw_only=True, eq=False)
class FittedNetwork(Model):
    """The inference part of `Network`.

    Attributes:
        view_names_: the views, in the module's input order.
        selected_: for each view with feature selection, the selected column indices.
        axes_: for each projected view, the (p, k) projection matrix.
        weights_: the result of the module's `get_stored_weights`. After a GPU fit they remain tensors on the
            GPU, where prediction then runs; `get_state` returns arrays.
    """

    _device = torch.device("cpu")

    view_names_: list[str] = field(init=False, repr=False)
    selected_: dict[str, np.ndarray] = field(init=False, repr=False)
    axes_: dict[str, np.ndarray] = field(init=False, repr=False)
    weights_: dict[str, Tree] = field(init=False, repr=False)

    @abstractmethod
    def build(self, widths: Sequence[int], n_patients: int) -> Net:
        """Build an untrained module for input `widths`, as they are after selection or projection."""

    def predict_permuted(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Compute the risks with each view permuted by `rows`, encoding each view only once."""
        with use_network_settings(gradients=False):
            inputs = self._align_inputs(inputs)
            return _to_array(self._compute_risks(self._prepare_views(inputs), inputs, rows)[1:])

    def compute_outputs(self, inputs: Inputs, swap: np.ndarray | None = None) -> ModelOutputs:
        """Compute the risks, and for a permutation also the effects and permuted risks, in one pass."""
        if swap is None:
            return ModelOutputs(self.predict(inputs))
        risks, effects = self._compute_risks_and_effects(self._align_inputs(inputs), swap)
        return ModelOutputs(risks[0], effects, risks[1:])

    def get_state(self) -> dict[str, Any]:
        """Return the learned attributes, with tensors converted to arrays."""
        return map_tree(_to_array, super().get_state())

    def patient_values(self) -> list[str]:
        """Describe the stored state that derives from individual training patients."""
        return ["the axes that the training patients span"] if self.axes_ else []

    def _compute_omics_risk(self, net: Net, views: list[Tensor], permutation: Tensor | None) -> Tensor:
        """Compute the omics term of the risk, with one row per variant of `permute_each_view`."""
        return torch.stack(
            [net.combine(codes) for codes in permute_each_view(net.encode(views), permutation)]
        )

    def _predict(self, inputs: Inputs) -> np.ndarray:
        with use_network_settings(gradients=False):
            return _to_array(self._compute_risks(self._prepare_views(inputs), inputs)[0])

    def _effects(self, inputs: Inputs) -> Effects:
        return self._compute_risks_and_effects(inputs)[1]

    def _compute_risks_and_effects(
        self, inputs: Inputs, swap: np.ndarray | None = None
    ) -> tuple[np.ndarray, Effects]:
        with use_network_settings(gradients=True):
            views = [view.requires_grad_() for view in self._prepare_views(inputs)]
            risks = self._compute_risks(views, inputs, swap)
            with gpu.avoid_triton(self._device):
                gradients = torch.autograd.grad(risks[0].sum(), views, materialize_grads=True)
            slopes = {
                view: self._map_slopes_to_features(view, _to_array(gradient.mean(0)))
                for view, gradient in zip(self.view_names_, gradients, strict=True)
            }
        return _to_array(risks), Effects(slopes, _to_array(self.weights_["clinical"]).astype(float))

    def _compute_risks(self, views: list[Tensor], inputs: Inputs, rows: np.ndarray | None = None) -> Tensor:
        """Compute the risks in row 0 and, for a permutation `rows`, the permuted risks in the other rows.

        The computation is in float64, so that a patient's risk does not depend on the batch size.
        """
        covariates = self._to_tensor(inputs.covariates)
        permutation = None if rows is None else self._to_tensor(rows, torch.long)
        with torch.device("meta"):
            net = self.build([view.shape[1] for view in views], 0)
            net.clinical = nn.Parameter(torch.empty(covariates.shape[1]))
        net.load_stored_weights(self.view_names_, map_tree(self._to_tensor, self.weights_))
        net.eval().requires_grad_(False)
        omics, clinical = self._compute_omics_risk(net, views, permutation), covariates @ net.clinical
        if permutation is None or not covariates.shape[1]:
            return omics + clinical
        return torch.vstack([omics + clinical, omics[0] + clinical[permutation]])

    def _prepare_views(self, inputs: Inputs, dtype: torch.dtype = torch.float64) -> list[Tensor]:
        """Select or project the views of `inputs`, and convert them to tensors of `dtype`."""
        views = []
        for view in self.view_names_:
            values = inputs.views[view]
            if view in self.selected_:
                values = values[:, self.selected_[view]]
            if (axes := self.axes_.get(view)) is not None:
                values = np.sum(
                    [values[:, part].astype(float) @ axes[part] for part in split_columns(len(axes))], 0
                )
            views.append(self._to_tensor(values, dtype))
        return views

    def _map_slopes_to_features(self, view: str, slopes: np.ndarray) -> np.ndarray:
        """Map `slopes` with respect to the module's inputs to slopes for all features of `view`."""
        if view in self.axes_:
            return self.axes_[view] @ slopes.astype(np.float32)
        if view in self.selected_:
            return np.bincount(self.selected_[view], slopes, len(self.features_[view]))
        return slopes

    def _to_tensor(self, values: np.ndarray | Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        """Move `values` to the device, then cast to `dtype`. Arrays are made C-contiguous, as in a bundle."""
        if isinstance(values, np.ndarray):
            values = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        return values.to(self._device).to(dtype)

    def __getstate__(self) -> dict[str, Any]:
        """Convert tensors to arrays and drop the device, so that copies and pickles are on the CPU."""
        return {name: map_tree(_to_array, value) for name, value in vars(self).items() if name != "_device"}


@contextmanager
def use_network_settings(gradients: bool) -> Iterator[None]:
    """Set the threads, gradient mode and error translation for network code, overriding the caller's."""
    with (
        use_single_thread(),
        gpu.translate_gpu_errors(),
        torch.inference_mode(False),
        torch.set_grad_enabled(gradients),
    ):
        yield


def detach_weights(tensor: Tensor) -> Any:
    """Detach `tensor` for a fitted model: an array if it is on the CPU, otherwise a tensor on its device."""
    return tensor.detach() if gpu.is_gpu(tensor.device) else _to_array(tensor)


def permute_each_view(per_view: list[Tensor], permutation: Tensor | None) -> list[list[Tensor]]:
    """Return `per_view`, followed by one copy per view with that view's rows in `permutation` order."""
    if permutation is None:
        return [per_view]
    detached = [tensor.detach() for tensor in per_view]
    return [
        per_view,
        *([*detached[:i], detached[i][permutation], *detached[i + 1 :]] for i in range(len(detached))),
    ]


def _to_array(value: Any) -> Any:
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else value

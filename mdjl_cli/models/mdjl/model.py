"""MDJL (Hao, Jing and Sun 2022) and its ablations: one network with a representation, a graph and a head."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.fitted_network import detach_weights, permute_each_view, use_network_settings
from mdjl_cli.models.kernel.kernels import compute_principal_components
from mdjl_cli.models.mdjl.fusion import SimilarityFusion
from mdjl_cli.models.mdjl.module import MdjlNet
from mdjl_cli.models.mdjl.representations import Common, Pairwise, Representation, build_view_encoders
from mdjl_cli.models.network import Network, Targets
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.nn.engine import Phase, TrainingState
from mdjl_cli.nn.layers import count_dense_weights
from mdjl_cli.nn.net import Net, Step
from mdjl_cli.nn.runtime import import_quietly
from mdjl_cli.settings.networks import Fusion, FusionSettings
from mdjl_cli.settings.schema import Counts, Flag, Proportion, validate_value

COMPACT_RANK = 256
COMPACT_GRAPH_INTERVAL = 10

# Measured memory per entry of a patient-by-patient matrix.
FUSION_BYTES, PERMUTATION_BYTES = 200, 25  # the second is per view that an explanation permutes


@dataclass(kw_only=True, eq=False)
class Mdjl(Network):
    """Pairwise view interactions, a fused patient graph, and a graph network with the Cox loss.

    Args:
        representation: `pairwise` (the paper's), `common` (CIAD) or `concatenated` (COMD).
        graph: fused from the `learned` representation, from the `raw` views, or `none`.
        compact: project each view onto the span of its training patients, factorise Eq. 4, and rebuild
            the graph only every tenth epoch.
        encoder: the sizes of the layers of each view's encoder.
        head: the sizes of the graph network's layers.
        dropout: the dropout probability of the encoders' hidden units.
        fusion: how the graph is fused; None only without a graph.

    Attributes:
        patient_representation_: with a graph, the (N, any) representation of the training patients, to
            which new patients are attached.
        patient_views_: with a graph of raw views, the training patients' views, unless those are the
            representation.
    """

    representation: Literal["pairwise", "common", "concatenated"] = "pairwise"
    graph: Literal["learned", "raw", "none"] = "learned"
    compact: Flag = False
    encoder: Counts = field(default_factory=lambda: [512, 128])
    head: Counts = field(default_factory=lambda: [32, 32])
    dropout: Proportion = 0.5
    fusion: Fusion | None = field(default_factory=lambda: FusionSettings.from_values({}))

    patient_representation_: Any = field(init=False, repr=False)
    patient_views_: dict[str, Any] = field(init=False, repr=False)

    @property
    def min_views(self) -> int:  # type: ignore[override]
        return 1 if self.representation == "concatenated" else 2

    def build(self, widths: Sequence[int], n_patients: int) -> Net:
        represent = Representation(widths)
        if self.representation != "concatenated":
            encoders, d = build_view_encoders(widths, self.encoder, self.dropout), self.encoder[-1]
            if self.representation == "common":
                represent = Common(encoders, d)
            else:
                represent = Pairwise(encoders, d, COMPACT_RANK if self.compact else None)
        return MdjlNet(represent, self.head, self._fusion, self.graph == "raw", n_patients)

    def phases(self, n_views: int) -> list[Phase]:
        def get_steps(epoch: int) -> list[Step]:
            return [
                MdjlNet.compute_loss_on_cached_graph
                if epoch % self._graph_interval
                else MdjlNet.compute_loss_on_new_graph
            ]

        return [Phase(self.limit_epochs(self.epochs), self.learning_rate, get_steps)]

    def patient_values(self) -> list[str]:
        rows = ["a row of values per training patient (the model compares new patients with them)"]
        return (rows if self._fusion else []) + super().patient_values()

    def get_parameter_warnings(self, n_views: int) -> list[str]:
        fusion_warning = ["fusion.T has no effect, because there is only one similarity matrix to fuse."]
        return super().get_parameter_warnings(n_views) + (
            fusion_warning if self._fusion and self._count_sources(n_views) == 1 else []
        )

    def load_libraries(self) -> None:
        super().load_libraries()
        if self.graph != "none":
            import_quietly("torch_geometric.nn")

    def compute_graphs(self, training: TrainingSet) -> dict[str, np.ndarray]:
        fusion = self._fusion
        if not fusion or self.graph != "learned":
            return {}
        with use_network_settings(gradients=False):
            views = self._prepare_views(training.inputs)
            with torch.device("meta"):
                net: Any = self.build([view.shape[1] for view in views], 0)
            sources = {"raw_graph": views, "learned_graph": self._split_representation(net)}
            return {
                name: fusion.compute_graph(tensors).float().cpu().numpy() for name, tensors in sources.items()
            }

    def compute_input_widths(self, n_patients: int, widths: Sequence[int]) -> list[int]:
        return [min(width, n_patients) if self.compact else width for width in widths]

    def n_weights(self, widths: Sequence[int]) -> int:
        if self.representation == "concatenated":
            return count_dense_weights([sum(widths), *self.head])
        d = self.encoder[-1]
        per_pair = 3 * d * COMPACT_RANK if self.compact else d**3
        return (
            sum(count_dense_weights([width, *self.encoder]) for width in widths)
            + self._count_pairs(len(widths)) * per_pair
        )

    def estimate_memory(self, n_patients: int, widths: Sequence[int]) -> float:
        size = super().estimate_memory(n_patients, widths)
        if self.compact:
            size += 12 * n_patients * sum(widths)  # the axes, and the views in float64 during projection
        elif pairs := self._count_pairs(len(widths)):
            size += 8 * n_patients * (pairs + 2) * self.encoder[-1] ** 2  # outer products in float64
        if self._fusion:
            entry_count = self._count_sources(len(widths)) * n_patients**2
            size += entry_count * (FUSION_BYTES + PERMUTATION_BYTES * len(widths))
        return size

    def _check_params(self) -> None:
        if self.graph != "none" and self.fusion is None:
            raise MdjlError(
                f"model.graph={self.graph} needs fusion settings, but model.fusion is None. "
                "Use model=mdjl or model.graph=none."
            )

    def _prepare_training(self, training: TrainingSet) -> Targets:
        for view, values in training.inputs.views.items():
            if self.compact and values.shape[1] > len(values):
                self.axes_[view] = compute_principal_components(values, len(values))
        return super()._prepare_training(training)

    def _store_weights(self, state: TrainingState) -> None:
        """Also store the training patients' representation, without dropout, for attaching new patients."""
        super()._store_weights(state)
        self.patient_representation_, self.patient_views_ = None, {}
        if not self._fusion:
            return
        net: Any = state.net
        with torch.no_grad():
            parts = net.eval().represent(state.data.views).parts
        net.train()
        self.patient_representation_ = detach_weights(torch.cat(parts, 1))
        if self.graph == "raw" and self.representation != "concatenated":
            views = zip(self.view_names_, state.data.views, strict=True)
            self.patient_views_ = {name: detach_weights(view.clone()) for name, view in views}

    def _compute_omics_risk(self, net: Any, views: list[Tensor], permutation: Tensor | None) -> Tensor:
        """Attach each permuted variant as another group of new patients, so that the graph is fused once."""
        fusion = self._fusion
        if not fusion:
            return super()._compute_omics_risk(net, views, permutation)
        variants = [
            net.represent.join_codes(codes).parts
            for codes in permute_each_view(net.encode(views), permutation)
        ]
        sources = permute_each_view(views, permutation) if self.graph == "raw" else variants
        training_parts = self._split_representation(net)
        training_views = [
            self._to_tensor(self.patient_views_[view]) for view in self.view_names_ if self.patient_views_
        ]
        graph, rows = fusion.attach_patients(training_views or training_parts, sources)
        self_similarity, features = fusion.compute_self_similarity(graph), torch.cat(training_parts, 1)
        groups = zip(variants, rows, strict=True)
        return torch.stack(
            [
                net.head.predict_attached(features, graph, torch.cat(parts, 1), edges, self_similarity)
                for parts, edges in groups
            ]
        )

    def _split_representation(self, net: MdjlNet) -> list[Tensor]:
        parts = self._to_tensor(self.patient_representation_).split(net.represent.widths, 1)
        return [part.contiguous() for part in parts]

    @property
    def _fusion(self) -> SimilarityFusion | None:
        if self.graph == "none":
            return None
        settings = validate_value(
            self.fusion, Fusion, "model.fusion"
        )  # a preset's name, if assigned directly
        return SimilarityFusion(settings.rule, settings.K, settings.T, settings.mu)

    @property
    def _graph_interval(self) -> int:
        """The number of epochs between graph rebuilds. A graph of raw views is built once."""
        return self.epochs if self.graph == "raw" else COMPACT_GRAPH_INTERVAL if self.compact else 1

    def _count_sources(self, n_views: int) -> int:
        """Count the similarity matrices that are fused for `n_views` views."""
        if self.graph == "raw" or self.representation == "concatenated":
            return n_views
        return max(1, self._count_pairs(n_views))

    def _count_pairs(self, n_views: int) -> int:
        return n_views * (n_views - 1) // 2 if self.representation == "pairwise" else 0

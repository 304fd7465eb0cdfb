"""Capture and replay of training steps as CUDA graphs, which launch all kernels of a step at once."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

from mdjl_cli.compute.devices import extract_first_sentence
from mdjl_cli.nn import gpu

WARMUP_CALLS = 3  # eager calls before a capture; they create the optimiser's state
REPLAY_TOLERANCE = 0.05  # relative to the update's norm; Adam amplifies the GPU's nondeterministic rounding

# Returns all tensors that steps mutate, grouped by kind: the weights, Adam's first moments, and so on.
StateGetter = Callable[[], Sequence[Sequence[Tensor]]]


class CudaGraphRunner:
    """Runs steps whose input and output tensors have fixed addresses. On the CPU it calls them directly.

    On a GPU a step is captured after `WARMUP_CALLS` calls. The next call, which has different inputs, is
    both replayed and run eagerly, and the graph is used afterwards only if the results agree. On a mismatch
    or a capture error, all steps run eagerly and a warning is appended to `notes`.
    """

    def __init__(self, device: torch.device, get_state: StateGetter, notes: list[str]) -> None:
        self._device, self._get_state, self._notes = device, get_state, notes
        self._stream = torch.cuda.Stream(device) if gpu.is_gpu(device) else None
        self._call_counts: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._graphs_disabled = False

    def run_step(self, name: Hashable, step: Callable[[], None]) -> None:
        """Run `step`. Steps with the same `name` must execute the same operations."""
        self._call_counts[name] += 1
        if self._stream is None:
            step()
        elif name not in self._graphs:
            self._run_eagerly(step)
            if self._call_counts[name] == WARMUP_CALLS and not self._graphs_disabled:
                self._capture_graph(name, step)
        elif self._call_counts[name] == WARMUP_CALLS + 1:
            self._verify_replay(self._graphs[name], step)
        else:
            self._graphs[name].replay()

    def _run_eagerly(self, step: Callable[[], None]) -> None:
        """Run `step` on the capture stream, on which the CUDA libraries must be initialised."""
        assert self._stream is not None
        current = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream), gpu.avoid_triton(self._device):
            step()
        current.wait_stream(self._stream)

    def _capture_graph(self, name: Hashable, step: Callable[[], None]) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer context restores the stream, which `torch.cuda.graph` omits when a capture fails.
            with (
                torch.cuda.stream(self._stream),
                torch.cuda.graph(graph, stream=self._stream),
                gpu.avoid_triton(self._device),
            ):
                step()  # recorded, not run
        except RuntimeError as error:
            self._disable_graphs(f"a capture failed ({extract_first_sentence(error)})")
        else:
            self._graphs[name] = graph

    def _verify_replay(self, graph: torch.cuda.CUDAGraph, step: Callable[[], None]) -> None:
        """Compare a replay of `graph` with an eager `step`, and keep the eager result."""
        groups = [[tensor.detach() for tensor in group] for group in self._get_state() if group]
        copies = [[tensor.clone() for tensor in group] for group in groups]
        graph.replay()
        update_norms = []
        for group, before in zip(groups, copies, strict=True):
            update_norms.append(_compute_distance(group, before))
            _swap_values(group, before)
        self._run_eagerly(step)
        for group, replayed, update_norm in zip(groups, copies, update_norms, strict=True):
            if _compute_distance(group, replayed) > REPLAY_TOLERANCE * update_norm:
                self._disable_graphs("a replayed step disagreed with the eager one")
                break

    def _disable_graphs(self, reason: str) -> None:
        self._graphs_disabled = True
        self._graphs.clear()
        self._notes.append(f"Trained without CUDA graphs, which is slower, because {reason}.")


def _compute_distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    """Compute the Euclidean distance over all elements. Matching infinities and NaNs contribute 0."""
    norms = [(a.nan_to_num() - b.nan_to_num()).norm().double() for a, b in zip(first, second, strict=True)]
    return torch.stack(norms).norm().item()


def _swap_values(first: Sequence[Tensor], second: Sequence[Tensor]) -> None:
    for a, b in zip(first, second, strict=True):
        temporary = a.clone()
        a.copy_(b)
        b.copy_(temporary)

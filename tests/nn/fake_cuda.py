"""A fake CUDA device: runs the GPU code path on the CPU, and raises where CUDA would."""

from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mdjl_cli.nn import gpu

aten = torch.ops.aten
# These operations synchronise with the device or copy from host memory.
NOT_CAPTURABLE = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten.lift_fresh}


def collect_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def get_address(tensor):
    return tensor.untyped_storage().data_ptr()


class KernelChecker(TorchDispatchMode):
    """Records dispatched operations, and fails where PyTorch's CUDA build would without a compiler."""

    def __init__(self):
        super().__init__()
        self.dispatched = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        self.dispatched.add(func.overloadpacket)
        if func.overloadpacket is aten.bmm:
            assert args[0].shape[2] != 1, "this bmm needs Triton and a compiler"
        if func.overloadpacket is aten._fused_adam_:
            assert kwargs["lr"].dtype == torch.float32, "CUDA's fused Adam reads its rate as float32"
        return func(*args, **kwargs)


class FakeCudaGraph(TorchDispatchMode):
    """Records a step's operations, constants and memory addresses, as a CUDA graph does."""

    def __init__(self):
        super().__init__()
        self.operations, self.saved_storages, self.replays = [], {}, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func.overloadpacket in NOT_CAPTURABLE or torch.Tag.nondeterministic_seeded in func.tags:
            raise RuntimeError(
                f"CUDA error: {func} is not permitted when stream is capturing\nSearch for it."
            )
        for tensor in collect_tensors((args, kwargs)):
            if get_address(tensor) not in self.saved_storages:
                self.saved_storages[get_address(tensor)] = (
                    tensor.untyped_storage(),
                    tensor.untyped_storage().clone(),
                )
        detached_arguments = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        result = func(*args, **kwargs)
        if func.namespace == "aten" and not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.operations.append(
                (func, detached_arguments, [tensor.detach() for tensor in collect_tensors(result)])
            )
        return result

    @contextmanager
    def capture(self, stream=None):
        """Record without computing: restore all mutated tensors and fill the outputs with invalid values."""
        try:
            with self:
                yield
        finally:
            for storage, saved in self.saved_storages.values():
                storage.copy_(saved)
            for _, detached_arguments, results in self.operations:
                inputs = {get_address(tensor) for tensor in collect_tensors(detached_arguments)}
                for result in results:
                    if get_address(result) not in inputs:
                        result.untyped_storage().fill_(255)

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for func, (args, kwargs), results in self.operations:
            for old, new in zip(results, collect_tensors(func(*args, **kwargs)), strict=True):
                if get_address(old) != get_address(new):
                    old.copy_(new)


class FakeCudaStream:
    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        pass


def install_fake_cuda(monkeypatch):
    """Patch `torch.cuda` and `gpu.is_gpu`. Return the list to which captured graphs are appended."""
    graphs = []

    def create_graph():
        graphs.append(FakeCudaGraph())
        return graphs[-1]

    monkeypatch.setattr(gpu, "is_gpu", lambda device: True)
    monkeypatch.setattr(torch.cuda, "Stream", FakeCudaStream)
    monkeypatch.setattr(torch.cuda, "current_stream", FakeCudaStream)
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: nullcontext())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", create_graph)
    monkeypatch.setattr(torch.cuda, "graph", FakeCudaGraph.capture)
    return graphs

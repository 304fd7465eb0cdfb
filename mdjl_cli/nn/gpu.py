"""GPU detection, error translation and kernel selection."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mdjl_cli.compute.devices import extract_first_sentence
from mdjl_cli.errors import MdjlError

CUDA_ERROR_MEMORY_ALLOCATION = 2  # from CUDA's driver_types.h


def is_gpu(device: torch.device) -> bool:
    """Return whether `device` takes the GPU code path. Tests patch this to run that path on the CPU."""
    return device.type != "cpu"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is an allocation failure of PyTorch, the CUDA runtime or cuBLAS."""
    if isinstance(error, torch.AcceleratorError):
        return getattr(error, "error_code", None) == CUDA_ERROR_MEMORY_ALLOCATION
    return isinstance(error, torch.OutOfMemoryError) or "CUBLAS_STATUS_ALLOC_FAILED" in str(error)


@contextmanager
def translate_gpu_errors() -> Iterator[None]:
    """Re-raise out-of-memory and other GPU errors as `MdjlError`."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise MdjlError(
                "One split does not fit in the GPU's free memory. Use model=mdjl_compact, "
                "preprocess.max_features=5000 or device=cpu."
            ) from None
        if isinstance(error, torch.AcceleratorError):
            raise MdjlError(
                f"The GPU failed ({extract_first_sentence(error)}). Repeat the command, or use device=cpu."
            ) from error
        raise


class _OuterProductsByBroadcasting(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.bmm.default and args[0].shape[2] == 1:
            return (args[0] * args[1]).contiguous()
        return func(*args, **kwargs or {})


def avoid_triton(device: torch.device) -> AbstractContextManager[Any]:
    """Compute every `bmm` of inner size 1 by broadcasting, in the forward and backward pass.

    PyTorch's CUDA build dispatches that shape to Triton, which needs gcc and Python.h. Under vmap it occurs
    in the gradient of every layer with one output, and for any view, covariate table or batch of size one.
    A CUDA graph records only the resulting kernels, so replays have no dispatch overhead.
    """
    return _OuterProductsByBroadcasting() if is_gpu(device) else nullcontext()


@contextmanager
def use_tf32(enabled: bool) -> Iterator[None]:
    """Enable or disable TF32 for float32 matrix multiplication on the GPU, within the context."""
    matmul = torch.backends.cuda.matmul
    previous_precision = matmul.fp32_precision
    matmul.fp32_precision = "tf32" if enabled else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = previous_precision

"""Matrix multiplication for wide layers, which dominates training time, in each supported precision."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from mdjl_cli.nn import gpu
from mdjl_cli.settings.networks import Precision


@cache
def cpu_has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 matrix multiplication instructions."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(instructions) for instructions in ("avx512_bf16", "amx_bf16"))


def multiply_wide(x: Tensor, weight: Tensor, precision: Precision | None) -> Tensor:
    """Compute `x @ weight.T` in the dtype of `weight`. If `precision` is None, a GPU may use TF32."""
    if precision == "bfloat16":
        return _WideMatmul.apply(x.bfloat16(), weight.bfloat16(), False).to(weight.dtype)
    return _WideMatmul.apply(x, weight, precision is None)


def _multiply_transposed(a: Tensor, b: Tensor, tf32: bool) -> Tensor:
    if gpu.is_gpu(a.device):
        with gpu.use_tf32(tf32):
            return a @ b.mT
    if a.dtype == torch.bfloat16 and not cpu_has_bfloat16():  # the same rounding, without slow emulation
        return _multiply_transposed(a.float(), b.float(), tf32).bfloat16()
    if a.ndim == 2 and a.dtype != torch.float64 and torch.backends.mkldnn.is_available():
        # oneDNN uses AVX-512 on AMD processors, where PyTorch's default does not.
        return torch.ops.mkldnn._linear_pointwise(a.contiguous(), b, None, "none", [], "")
    return a @ b.mT


class _WideMatmul(torch.autograd.Function):
    """Computes `x @ weight.T`, also for stacked networks.

    The weight's gradient has the weight's memory layout. PyTorch's would be transposed, which makes autograd
    copy it in every step.
    """

    @staticmethod
    def forward(x: Tensor, weight: Tensor, tf32: bool) -> Tensor:
        return _multiply_transposed(x, weight, tf32)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, bool], output: Tensor) -> None:
        x, weight, ctx.tf32 = inputs
        ctx.save_for_backward(x, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None]:
        x, weight = ctx.saved_tensors
        x_grad = _multiply_transposed(grad, weight.mT, ctx.tf32) if ctx.needs_input_grad[0] else None
        return x_grad, _multiply_transposed(grad.mT, x.mT, ctx.tf32), None

    @staticmethod
    def vmap(info: Any, in_dims: Any, x: Tensor, weight: Tensor, tf32: bool) -> tuple[Tensor, int]:
        return _WideMatmul.apply(x.movedim(in_dims[0], 0), weight.movedim(in_dims[1], 0), tf32), 0

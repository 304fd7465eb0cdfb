"""Process-wide settings for network computations: imports, threads, subnormal numbers and seeding."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch.overrides import TorchFunctionMode


@cache
def import_quietly(name: str) -> ModuleType:
    """Import the module `name`, suppressing its deprecation warnings and discarding its warning filters."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        warnings.filterwarnings("ignore", "`torch.jit.script`", FutureWarning)  # called by torch-geometric
        return import_module(name)


def is_flushing_subnormals() -> bool:
    """Return whether this thread flushes subnormal numbers to zero. PyTorch has no getter for that mode."""
    return sys.float_info.min / 2 == 0


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Use one thread, so that results do not depend on the core count, and flush slow subnormal numbers."""
    thread_count, was_flushing = torch.get_num_threads(), is_flushing_subnormals()
    with _get_blas_controller().limit(limits=1):
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(was_flushing)
            torch.set_num_threads(thread_count)


class SeededInitialisation(TorchFunctionMode):
    """Initialises layers from a private generator instead of PyTorch's global one.

    The mode is thread-local, so several threads can build networks concurrently.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "generator" in kwargs or func in (torch.Tensor.uniform_, torch.Tensor.normal_):
            kwargs = kwargs | {"generator": self._generator}
        return func(*args, **kwargs)

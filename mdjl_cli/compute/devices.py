"""Select the device that networks train on, and query its available memory."""

import gc
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from mdjl_cli.compute.resources import get_available_memory
from mdjl_cli.errors import MdjlError

DRIVER_FILES = Path("/proc/driver/nvidia"), Path("/dev/dxg")  # NVIDIA on Linux; any GPU under WSL
USABLE_MEMORY_FRACTION = 0.8  # of free GPU memory; the remainder is for workspaces and fragmentation
POLL_INTERVAL_SECONDS = 0.2

_leased_gpu: ContextVar[int | None] = ContextVar("leased_gpu", default=None)


class DeviceChoice(NamedTuple):
    """`name` is "cpu" or "cuda:K". `reason` is the message that explains the choice, or empty."""

    name: str
    reason: str = ""


class _GpuUnavailableError(Exception):
    """No GPU is usable. The message is a clause that states the cause."""


def choose_device(requested: str) -> DeviceChoice:
    """Select the device for `device=auto`, `cpu` or `cuda`. A GPU must first run a test kernel.

    Raises:
        MdjlError: if `requested` is "cuda" and no GPU is usable.
    """
    if requested == "cpu":
        return DeviceChoice("cpu")
    try:
        return _select_usable_gpu(_leased_gpu.get())
    except _GpuUnavailableError as error:
        if requested == "cuda":
            raise MdjlError(
                f"device=cuda, but {error}. Use device=cpu, or check the GPU with nvidia-smi and install "
                "a CUDA build of PyTorch that supports it and its driver."
            ) from None
        return DeviceChoice("cpu", f"Training on the CPU, because {error}." if _has_driver() else "")


def get_device_memory(name: str) -> int:
    """Return the bytes that this process may allocate on the device `name`."""
    if name == "cpu":
        return get_available_memory()
    import torch

    free = torch.cuda.mem_get_info(name)[0]
    cached = torch.cuda.memory_reserved(name) - torch.cuda.memory_allocated(name)
    return int(USABLE_MEMORY_FRACTION * (free + cached))


def count_gpus() -> int:
    """Count the GPUs visible to this process, without initializing or testing them."""
    if not _has_driver():
        return 0
    import torch

    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count()


@contextmanager
def lease_gpu(n_gpus: int, lock_directory: Path) -> Iterator[None]:
    """Wait for an exclusive lock on a usable GPU, and restrict `choose_device` to it.

    A job fills most of a GPU's memory with its splits, so two jobs cannot share one. If no GPU is usable,
    no lock is held, and `choose_device` reports the cause.

    Args:
        n_gpus: the number of GPUs that the jobs share.
        lock_directory: the directory of lock files, common to all jobs.
    """
    candidates = list(range(n_gpus))
    while candidates:
        for gpu_index in list(candidates):
            lock = FileLock(lock_directory / f"gpu{gpu_index}.lock", timeout=0)
            try:
                lock.acquire()
            except Timeout:
                continue
            try:
                if _is_usable(gpu_index):
                    with _set_leased_gpu(gpu_index):
                        yield
                    return
            finally:
                lock.release()
            candidates.remove(gpu_index)
        time.sleep(POLL_INTERVAL_SECONDS)
    yield


@contextmanager
def _set_leased_gpu(gpu_index: int) -> Iterator[None]:
    import torch

    token = _leased_gpu.set(gpu_index)
    try:
        yield
    finally:
        _leased_gpu.reset(token)
        gc.collect()
        torch.cuda.empty_cache()  # this process may outlive its lease while another job uses the GPU


def _has_driver() -> bool:
    return any(path.exists() for path in DRIVER_FILES)


def _is_usable(gpu_index: int) -> bool:
    with suppress(_GpuUnavailableError):
        return bool(_select_usable_gpu(gpu_index))
    return False


def _select_usable_gpu(leased_index: int | None) -> DeviceChoice:
    import torch

    if not torch.backends.cuda.is_built():
        raise _GpuUnavailableError(f"PyTorch {torch.__version__} was built without CUDA")
    # PyTorch reports an outdated driver or an unsupported GPU in multi-line warnings.
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            detail = f" ({extract_first_sentence(caught_warnings[0].message)})" if caught_warnings else ""
            raise _GpuUnavailableError(f"PyTorch {torch.__version__} finds no CUDA GPU{detail}")
        errors = []
        for gpu_index in range(torch.cuda.device_count()) if leased_index is None else [leased_index]:
            name = f"cuda:{gpu_index}"
            try:
                _run_kernels(name)
            except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
                errors.append(f"{name} cannot run a kernel ({extract_first_sentence(error)})")
            else:
                reason = "; ".join([f"Training on {name}, {torch.cuda.get_device_name(gpu_index)}", *errors])
                return DeviceChoice(name, f"{reason}.")
    raise _GpuUnavailableError("; ".join(errors))


def _run_kernels(name: str) -> None:
    """Run a PyTorch kernel and a cuBLAS kernel. Reading the result raises any asynchronous error."""
    import torch

    ones = torch.ones(8, 8, device=name)
    (ones @ ones).sum().item()


def extract_first_sentence(message: object) -> str:
    """Return the first sentence of a multi-line PyTorch error or warning, without its period."""
    return str(message).strip().partition("\n")[0].partition(". ")[0].rstrip(".")

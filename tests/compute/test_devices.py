"""Device selection, with mock GPUs that raise real CUDA error messages."""

import threading
import warnings

import pytest
import torch

from mdjl_cli.compute import devices
from mdjl_cli.compute.devices import choose_device, get_device_memory, lease_gpu
from mdjl_cli.errors import MdjlError

UNSUPPORTED_GPU_ERROR = "CUDA error: no kernel image is available for execution on the device\nSearch for it."
BUSY_GPU_ERROR = "CUDA error: CUDA-capable device(s) is/are busy or unavailable\nSearch for it."
OLD_DRIVER_WARNING = (
    "CUDA initialization: The NVIDIA driver on your system is too old (found version 12020). Please update."
)


@pytest.fixture
def mock_gpus(monkeypatch, tmp_path):
    """Return a function that mocks one GPU per argument: None if usable, else its kernel error."""
    ones = torch.ones

    def install_mocks(*gpu_errors, warning=None, driver=True):
        def is_available():
            if warning:
                warnings.warn(warning, stacklevel=1)
            return bool(gpu_errors)

        def create_ones(*shape, device):
            if error := gpu_errors[torch.device(device).index]:
                raise torch.AcceleratorError(error)
            return ones(*shape)

        monkeypatch.setattr(devices, "DRIVER_FILES", [tmp_path] if driver else [])
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpu_errors))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu_index: f"GPU {gpu_index}")
        monkeypatch.setattr(torch, "ones", create_ones)

    return install_mocks


def test_first_usable_gpu_is_selected(mock_gpus):
    mock_gpus(None, None)
    assert choose_device("auto") == choose_device("cuda") == ("cuda:0", "Training on cuda:0, GPU 0.")
    assert choose_device("cpu") == ("cpu", "")


def test_busy_gpu_is_skipped(mock_gpus):
    mock_gpus(BUSY_GPU_ERROR, None)
    name, reason = choose_device("auto")
    assert name == "cuda:1"
    assert "cuda:0 cannot run a kernel" in reason


@pytest.mark.parametrize(
    ("gpu_errors", "warning", "cause"),
    [
        ([UNSUPPORTED_GPU_ERROR], None, "no kernel image"),
        ([BUSY_GPU_ERROR], None, "busy"),
        ([], OLD_DRIVER_WARNING, "driver .* is too old"),
    ],
)
def test_unusable_gpu_is_reported_in_one_line(mock_gpus, gpu_errors, warning, cause):
    mock_gpus(*gpu_errors, warning=warning)
    name, reason = choose_device("auto")
    with pytest.raises(MdjlError, match=f"^device=cuda, but .*{cause}.*Use device=cpu") as error_info:
        choose_device("cuda")
    assert name == "cpu"
    assert reason.startswith("Training on the CPU, because ")
    assert reason.removeprefix("Training on the CPU, because ") in str(error_info.value)
    assert "\n" not in str(error_info.value)


def test_cpu_build_is_reported_only_if_a_driver_exists(mock_gpus, monkeypatch):
    for driver in (True, False):
        mock_gpus(driver=driver)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
        assert ("built without CUDA" in choose_device("auto").reason) == driver
    assert choose_device("auto") == ("cpu", "")


def test_jobs_lease_distinct_gpus_and_wait_for_a_free_one(mock_gpus, tmp_path):
    mock_gpus(None, UNSUPPORTED_GPU_ERROR, None)
    chosen = []

    def run_job():
        with lease_gpu(3, tmp_path):
            chosen.append(choose_device("cuda").name)

    third = threading.Thread(target=run_job)
    with lease_gpu(3, tmp_path):
        chosen.append(choose_device("cuda").name)
        with lease_gpu(3, tmp_path):
            chosen.append(choose_device("cuda").name)
            third.start()
            third.join(0.5)
            assert chosen == ["cuda:0", "cuda:2"]
        third.join()
    assert chosen == ["cuda:0", "cuda:2", "cuda:2"]


def test_jobs_do_not_wait_for_an_unusable_gpu(mock_gpus, tmp_path):
    mock_gpus(UNSUPPORTED_GPU_ERROR)
    with lease_gpu(1, tmp_path), lease_gpu(1, tmp_path):
        assert choose_device("auto").name == "cpu"


def test_the_memory_budget_counts_what_pytorch_has_cached(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda name: (6000, 16000))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda name: 5000)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda name: 1000)
    assert get_device_memory("cuda:0") == 8000

"""Check every network on the GPU, and print one table to attach to a bug report.

    python scripts/check_gpu.py [--models mdjl,dbn] [--splits 20]

Agreement: two splits of a small cohort are trained in float64 on the CPU and on the GPU, and the largest
difference between their risks is given in SDs of the risk. Time and memory: all splits of a cohort of GBM's
shape are trained with default settings. Exits with 1 if a network disagrees or runs without CUDA graphs.
"""

import argparse
import gc
import platform
import time

import numpy as np
import pandas as pd
import torch

import mdjl_cli as mdjl
from mdjl_cli.models.factory import build_named_model
from mdjl_cli.settings.presets import list_presets

GBM_FEATURES, GBM_PATIENTS = {"mrna": 12042, "methylation": 1305, "mirna": 534}, 213
SMALL_FEATURES, SMALL_PATIENTS = {"mrna": 80, "methylation": 30, "mirna": 20}, 60
AGREEMENT_EPOCHS = 42  # mdjl_compact first replays its graph update in epoch 41
MAX_RISK_DIFFERENCE = 1e-3


def compare_devices(model: str, cohort: mdjl.Cohort) -> float:
    """Return the largest difference between the CPU's and the GPU's risks, in SDs of the CPU's."""
    settings = {"splits": {"n": 2}, "epochs": AGREEMENT_EPOCHS, "workers": 1}
    torch.set_default_dtype(torch.float64)  # Adam amplifies float32 rounding where a gradient is near 0
    try:
        expected, actual = (
            mdjl.evaluate(cohort, model, device=device, **settings).predictions["risk"]
            for device in ("cpu", "cuda")
        )
    finally:
        torch.set_default_dtype(torch.float32)
    return float(np.abs(actual - expected).max() / expected.std())


def measure_training(model: str, cohort: mdjl.Cohort, n_splits: int) -> dict[str, object]:
    """Train `n_splits` on the GPU, and return the time, peak memory and CUDA graph status."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    run = mdjl.evaluate(cohort, model, device="cuda", splits={"n": n_splits})
    notes = " ".join(note for result in run.results for note in result.notes)
    return {
        "training_s": run.splits["seconds"].sum(),
        "total_s": time.perf_counter() - start,
        "peak_gb": torch.cuda.max_memory_reserved() / 1e9,
        "cuda_graphs": not notes,
        "c_index": run.row["c_index_mean"],
    }


def main() -> None:
    networks = [
        name for name in list_presets("model") if name != "score" and build_named_model(name).is_network
    ]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", default=",".join(networks))
    parser.add_argument("--splits", type=int, default=20)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit(f"PyTorch {torch.__version__} finds no CUDA GPU. Check the driver with nvidia-smi.")
    versions = f"mdjl {mdjl.__version__}, PyTorch {torch.__version__}, Python {platform.python_version()}"
    print(f"{torch.cuda.get_device_name()}; {versions}")
    small = mdjl.load("simulated", n_patients=SMALL_PATIENTS, features=SMALL_FEATURES)
    large = mdjl.load("simulated", n_patients=GBM_PATIENTS, features=GBM_FEATURES)
    rows = {}
    for model in arguments.models.split(","):
        difference = compare_devices(model, small)
        rows[model] = {"risk_difference": difference, **measure_training(model, large, arguments.splits)}
        print(f"{model} done", flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_string(float_format="{:.3f}".format, formatters={"risk_difference": "{:.0e}".format}))
    raise SystemExit(not (table["cuda_graphs"] & (table["risk_difference"] <= MAX_RISK_DIFFERENCE)).all())


if __name__ == "__main__":
    main()

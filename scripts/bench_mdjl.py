"""Time whole `mdjl train` commands against the training alone of a literal MDJL, on GBM's shape.

    python scripts/bench_mdjl.py                    # CPU, in float32 and in bfloat16
    python scripts/bench_mdjl.py --device cuda      # also compares C-indices with the CPU's

Exits with 1 if a target is missed.
"""

import argparse
import tempfile
import time
from pathlib import Path
from timeit import repeat

import literal_mdjl
import numpy as np
import torch
from benchmarking import read_summary, run_mdjl, write_cohort

from mdjl_cli.compute.resources import count_available_cores
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.nn.layers import Linear
from mdjl_cli.nn.matmul import cpu_has_bfloat16
from mdjl_cli.nn.runtime import use_single_thread
from mdjl_cli.patients import Study

WIDTHS, N_PATIENTS, N_TRAIN = {"mrna": 12042, "methylation": 1305, "mirna": 534}, 213, 149
CPU_TARGETS, GPU_TARGET, BFLOAT16_TARGET = {"mdjl": 2, "mdjl_compact": 12}, 10, 1.3


def time_baseline(study: Study, splits: int, epochs: int, device: str) -> float:
    torch.set_num_threads(count_available_cores())
    seconds = 0.0
    for split in range(splits):
        rows = np.random.default_rng(split).permutation(N_PATIENTS)[:N_TRAIN]
        arrays = [
            *study.patients.take(rows).views.values(),
            study.outcomes.time[rows],
            study.outcomes.event[rows],
        ]
        *views, follow_up, event = (torch.tensor(x, dtype=torch.float32, device=device) for x in arrays)
        views = [(x - x.mean(0)) / x.std(0) for x in views]
        if split == 0:
            literal_mdjl.train_network(views, follow_up, event, 2)  # warm-up
        start = time.perf_counter()
        assert np.isfinite(literal_mdjl.train_network(views, follow_up, event, epochs))
        seconds += time.perf_counter() - start
    return seconds


def format_peak_fraction(seconds_per_epoch: float) -> str:
    """Compare FLOP/s with one core's peak. A weight costs 3 multiply-adds, or 2 in a first layer."""
    per_patient = 2 * 512 * sum(WIDTHS.values()) + 3 * 3 * (512 * 128 + 128**3)
    achieved = 2 * N_TRAIN * per_patient / seconds_per_epoch
    layer, x = Linear(2048, 2048, bias=False), torch.randn(2048, 2048)
    with use_single_thread(), torch.no_grad():
        peak = 2 * 2048**3 / min(min(repeat(f, index=1, repeat=9)) for f in (lambda: layer(x), lambda: x @ x))
    return f"{achieved / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s a core: {achieved / peak:.0%} of the peak"


def check_device_agreement(temporary_directory: Path) -> bool:
    """Compare the CPU and GPU C-index on the default simulated cohort, over three seeds."""
    scores = {"cpu": [], "cuda": []}
    for device, result in scores.items():
        for seed in range(3):
            run_mdjl(
                "train",
                f"device={device}",
                f"seed={seed}",
                "splits.n=4",
                output=temporary_directory / f"{device}{seed}",
            )
            result.append(read_summary(temporary_directory / f"{device}{seed}").c_index_mean)
        print(f"C-index by seed on {device}: {np.round(result, 4)}")
    return abs(np.mean(scores["cpu"]) - np.mean(scores["cuda"])) <= np.std(scores["cpu"], ddof=1)


def time_command(label: str, arguments: list[str], output: Path) -> tuple[float, float]:
    """Return the wall time of the command and the training time per fit, in seconds."""
    seconds = run_mdjl("train", *arguments, output=output).seconds
    result = read_summary(output)
    per_fit = f"{result.seconds_mean:.2f} s a fit"
    print(f"{label:24}command {seconds:6.1f} s, {per_fit}, C-index {result.c_index_mean:.4f}", flush=True)
    return seconds, result.seconds_mean


def check_target(baseline_name: str, ratio: float, target: float) -> bool:
    print(f"{'':24}{ratio:.2f}x {baseline_name} (target: {target}x)")
    return ratio >= target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--precisions-only", action="store_true", help="skip the literal and compact forms")
    args = parser.parse_args()
    on_gpu, study, targets_met = args.device == "cuda", simulate(N_PATIENTS, WIDTHS), []
    print(torch.cuda.get_device_name() if on_gpu else f"{count_available_cores()} CPU cores")
    if not args.precisions_only:
        literal = time_baseline(study, args.splits, args.epochs, args.device)
        print(f"{'literal':24}training {literal:5.1f} s", flush=True)
    with tempfile.TemporaryDirectory() as name:
        temporary_directory, default = Path(name), "TF32" if on_gpu else "float32"
        settings = [f"splits.n={args.splits}", f"epochs={args.epochs}", f"device={args.device}"]
        settings += write_cohort(study, temporary_directory / "cohort")
        commands = {}
        for model in ["mdjl"] if args.precisions_only else CPU_TARGETS:
            commands[model], per_fit = time_command(
                f"{model}, {default}", [f"model={model}", *settings], temporary_directory / model
            )
            if model == "mdjl" and not on_gpu:
                print(" " * 24 + format_peak_fraction(per_fit / args.epochs))
            if args.precisions_only:
                continue
            if on_gpu:
                targets_met.append(
                    check_target("the literal training", literal / (per_fit * args.splits), GPU_TARGET)
                )
            else:
                targets_met.append(
                    check_target("the literal training", literal / commands[model], CPU_TARGETS[model])
                )

        arguments = ["model=mdjl", "precision=bfloat16", *settings]
        seconds = time_command("mdjl, bfloat16", arguments, temporary_directory / "bfloat16")[0]
        if on_gpu:
            targets_met.append(check_device_agreement(temporary_directory))
        elif cpu_has_bfloat16():
            targets_met.append(check_target(default, commands["mdjl"] / seconds, BFLOAT16_TARGET))
    raise SystemExit(not all(targets_met))


if __name__ == "__main__":
    main()

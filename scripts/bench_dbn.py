"""Time batched against sequential training of a view's two RBMs over many repeats, and time mRMR.

Exits with 1 if batched training on all cores is less than 20 times as fast, or if mRMR takes 1 s or more.
"""

import argparse
from functools import partial
from timeit import timeit

import numpy as np
import torch
from torch import Tensor

from mdjl_cli.compute.resources import count_available_cores
from mdjl_cli.compute.workers import run_tasks
from mdjl_cli.models.dbn.rbm import compute_hidden_probabilities, train_rbms
from mdjl_cli.models.mrmr import select_by_mrmr
from mdjl_cli.nn.runtime import use_single_thread

N_PATIENTS, N_VISIBLE, N_HIDDEN, BATCH_SIZE, WEIGHT_DECAY, RBMS_PER_TASK = 200, 50, 15, 25, 0.001, 50
LAYERS = (True, 0.001), (False, 0.05)  # Gaussian visible units or not, and the learning rate


def train_reference(data: Tensor, epochs: int) -> None:
    for gaussian, learning_rate in LAYERS:
        visible = data.shape[1]
        weights = w, b, c = 0.01 * torch.randn(visible, N_HIDDEN), torch.zeros(visible), torch.zeros(N_HIDDEN)
        velocities = [torch.zeros_like(x) for x in weights]
        for epoch in range(epochs):
            for v0 in data[torch.randperm(len(data))].split(BATCH_SIZE):
                h0 = torch.sigmoid(v0 @ w + c)
                v1 = torch.bernoulli(h0) @ w.T + b
                v1 = v1 if gaussian else v1.sigmoid()
                h1 = torch.sigmoid(v1 @ w + c)
                steps = (
                    (v0.T @ h0 - v1.T @ h1) / len(v0) - WEIGHT_DECAY * w,
                    (v0 - v1).mean(0),
                    (h0 - h1).mean(0),
                )
                for weight, velocity, step in zip(weights, velocities, steps, strict=True):
                    weight += velocity.mul_(0.5 if epoch < 5 else 0.9).add_(step, alpha=learning_rate)
        data = torch.sigmoid(data @ w + c)


@use_single_thread()
def train_batched(values: np.ndarray, epochs: int) -> None:
    data, rngs = torch.from_numpy(values), np.random.default_rng(0).spawn(len(values))
    rows, settings = (
        [np.arange(N_PATIENTS)] * len(data),
        {"batch_size": BATCH_SIZE, "weight_decay": WEIGHT_DECAY},
    )
    for gaussian, learning_rate in LAYERS:
        rbms = train_rbms(
            data,
            rows,
            rngs,
            hidden=N_HIDDEN,
            gaussian=gaussian,
            epochs=epochs,
            learning_rate=learning_rate,
            notes=[],
            **settings,
        )
        data = compute_hidden_probabilities(data, rbms)


def time_batched_training(values: np.ndarray, epochs: int, workers: int) -> float:
    """Time batched training on `workers` processes, including their startup."""
    tasks = [
        partial(train_batched, values[i : i + RBMS_PER_TASK], epochs)
        for i in range(0, len(values), RBMS_PER_TASK)
    ]

    def run_all_tasks() -> None:
        for _, error in run_tasks(tasks, workers):
            if error:
                raise error

    return timeit(run_all_tasks, number=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--epochs", type=int, default=3000)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    values = rng.standard_normal((args.repeats, N_PATIENTS, N_VISIBLE), np.float32)
    batched_seconds = {
        workers: time_batched_training(values, args.epochs, workers)
        for workers in (count_available_cores(), 1)
    }
    scores, label = rng.standard_normal((300, 25_000), np.float32), rng.integers(2, size=300)
    with use_single_thread():  # more threads do not help products this small
        mrmr_seconds = timeit(lambda: select_by_mrmr(scores, label, 50), number=1)
        reference_seconds = timeit(
            lambda: [train_reference(repeat, args.epochs) for repeat in torch.from_numpy(values)], number=1
        )
    print(
        f"{args.repeats} repeats of {args.epochs} epochs: sequential training takes {reference_seconds:.1f} s"
    )
    for workers, seconds in batched_seconds.items():
        print(f"batched on {workers} core(s): {seconds:.1f} s, {reference_seconds / seconds:.1f}x")
    print(f"mRMR, 50 of 25,000 features on 300 patients: {mrmr_seconds:.2f} s")
    raise SystemExit(reference_seconds / batched_seconds[count_available_cores()] < 20 or mrmr_seconds >= 1)


if __name__ == "__main__":
    main()

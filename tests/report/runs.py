"""Synthetic run directories, in which the risk is the true log hazard plus noise."""

import hashlib

import numpy as np

from mdjl_cli.evaluation.records import RunRecord, SplitResult
from mdjl_cli.storage.run_directory import save_record, save_split
from mdjl_cli.storage.run_tables import load_run

BASE_RATE = 1 / 900


def simulate_outcomes(n, seed):
    rng = np.random.default_rng(seed)
    log_hazard = rng.standard_normal(n)
    event_time = rng.exponential(np.exp(-log_hazard) / BASE_RATE)
    censoring_time = rng.uniform(0, 4000, n)
    return np.ceil(np.minimum(event_time, censoring_time)), event_time <= censoring_time, log_hazard


def make_run(
    directory,
    model="mdjl",
    dataset="study",
    noise=1.0,
    n=120,
    n_splits=5,
    seed=0,
    cohort_seed=0,
    pooled=False,
    extras=(),
    settings=None,
    edit=lambda fields: None,
    **record_fields,
):
    """Write a synthetic run to `directory` and load it.

    `extras` may contain "curves", "horizon", "clinical" and "audit". `edit` mutates each split's fields,
    and `record_fields` overrides those of the `RunRecord`.
    """
    time, event, log_hazard = simulate_outcomes(n, cohort_seed)
    rng = np.random.default_rng(seed)
    if pooled:
        test_sets = np.array_split(rng.permutation(n), n_splits)
    else:
        test_sets = [rng.permutation(n)[: round(0.3 * n)] for _ in range(n_splits)]
    rng = np.random.default_rng([seed, *str(directory.name).encode()])
    results = []
    for split, test in enumerate(test_sets):
        train = np.setdiff1d(np.arange(n), test)
        risk = log_hazard[test] + noise * rng.standard_normal(len(test))
        fields = {"split": split, "train": train, "test": test, "risk": risk, "cutoff": 0.0, "seconds": 1.5}
        if "curves" in extras:
            grid = np.unique(time[train])
            fields |= {"log_hazard": risk / (1 + noise**2), "baseline_time": grid}
            fields["baseline_hazard"] = grid * BASE_RATE
        if "horizon" in extras:
            fields["horizon"] = 700.0
        if "clinical" in extras:
            fields["clinical_risk"] = log_hazard[test] + 3 * rng.standard_normal(len(test))
        if "audit" in extras:
            fields["epoch_risks"] = np.vstack([risk + rng.standard_normal((4, len(test))) / 2, risk])
            if split == 0:
                graph = np.exp(-abs(log_hazard[train, None] - log_hazard[train]))
                fields |= {"raw_graph": graph + rng.random(graph.shape), "learned_graph": graph}
        edit(fields)
        results.append(SplitResult(**fields))
    record = {
        "dataset": dataset,
        "model": model,
        "simulated": False,
        "settings": {"dataset": {"kind": "folder"}, "model": {}, "seed": seed, **(settings or {})},
        "inputs": {"survival.tsv": "0" * 64},
        "versions": {"mdjl": "0.1"},
        "notices": [],
        "views": {"mrna": 600, "mirna": 150},
        "covariates": ["age"] if "clinical" in extras else [],
        "time_unit": "days",
        "pooled": pooled,
        "splits_hash": [hashlib.sha256(time[test].tobytes()).hexdigest() for test in test_sets],
        "patients": [f"P{row:03d}" for row in range(n)],
        "time": time.tolist(),
        "event": event.tolist(),
    }
    record = RunRecord(**record | {"run_id": directory.name} | record_fields)
    save_record(record, directory)
    for result in results:
        save_split(result, record, directory)
    return load_run(directory)

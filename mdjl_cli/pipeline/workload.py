"""Measure the size of pending fits, and decide whether they justify worker processes.

A workload is a count of the input values that fits process. It depends on the model type and the data
size alone, and is never converted to a duration.
"""

from mdjl_cli.pipeline.spec import PipelineSpec

MIN_PASS_WORKLOAD = 400_000  # a pass over omics views has a fixed overhead, however small the data
MIN_PARALLEL_WORKLOAD = 50 * MIN_PASS_WORKLOAD


def estimate_workload(method: PipelineSpec, n_patients: int, n_fits: int) -> int:
    """Count the values that `n_fits` fits on `n_patients` process.

    One pass covers the feature matrix and a patient-by-patient matrix. A network makes one pass per epoch,
    and any other model one per fit.
    """
    n_features = sum(method.feature_counts.values())
    pass_workload = max(n_patients * (n_features + n_patients), MIN_PASS_WORKLOAD if n_features else 0)
    n_passes = 1
    if method.model.is_network:
        parameters = method.model.get_params()
        n_passes = max(min(parameters["epochs"], parameters["max_epochs"] or parameters["epochs"]), 1)
    return n_fits * n_passes * pass_workload


def needs_worker_processes(workload: int) -> bool:
    """Return whether `workload` is large enough to amortize the startup of worker processes."""
    return workload >= MIN_PARALLEL_WORKLOAD

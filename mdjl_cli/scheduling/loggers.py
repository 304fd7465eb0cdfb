"""Log finished runs to TensorBoard or MLflow: settings, metrics and training loss, and no patient's data."""

import math
import os
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.results import Run
from mdjl_cli.files import make_write_error, sanitize_name
from mdjl_cli.settings.loggers import AnyLogger, MlflowLogger, TensorBoardLogger
from mdjl_cli.settings.overrides import flatten_settings, format_override

# The other sections, such as `dataset` and `select`, can hold patient IDs or clinical values.
LOGGED_SECTIONS = ("model", "preprocess", "splits", "seed", "views", "covariates", "strata", "search")
DEFAULT_MLFLOW_DATABASE = Path("outputs/mlflow.db")
RUN_ID_TAG = "mdjl_run_id"


class Scalar(NamedTuple):
    """One value of a metric."""

    name: str
    value: float
    step: int


def require_logger(logger: AnyLogger) -> None:
    """Raise before any fit if the library of `logger` is not installed."""
    if logger.kind != "none" and find_spec(logger.kind) is None:
        raise MdjlError(
            f"logger={logger.kind} needs an extra. In mdjl's checkout, run pip install '.[{logger.kind}]'."
        )


def log_run(run: Run, logger: AnyLogger, job_name: str) -> None:
    """Log `run` unless `logger` already has it. `job_name` is its name within a sweep, or empty."""
    name = "_".join(filter(None, [run.record.dataset, run.record.model, job_name]))
    run_id = run.record.run_id or run.record.splits_hash[0]
    if isinstance(logger, TensorBoardLogger):
        directory = Path(logger.directory).expanduser() / f"{sanitize_name(name)}_{run_id[:8]}"
        try:
            _write_event_file(run, directory)
        except OSError as error:
            raise make_write_error(directory, error) from error
    elif isinstance(logger, MlflowLogger):
        _log_to_mlflow(run, logger, name, run_id)


def _collect_parameters(run: Run) -> dict[str, str]:
    sections = {key: value for key, value in run.record.settings.items() if key in LOGGED_SECTIONS}
    parameters = {"dataset": run.record.dataset} | flatten_settings(sections)
    return {key: format_override(value) for key, value in parameters.items()}


def _iter_scalars(run: Run) -> Iterator[Scalar]:
    for name, value in run.summary.select_dtypes("number").iloc[0].items():
        if math.isfinite(value):
            yield Scalar(f"summary/{name}", float(value), 0)
    for split, value in run.splits[["split", "c_index"]].dropna().itertuples(index=False):
        yield Scalar("splits/c_index", float(value), int(split))
    for split, phase, epoch, loss in run.history[["split", "phase", "epoch", "loss"]].itertuples(index=False):
        yield Scalar(f"loss/{phase}/split_{split}", float(loss), int(epoch))


def _write_event_file(run: Run, directory: Path) -> None:
    """Create `directory` by a rename, so that its existence implies a complete event file."""
    if directory.exists():
        return
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb
    from tensorboard.summary.writer.record_writer import RecordWriter

    now = time.time()
    events = [
        Event(wall_time=now, file_version="brain.Event:2"),
        Event(wall_time=now, summary=hparams_pb(_collect_parameters(run))),
    ]
    for name, value, step in _iter_scalars(run):
        summary = Summary(value=[Summary.Value(tag=name, simple_value=value)])
        events.append(Event(wall_time=now, step=step, summary=summary))
    directory.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory.parent, prefix=".") as temporary_name:
        staged = Path(temporary_name) / directory.name
        staged.mkdir()
        with (staged / f"events.out.tfevents.{int(now)}.mdjl").open("wb") as stream:
            writer = RecordWriter(stream)
            for event in events:
                writer.write(event.SerializeToString())
        staged.rename(directory)


def _log_to_mlflow(run: Run, logger: MlflowLogger, name: str, run_id: str) -> None:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # by default MLflow reports its usage
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param
    from mlflow.exceptions import MlflowException

    uri = logger.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        DEFAULT_MLFLOW_DATABASE.parent.mkdir(exist_ok=True)
        uri = f"sqlite:///{DEFAULT_MLFLOW_DATABASE.resolve()}"
    try:
        client = MlflowClient(uri)
        experiment = client.get_experiment_by_name(logger.experiment)
        experiment_id = (
            experiment.experiment_id if experiment else client.create_experiment(logger.experiment)
        )
        for earlier in client.search_runs([experiment_id], f"tags.{RUN_ID_TAG} = '{run_id}'"):
            if earlier.info.status == "FINISHED":
                return
            client.delete_run(earlier.info.run_id)  # an interrupted attempt
        mlflow_id = client.create_run(experiment_id, tags={RUN_ID_TAG: run_id}, run_name=name).info.run_id
        now = int(time.time() * 1000)
        client.log_batch(
            mlflow_id,
            metrics=[Metric(key, value, now, step) for key, value, step in _iter_scalars(run)],
            params=[Param(key, value) for key, value in _collect_parameters(run).items()],
        )
        client.set_terminated(mlflow_id)
    except MlflowException as error:
        raise MdjlError(
            f"MLflow rejected the run ({str(error).splitlines()[0]}). Check logger.tracking_uri and repeat "
            "the command; finished splits are kept."
        ) from error

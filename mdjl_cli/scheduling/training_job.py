"""The job behind `train`: fit a pipeline on every split of a cohort, and store the results."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import yaml
from joblib import hash as content_hash

from mdjl_cli import __version__
from mdjl_cli.cohort import Cohort
from mdjl_cli.compute.resources import get_available_memory
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.design_columns import collect_design_fields, resolve_calibration
from mdjl_cli.evaluation.model_selection.refit_task import SUBSET_FRACTIONS, RefitTask
from mdjl_cli.evaluation.model_selection.search import create_search
from mdjl_cli.evaluation.model_selection.split_task import SplitTask, prepared_splits
from mdjl_cli.evaluation.model_selection.splits import (
    collect_split_notices,
    describe_splits,
    get_group_labels,
    make_splits,
)
from mdjl_cli.evaluation.model_selection.tuning import TUNING_FOLDS
from mdjl_cli.evaluation.permutations import assign_permutation_blocks, collect_permutation_notices
from mdjl_cli.evaluation.records import RunRecord, SplitResult, hash_splits
from mdjl_cli.evaluation.results import Run
from mdjl_cli.files import write_text
from mdjl_cli.pipeline.fitting import N_REFITS
from mdjl_cli.pipeline.spec import PipelineSpec, get_library_versions, serialize_settings
from mdjl_cli.pipeline.workload import estimate_workload
from mdjl_cli.report.presentation import require_reference_levels, use_presentation
from mdjl_cli.scheduling.job import Job
from mdjl_cli.settings.commands.training import TrainSettings
from mdjl_cli.settings.overrides import flatten_settings, with_setting
from mdjl_cli.settings.tuning import SearchSpace
from mdjl_cli.storage import run_directory
from mdjl_cli.storage.checked_json import hash_json
from mdjl_cli.storage.format_1.run import migrate_splits
from mdjl_cli.storage.output_directory import lock_output_directory
from mdjl_cli.storage.run_tables import write_tables

HOST_COPIES = 4  # copies of a split's data in host memory while its network is on a GPU
MAX_TASK_BYTES = 512e6  # limit on the preprocessed data of one CPU task


@dataclass(frozen=True)
class RunRequest:
    """The description of one run.

    Attributes:
        candidates: the run's settings; for a tuned run, those of each grid point.
        tuned: for a tuned run, each candidate's value of each tuned setting.
        search_space: for a tuned run, the space that `candidates` come from.
    """

    candidates: list[TrainSettings]
    tuned: list[dict[str, str]] = field(default_factory=list)
    search_space: SearchSpace | None = None

    @property
    def settings(self) -> TrainSettings:
        """The settings that all candidates share: data, splits and output."""
        return self.candidates[0]

    def with_workers(self, workers: int | None) -> Self:
        """Return a copy in which `workers` is the default of the `workers` setting."""
        update = {"workers": self.settings.workers or workers}
        return replace(self, candidates=[settings.model_copy(update=update) for settings in self.candidates])

    def create_job(self, cohort: Cohort, trains_locally: bool) -> TrainingJob:
        """Validate the settings against `cohort` and construct the job."""
        return TrainingJob(self, cohort, trains_locally)


class TrainingJob(Job[Run]):
    """The fits of one run, one per split. The constructor validates the settings and writes nothing.

    Attributes:
        record: the run's stored metadata.
        results: the finished splits, by index.
    """

    output_kind = "run"
    request: RunRequest

    def __init__(self, request: RunRequest, cohort: Cohort, trains_locally: bool = True) -> None:
        settings = request.settings
        self.request, self.cohort = request, cohort
        require_reference_levels(settings, cohort.patients.clinical_for_display)
        self.methods = [
            PipelineSpec.from_settings(candidate, cohort, trains_locally) for candidate in request.candidates
        ]
        for method in self.methods:
            method.model.check_evaluation()
        self.splits = make_splits(cohort, settings.splits, settings.seed)
        self.pooled = settings.splits.kind == "pooled"
        self.split_check = describe_splits(cohort, self.splits, self.pooled)
        self.summary = f"{cohort.data_check.short}\n{self.split_check}"
        has_network = any(method.model.is_network for method in self.methods)
        calibrates_by_default = not has_network and not self.pooled
        self.calibrate = resolve_calibration(settings, cohort, calibrates_by_default)
        self._n_train = max(len(split.train) for split in self.splits)
        self._splits_per_task = self._choose_splits_per_task()
        self.fit_workload = self._estimate_split_workload()
        self.max_workers = self._compute_max_workers() if trains_locally else 1
        self.identity, self.record = self._build_record()
        self.results: dict[int, SplitResult] = {}

    @contextmanager
    def open_directory(self, directory: Path) -> Iterator[None]:
        """Lock `directory`, and load the splits that an earlier attempt finished."""
        with lock_output_directory(directory, self.output_kind, self.identity):
            self.output_directory = directory
            if (directory / run_directory.RECORD_FILE).exists():
                stored = run_directory.load_record(directory)
                self.record = replace(stored, treatment_reference=self.record.treatment_reference)
                if self.record != stored:  # reference_levels is not part of a run's identity
                    run_directory.save_record(self.record, directory)
            else:
                self._initialize_directory(directory)
            for split in self.splits:
                if run_directory.get_split_path(directory, split.index).exists():
                    self.results[split.index] = run_directory.load_split(self.record, directory, split.index)
            if self.n_pending and (stored_version := self.record.versions["mdjl"]) != __version__:
                raise MdjlError(
                    f"mdjl {stored_version} started the run in {directory}, and this is mdjl "
                    f"{__version__}. Finish it with that version, or choose another output_dir."
                )
            yield

    @property
    def notices(self) -> list[str]:
        return self.record.notices

    @property
    def n_pending(self) -> int:
        return len(self.splits) - len(self.results)

    @property
    def n_finished(self) -> int:
        return len(self.results)

    @cached_property
    def data_key(self) -> str:
        """A hash that is equal for jobs with identical preprocessed splits."""
        data = {key: value for key, value in self.identity.items() if key != "model"}
        return content_hash([data, [method.preprocessor for method in self.methods]])

    def create_tasks(self, shares_data: bool) -> list[SplitTask] | list[RefitTask]:
        """Group splits by index, so that a resumed run computes exactly what an uninterrupted one does."""
        starts = range(0, len(self.splits), self._splits_per_task)
        groups = [self.splits[start : start + self._splits_per_task] for start in starts]
        tasks = [
            SplitTask(
                self.cohort.patients,
                self.cohort.outcomes,
                group,
                self.methods,
                self.request.settings.seed,
                pooled=self.pooled,
                calibrate=self.calibrate,
                risk_groups=self.request.settings.risk_groups,
                audit=self.request.settings.audit,
                search=create_search(self.request.search_space, self.cohort),
                shared_key=self.data_key if shares_data and len(self.methods) == 1 else None,
            )
            for group in groups
            if any(split.index not in self.results for split in group)
        ]
        settings = self.request.settings
        if not settings.permutations and not settings.learning_curve:
            return tasks
        group_tests = [split.test for split in self.splits if split.name is not None]
        blocks = assign_permutation_blocks(self.cohort.outcomes, group_tests)
        return [RefitTask(task, settings.permutations, blocks, settings.learning_curve) for task in tasks]

    def store_results(self, results: list[SplitResult]) -> list[int]:
        """Store the results of unfinished splits, and return their indices."""
        new_results = [result for result in results if result.split not in self.results]
        for result in new_results:
            if self.output_directory:
                run_directory.save_split(result, self.record, self.output_directory)
            self.results[result.split] = result
        return [result.split for result in new_results]

    def format_fits(self, indices: list[int]) -> str:
        if self.record.split_names:
            return f"group {', '.join(self.record.split_names[index] for index in indices)}"
        return f"splits {indices[0]}-{indices[-1]}" if len(indices) > 1 else f"split {indices[0]}"

    def finish(self) -> Run:
        """Assemble and write the run. Splits that another process fitted are loaded from disk."""
        if self.output_directory and self.n_pending:
            results = run_directory.load_splits(self.record, self.output_directory)
        else:
            results = [self.results[split.index] for split in self.splits]
            results = migrate_splits(results, self.record.pooled)
        run = Run.from_results(self.record, results, self.output_directory)
        if self.output_directory:
            write_tables(run, self.output_directory)
            if self.request.settings.report:
                from mdjl_cli.report.run_report import write_run_report

                with use_presentation(self.request.settings):
                    write_run_report(run, self.cohort.patients)
        return run

    def clear_cache(self) -> None:
        prepared_splits.clear()

    def _estimate_split_workload(self) -> int:
        workload = sum(estimate_workload(method, self._n_train, 1) for method in self.methods)
        n_final_fits = 1 + N_REFITS if self.calibrate else 1
        n_tuning_fits = TUNING_FOLDS if len(self.methods) > 1 else 0
        settings = self.request.settings
        n_refits = settings.permutations + len(SUBSET_FRACTIONS) * settings.learning_curve
        n_final_fits, n_tuning_fits = n_final_fits + n_refits, n_tuning_fits * (1 + n_refits)
        return n_final_fits * workload // len(self.methods) + n_tuning_fits * workload

    def _choose_splits_per_task(self) -> int:
        method, n_splits = self.methods[0], len(self.splits)
        if len(self.methods) > 1:
            return 1
        if self.on_gpu:
            from mdjl_cli.compute.devices import get_device_memory
            from mdjl_cli.models.network import Network

            assert isinstance(method.model, Network), "only networks train on a GPU"
            gpu_bytes = method.model.estimate_gpu_memory(self._n_train, list(method.feature_counts.values()))
            host_bytes = HOST_COPIES * method.count_input_bytes(len(self.cohort))
            max_splits = int(
                min(
                    get_device_memory(method.device) // gpu_bytes,
                    get_available_memory() // max(host_bytes, 1),
                )
            )
        else:
            by_memory = int(MAX_TASK_BYTES // max(method.count_input_bytes(len(self.cohort)), 1))
            max_splits = min(method.model.stack_size, by_memory, math.ceil(n_splits / 2))
        n_tasks = math.ceil(n_splits / max(max_splits, 1))
        return math.ceil(n_splits / n_tasks)

    def _compute_max_workers(self) -> int:
        stack_size = self._splits_per_task if len(self.methods) == 1 else TUNING_FOLDS
        stack_size = 1 if self.on_gpu else stack_size  # the other fits are in GPU memory
        requested = self.request.settings.workers
        return min(
            method.compute_max_workers(self.cohort.patients, self._n_train, stack_size, requested)
            for method in self.methods
        )

    def _build_record(self) -> tuple[dict[str, Any], RunRecord]:
        cohort, settings, methods = self.cohort, self.request.settings, self.methods
        result_settings = _merge_settings(methods)
        if (space := self.request.search_space) and space.n_trials:
            result_settings = result_settings | {"tune_trials": space.n_trials, "search": space.labels}
        inputs = {name: sha256 for method in methods for name, sha256 in method.inputs.items()}
        hashes = [split.compute_digest(cohort) for split in self.splits]
        identity = result_settings | {"inputs": inputs | {"splits": hash_splits(hashes)}}
        notices = [*cohort.data_check.notices, *collect_split_notices(cohort, self.splits, settings.splits)]
        notices += collect_permutation_notices(settings.permutations)
        notices += dict.fromkeys(notice for method in methods for notice in method.notices)
        clinical = cohort.patients.clinical_for_display.astype(object)
        record = RunRecord(
            dataset=cohort.name,
            model=_format_model_name(methods),
            simulated=cohort.simulated,
            settings=result_settings,
            inputs=inputs,
            versions=get_library_versions(),
            notices=notices,
            views={view: width for method in methods for view, width in method.feature_counts.items()},
            covariates=list(clinical),
            time_unit=cohort.outcomes.unit,
            pooled=self.pooled,
            splits_hash=hashes,
            patients=cohort.patients.ids.tolist(),
            time=cohort.outcomes.time.tolist(),
            event=cohort.outcomes.event.tolist(),
            run_id=hash_json(identity),
            endpoint=cohort.outcomes.endpoint,
            flow=cohort.data_check.flow,
            clinical={
                str(name): values.where(pd.notna(values), None).tolist() for name, values in clinical.items()
            },
            subgroups={
                column: get_group_labels(cohort.patients, column, "subgroups").tolist()
                for column in settings.subgroups
            },
            split_names=[split.name for split in self.splits if split.name is not None],
            candidates=self.request.tuned,
            **collect_design_fields(cohort, settings),
        )
        return identity, record

    def _initialize_directory(self, directory: Path) -> None:
        config = serialize_settings(self.request.settings) | self.cohort.settings.model_dump(mode="json")
        config["model"] = self.record.settings["model"]
        write_text(directory / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        write_text(directory / "data_check.txt", f"{self.cohort.data_check.long}\n\n{self.split_check}\n")
        run_directory.save_record(self.record, directory)


def _format_model_name(methods: list[PipelineSpec]) -> str:
    names = "_or_".join(dict.fromkeys(method.name for method in methods))
    return f"tuned_{names}" if len(methods) > 1 else names


def _merge_settings(methods: list[PipelineSpec]) -> dict[str, Any]:
    """Return the settings that all candidates share, with their differences under the key `tune`."""
    if len(methods) == 1:
        return methods[0].settings
    flat = [flatten_settings(method.settings) for method in methods]
    shared = [
        key
        for key, value in flat[0].items()
        if all(key in candidate and candidate[key] == value for candidate in flat)
    ]
    settings: dict[str, Any] = {"model": {}}
    for key in shared:
        settings = with_setting(settings, key, flat[0][key])
    return settings | {
        "tune": [{key: candidate[key] for key in candidate if key not in shared} for candidate in flat]
    }

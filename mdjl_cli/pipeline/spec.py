"""The specification of an unfitted pipeline, validated against a cohort before any fit starts."""

import hashlib
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from mdjl_cli import __version__
from mdjl_cli.cohort import Cohort
from mdjl_cli.compute.resources import count_available_cores, get_available_memory, require_memory
from mdjl_cli.errors import MdjlError
from mdjl_cli.files import hash_file
from mdjl_cli.formatting import truncate_list
from mdjl_cli.models.base import Model
from mdjl_cli.models.factory import build_model, describe_model, get_model_name
from mdjl_cli.models.linear.synonyms import set_synonyms
from mdjl_cli.patients import Patients
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.settings.data import DataSettings
from mdjl_cli.settings.schema import Settings

PROCESS_BYTES = 0.5e9  # a worker with its libraries loaded
MAX_LISTED_COLUMNS = 30
LIBRARIES = (
    "torch",
    "torch-geometric",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "lifelines",
    "hydra-core",
)
# Top-level settings, by the parameter that they set in every model that has it.
SHARED_PARAMETERS = {"max_epochs": "epochs", "fusion": "fusion", "precision": "precision"}
# The parameters that hold data, with the settings that provide it.
DATA_PARAMETERS = {"evidence": "prior= or borrow=", "synonyms": "feature_map="}
# Settings that specify locations or execution, or that are recorded as model parameters.
EXECUTION_SETTINGS = {
    "output_dir",
    "overwrite",
    "figures",
    "labels",
    "reference_levels",
    "logger",
    "data_dir",
    "workers",
    "device",
    "report",
    "tune",
    "model",
    "fusion",
    "precision",
}
FILE_SETTINGS = ("prior", "borrow", "feature_map")


def get_library_versions() -> dict[str, str]:
    """Return the versions of mdjl, Python and the libraries that affect results."""
    libraries = {name: version(name) for name in LIBRARIES}
    return {"mdjl": __version__, "python": platform.python_version(), **libraries}


def configure_model(settings: MethodSettings) -> tuple[str, Model]:
    """Return the model's display name, and the unfitted model with its top-level settings applied."""
    for parameter, source in DATA_PARAMETERS.items():
        if parameter in settings.model:
            raise MdjlError(f"model.{parameter} is not a setting. It comes from {source}.")
    model = build_model(settings.model)
    parameters = model.get_params()
    for parameter, setting in SHARED_PARAMETERS.items():
        is_applicable = parameter in parameters and parameter not in settings.model
        if is_applicable and setting in settings.model_fields_set:
            model.set_params(**{parameter: getattr(settings, setting)})
    return str(settings.model.get("name") or get_model_name(model)), model.clone_unfitted()


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """Serialize any command's `settings` to JSON values, with every parameter of its model."""
    content = settings.model_dump(mode="json", exclude={"model"}, fallback=repr)
    if isinstance(settings, MethodSettings):
        name, model = configure_model(settings)
        content["model"] = {"name": name, **describe_model(model)}
    return content


@dataclass(frozen=True)
class PipelineSpec:
    """An unfitted pipeline, which a run evaluates and a bundle stores once fitted.

    Attributes:
        name: the model's display name.
        device: the training device; the CPU for every model but a network.
        device_reason: the message that explains the choice of `device`, or empty.
        feature_counts: the feature count per view after preprocessing.
        notices: warnings about the settings.
        settings: the result-affecting settings as JSON values, without paths, device or worker count.
        inputs: the SHA-256 of each training input, by name.
    """

    name: str
    preprocessor: Preprocessor
    model: Model
    device: str
    device_reason: str
    feature_counts: dict[str, int]
    notices: list[str]
    settings: dict[str, Any]
    inputs: dict[str, str]

    @classmethod
    def from_settings(cls, settings: MethodSettings, cohort: Cohort, trains_locally: bool = True) -> Self:
        """Build the specification, and raise if it cannot be fitted to `cohort`.

        Args:
            settings: the data settings among them are ignored in favour of `cohort.settings`.
            cohort: used for validation only; nothing is estimated from its values or outcomes.
            trains_locally: false if another machine trains the model, so that local GPUs are irrelevant.
        """
        name, model = configure_model(settings)
        model.check_design(cohort.outcomes, name, cohort.patients.cohorts)
        feature_map_hashes = set_synonyms(
            model, cohort.patients.features, settings.feature_map, cohort.settings.data_dir
        )
        preprocessor = _build_preprocessor(settings, cohort.patients, name, model)
        widths = preprocessor.count_output_features(cohort.patients)
        if len(widths) < model.min_views:
            alternatives = (
                "comd, ridge_cox, lasso_cox, ensemble, deepsurv or dbn" if widths else "clinical_cox"
            )
            raise MdjlError(
                f"model={name} needs at least {model.min_views} view(s), and has {len(widths)}. "
                f"Add a view, or use model={alternatives}."
            )
        device, reason = _choose_device(settings.device.name, model) if trains_locally else ("cpu", "")
        notices = model.get_parameter_warnings(len(widths))
        inputs = cohort.data_check.inputs | _hash_model_files(model) | feature_map_hashes
        if (competing := cohort.outcomes.competing) is not None:
            # They can be detected without a setting, and a stored run that censored them must not be reused.
            inputs["competing events"] = hashlib.sha256(competing.tobytes()).hexdigest()
        if evidence := _load_evidence(settings, cohort, name, model):
            model.set_params(evidence=evidence)
            notices = [*notices, *evidence.notices]
            inputs |= evidence.inputs
        result_settings = _select_result_settings(settings, cohort) | {
            "model": {"name": name, **describe_model(model)}
        }
        return cls(name, preprocessor, model, device, reason, widths, notices, result_settings, inputs)

    def count_input_bytes(self, n_patients: int) -> int:
        """Return the bytes of one copy of the inputs of `n_patients`."""
        return 4 * n_patients * sum(self.feature_counts.values())

    def estimate_memory(self, n_patients: int) -> float:
        """Estimate the peak bytes of one fit on `n_patients`, including two copies of its inputs."""
        model_bytes = self.model.estimate_memory(n_patients, list(self.feature_counts.values()))
        return model_bytes + 2 * self.count_input_bytes(n_patients)

    def compute_max_workers(
        self, patients: Patients, n_train: int, stack_size: int, requested: int | None
    ) -> int:
        """Return the worker count that memory and cores allow. Raise if one worker exceeds the memory.

        Args:
            patients: the whole cohort, which is copied to each worker.
            n_train: the training patients of one fit.
            stack_size: the fits that one worker holds at once.
            requested: the `workers` setting.
        """
        fit_bytes = stack_size * self.estimate_memory(n_train)
        require_memory(
            fit_bytes, f"One fit on {n_train} patients and {sum(self.feature_counts.values())} features"
        )
        cohort_bytes = sum(values.nbytes for values in patients.views.values())
        by_memory = int(get_available_memory() // (PROCESS_BYTES + cohort_bytes + fit_bytes))
        return max(1, min(requested or count_available_cores(), by_memory))


def _build_preprocessor(
    settings: MethodSettings, patients: Patients, name: str, model: Model
) -> Preprocessor:
    preprocessor = Preprocessor.from_settings(settings.preprocess, list(patients.views))
    preprocessor.metadata_columns = model.get_metadata_columns()
    for column in preprocessor.metadata_columns:
        require_metadata(patients, column, f"model={name}")
    preprocessor = model.adapt_preprocessor(preprocessor, patients)
    has_inputs = preprocessor.scalers or preprocessor.metadata_columns or len(patients.clinical.columns)
    if model.min_views == 0 and not has_inputs:
        raise MdjlError(f"model={name} needs covariates, for example 'covariates=[age,stage]'.")
    return preprocessor


def _load_evidence(settings: MethodSettings, cohort: Cohort, name: str, model: Model) -> Any:
    """Load the prior information that `prior` and `borrow` specify; None if neither is set."""
    if settings.prior is None and not settings.borrow:
        return None
    if "evidence" not in model.get_params():
        raise MdjlError(f"model={name} cannot use prior or borrow. Use model=ensemble or model=signature.")
    from mdjl_cli.evidence import load_evidence

    return load_evidence(settings, cohort, cohort.settings)


def _hash_model_files(model: Model) -> dict[str, str]:
    hashes = {}
    for path in (Path(name).expanduser() for name in model.get_input_files()):
        try:
            hashes[f"{path.name} (of the model)"] = hash_file(path)
        except OSError as error:
            raise MdjlError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    return hashes


def require_metadata(patients: Patients, column: str, setting: str) -> None:
    """Raise if `patients` has no clinical `column`. `setting` is the setting that requires it."""
    if column not in patients.metadata:
        valid_names = truncate_list([str(name) for name in patients.metadata], MAX_LISTED_COLUMNS) or "none"
        raise MdjlError(
            f"{setting} needs the clinical column {column}, which is absent or leaks the outcome. "
            f"Choose from: {valid_names}."
        )


def _choose_device(requested: str, model: Model) -> tuple[str, str]:
    if not model.is_network:
        return "cpu", ""
    from mdjl_cli.compute.devices import choose_device

    choice = choose_device(requested)
    return choice.name, choice.reason


def _select_result_settings(settings: MethodSettings, cohort: Cohort) -> dict[str, Any]:
    data = cohort.settings.model_dump(
        mode="json", include=DataSettings.model_fields.keys() - EXECUTION_SETTINGS
    )
    result_settings = data | settings.model_dump(mode="json", exclude=EXECUTION_SETTINGS | set(data))
    if result_settings["risk_groups"] == 2:  # runs that do not record the setting have two groups
        del result_settings["risk_groups"]
    if result_settings.get("permutations") == 0:  # stored runs without the setting remain reusable
        del result_settings["permutations"]
    for location in ("path", "url"):
        result_settings["dataset"].pop(location, None)
    if result_settings.get("splits", {}).get("file"):
        result_settings["splits"]["file"] = True  # its content is hashed among the inputs, like FILE_SETTINGS
    for key in FILE_SETTINGS:
        if isinstance(paths := result_settings[key], list):
            result_settings[key] = [Path(path).name for path in paths]
        elif paths:
            result_settings[key] = Path(paths).name
    return result_settings

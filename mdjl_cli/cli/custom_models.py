"""Load a custom estimator that a YAML file specifies with Hydra's `_target_`."""

from pathlib import Path
from typing import Any

import yaml
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import truncate_text

YAML_SUFFIXES = (".yaml", ".yml")
MAX_REASON_LENGTH = 300


def load_model_file(choice: Any, config_dir: Path | None) -> dict[str, Any] | None:
    """Load the settings of `model=FILE.yaml`, or of `model=NAME` in `config_dir`; otherwise return None."""
    if not isinstance(choice, str):
        return None
    if choice.endswith(YAML_SUFFIXES):
        path = Path(choice).expanduser()
    elif config_dir and (config_dir / "model" / f"{choice}.yaml").exists():
        path = config_dir / "model" / f"{choice}.yaml"
    else:
        return None
    try:
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        reason = truncate_text(" ".join(str(error).split()), MAX_REASON_LENGTH)
        raise MdjlError(f"Cannot read {path}: {reason}. Correct the YAML file.") from None
    if not isinstance(content, dict) or not {"_target_", "estimator"} & content.keys():
        raise MdjlError(f"{path} must name a class, as in '_target_: sksurv.ensemble.RandomSurvivalForest'.")
    return {"name": path.stem, **content}


def instantiate_model(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the `model` section with the estimator that its `_target_` and parameters specify."""
    from hydra.utils import instantiate

    arguments = {key: value for key, value in settings.items() if key != "name"}
    try:
        estimator = instantiate(arguments, _convert_="all")
    except (HydraException, OmegaConfBaseException) as error:
        reason = truncate_text(" ".join(str(error.__cause__ or error).split()), MAX_REASON_LENGTH)
        raise MdjlError(
            f"Cannot instantiate the model {settings['_target_']}: {reason} Check its parameters, and "
            "that its package is installed or its directory is on PYTHONPATH."
        ) from None
    return {"name": settings.get("name"), "estimator": estimator}

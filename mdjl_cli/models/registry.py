"""The names that identify models in settings and bundles. They are stable when a class moves."""

import pkgutil
from typing import TYPE_CHECKING

from mdjl_cli.errors import MdjlError

if TYPE_CHECKING:
    from mdjl_cli.models.base import Model

# Imported on demand, so that only networks load PyTorch.
ESTIMATORS = {
    "clinical_cox": "linear.cox:ClinicalCox",
    "ridge_cox": "linear.cox:RidgeCox",
    "lasso_cox": "linear.cox:LassoCox",
    "signature": "linear.signature:Signature",
    "score": "linear.score:Score",
    "mkl_cox": "kernel.mkl_cox:MklCox",
    "svm": "kernel.svm:Svm",
    "ensemble": "ensemble.model:Ensemble",
    "mdjl": "mdjl.model:Mdjl",
    "dbn": "dbn.model:Dbn",
    "crossae": "baselines.crossae:CrossAe",
    "deepsurv": "baselines.deepsurv:DeepSurv",
    "dlmr": "baselines.dlmr:Dlmr",
    "mdnnmd": "baselines.mdnnmd:Mdnnmd",
    "vaecox": "baselines.vaecox:VaeCox",
}


def load_estimator_class(name: str) -> type[Model]:
    """Import and return the model class that is registered as `name`."""
    if name not in list(ESTIMATORS):
        raise MdjlError(
            f"{name} is not a model of this version of mdjl. Choose from: {', '.join(ESTIMATORS)}."
        )
    return pkgutil.resolve_name(f"{__package__}.{ESTIMATORS[name]}")


def get_registry_name(model: object) -> str | None:
    """Return the registry name of `model`, or None if its exact class is not registered."""
    import_path = f"{type(model).__module__}:{type(model).__qualname__}"
    return next(
        (
            name
            for name, relative_path in ESTIMATORS.items()
            if f"{__package__}.{relative_path}" == import_path
        ),
        None,
    )

"""Small configurations of every network, for fast tests."""

from mdjl_cli.models.registry import get_registry_name
from tests.models.helpers import MODELS, create_model

NETWORKS = [name for name in MODELS if create_model(name).is_network]
SMALL_PARAMETERS = {
    "mdjl": {"encoder": [20, 16], "head": [6, 5], "fusion": {"K": 5, "T": 2}},
    "crossae": {"components": 6, "hidden": 8, "code": 4, "batch_size": 16},
    "dbn": {"features": 8, "mirna_features": 5, "hidden": 4, "batch_size": 10},
    "deepsurv": {"hidden": [8, 4]},
    "dlmr": {"width": 6, "highway_layers": 2},
    "mdnnmd": {"features": 8, "hidden": [8, 4]},
    "vaecox": {"hidden": 8, "code": 4},
}


def create_small_model(name, epochs, **parameters):
    return create_model(
        name, max_epochs=epochs, **SMALL_PARAMETERS[get_registry_name(create_model(name))] | parameters
    )

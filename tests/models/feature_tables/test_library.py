import json

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.models.factory import build_model
from mdjl_cli.models.linear.signature_library import expand_signatures
from mdjl_cli.models.linear.synonyms import set_synonyms
from tests.models.linear.pipelines import fit_pipeline

SCORE_PARAMETERS = ("weights", "signature", "allow_missing")
LIBRARY = pd.DataFrame(
    {
        "signature": ["Li 2019", "Li 2019", "Wu 2021", "Wu 2021"],
        "gene": ["planted_up_0", "NOISE_30", "planted_up_0", "TP53"],
        "coef": [0.5, -2.0, 1.5, 1.0],
    }
)


@pytest.fixture(params=["directory", "file", "frame"])
def library(request, tmp_path):
    if request.param == "frame":
        return LIBRARY
    if request.param == "file":
        LIBRARY.to_csv(tmp_path / "library.csv")
        return tmp_path / "library.csv"
    (tmp_path / "README.md").write_text("Published signatures.")
    for name, rows in LIBRARY.groupby("signature"):
        rows[["gene", "coef"]].to_csv(tmp_path / f"{name}.tsv", sep="\t", index=False)
    return tmp_path


def test_library_expands_into_one_score_per_signature(library):
    study = simulate(30, {"mrna": 40})
    values = study.patients.views["mrna"]
    expected = {
        "Li 2019": (0.5 * values[:, 0] - 2 * values[:, 30], (2, 2)),
        "Wu 2021": (1.5 * values[:, 0], (1, 2)),
    }
    signatures = json.loads(json.dumps(expand_signatures({"name": "score", "weights": library})))
    assert list(signatures) == list(expected)
    for name, settings in signatures.items():
        model = build_model(settings)
        set_synonyms(model, study.patients.features, None, None)
        fit = fit_pipeline(study, "score", **{key: settings[key] for key in SCORE_PARAMETERS})
        np.testing.assert_allclose(fit.predict_risk(study.patients), expected[name][0], atol=1e-5)
        assert model.count_matched_features(study.patients.features) == expected[name][1]


def test_library_requires_a_valid_signature_name(library):
    study = simulate(30, {"mrna": 40})
    with pytest.raises(MdjlError, match=r"has 2 signatures.*model.signature=NAME"):
        fit_pipeline(study, "score", weights=library)
    with pytest.raises(MdjlError, match="Choose from: Li 2019, Wu 2021"):
        fit_pipeline(study, "score", weights=library, signature="Xu")


@pytest.mark.parametrize("settings", [{"name": "ridge_cox"}, {"name": "score", "weights": LIBRARY[:2]}])
def test_single_model_is_not_expanded(settings):
    assert expand_signatures(settings) == {}

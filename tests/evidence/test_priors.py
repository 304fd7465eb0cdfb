import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from mdjl_cli.errors import MdjlError
from mdjl_cli.evidence import pan_cancer
from mdjl_cli.settings.evidence import EvidenceSettings
from tests.evidence.studies import (
    GENES,
    as_cohort,
    fit_ensemble,
    load_test_evidence,
    simulate_cohort,
    simulate_tables,
)

Z = pd.Series(np.random.default_rng(0).standard_normal(len(GENES)).round(3), GENES, name="study")


@pytest.fixture(scope="module")
def target():
    return simulate_cohort(40, seed=0)


def test_evidence_is_none_without_sources(target):
    assert load_test_evidence(target) is None
    with pytest.raises(MdjlError, match="need a prior"):
        load_test_evidence(target, prior_views="mrna")


def test_prior_file_is_matched_by_feature_name(target, tmp_path):
    path = tmp_path / "z.csv"
    path.write_text("gene,a,title,b\nG7,2.5,p53,NA\nother,1,,1\nG3,-1,x,0.5\nG3,-2,x,\n")
    evidence = load_test_evidence(target, prior=path)
    actual = evidence.prior.z_scores["mrna"].dropna(how="all")
    expected = pd.DataFrame({"a": [-1.5, 2.5], "b": [0.5, np.nan]}, ["G3", "G7"])
    np.testing.assert_array_equal(actual.loc[expected.index], expected)
    assert len(actual) == 2
    assert "2 of 400 features matched" in evidence.notices[0]
    path.write_text("gene,a,b\nG7,2.6,NA\nother,1,1\nG3,-1,0.5\nG3,-2,\n")
    assert load_test_evidence(target, prior=path).inputs["prior/z.csv"] != evidence.inputs["prior/z.csv"]


def test_a_ranked_list_without_a_header_keeps_its_first_gene(target, tmp_path):
    path = tmp_path / "genes.rnk"
    path.write_text("G7\t2.5\nG3\t-1\n")
    actual = load_test_evidence(target, prior=path).prior.z_scores["mrna"]["source 1"].dropna()
    assert actual.to_dict() == {"G3": -1, "G7": 2.5}


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (Z.abs() / 10, "as p-values do"),
        (np.exp(Z / 5), "as hazard ratios are"),
        (Z.rank() * 100, "such as IDs"),
        (Z.astype(str) + "*", "has no values"),
        (Z / (Z > 0), "not a finite number"),
        (Z * np.nan, "has no values"),
        (pd.concat([Z, Z], axis=1), "two columns study"),
        (Z.add_prefix("probe"), "feature_map=hgnc"),
        ("absent.tsv", "no file absent.tsv"),
    ],
)
def test_invalid_prior_table_is_rejected(target, prior, message):
    with pytest.raises(MdjlError, match=message):
        load_test_evidence(target, prior=prior)


def test_prior_applies_to_one_of_the_views_with_shared_feature_names():
    values, time = simulate_tables(40, seed=0)
    other_values = simulate_tables(40, seed=1, prefix="S0P")[0]
    assert list(
        load_test_evidence(as_cohort(values, time, methylation=other_values), prior=Z).prior.z_scores
    ) == ["mrna"]
    ambiguous = as_cohort(values, time, rnaseq=other_values)
    with pytest.raises(MdjlError, match="prior_views="):
        load_test_evidence(ambiguous, prior=Z)
    assert list(load_test_evidence(ambiguous, prior=Z, prior_views="rnaseq").prior.z_scores) == ["rnaseq"]
    disjoint = as_cohort(values.iloc[:, :200], time, protein=other_values.iloc[:, 200:])
    assert set(load_test_evidence(disjoint, prior=Z).prior.z_scores) == {"mrna", "protein"}


def test_settings_with_objects_serialize_to_json(target):
    recorded = EvidenceSettings.from_values({"prior": Z, "borrow": [target, "gbm", "gbm"]}).model_dump(
        mode="json"
    )
    assert (recorded["prior"], recorded["borrow"]) == ("table", ["target", "gbm"])


def test_pan_cancer_file_with_a_checksum_mismatch_is_rejected(tmp_path):
    path = tmp_path / "oncolnc/mrna/cox/BLCA/coeffs_pvalues.txt"
    path.parent.mkdir(parents=True)
    path.write_text("1\t0.5\t0.01\n")
    with pytest.raises(MdjlError, match="Checksum mismatch"):
        pan_cancer.load_pan_cancer_z_scores(str(tmp_path))


def test_pan_cancer_prior_drops_the_study_of_a_tcga_cohort(real_data):
    reference = real_data / "reference"
    kirc = load(real_data / "cohorts/kirc", views=["mrna"])
    settings = {"prior": "pan_cancer", "data_dir": reference, "feature_map": reference / "hgnc.tsv.gz"}
    with pytest.raises(MdjlError, match="has TCGA barcodes"):
        load_test_evidence(kirc, **settings)

    evidence = load_test_evidence(
        kirc, **settings, tcga_cancer="LUAD"
    )  # wrong, so the leakage test must detect KIRC
    assert fit_ensemble(kirc, evidence).sources_[0]["dropped"] == ["KIRC"]

    z_scores = evidence.prior.z_scores["mrna"]
    converted = pd.read_csv(reference / "oncolnc_mrna_z.tsv.gz", sep="\t", index_col=0)
    differences = (z_scores - converted).stack().dropna().abs()
    assert len(differences) > 20_000
    assert (differences < 0.01).mean() > 0.999


@pytest.mark.parametrize(
    "text",
    [
        '"","gene","z"\n"1","G7",2.5\n"2","G3",-1\n',
        '"","probe","z"\n"12","G7",2.5\n"5","G3",-1\n',
        "X,gene,z\n12,G7,2.5\n5,G3,-1\n",
        "Meta-analysis\n\nGENE;z\ng7;2,5\ng3;-1\n",
        "gene,z\nG7,2.5\nG3,-1\nG9,\nTotal,1.5\n",
        "gene,entrez_id,coef,exp(coef),se(coef),z,Pr(>|z|)\nG7,7157,0.5,1.65,0.2,2.5,0.01\nG3,2099,-0.1,0.9,0.1,-1,0.3\n",
    ],
)
def test_prior_is_independent_of_the_table_layout(target, tmp_path, text):
    (tmp_path / "z.csv").write_text(text)
    z_scores = load_test_evidence(target, prior=tmp_path / "z.csv").prior.z_scores["mrna"].dropna()
    assert z_scores.to_dict() == {"z": {"G3": -1, "G7": 2.5}}


def test_prior_dataframe_may_have_its_features_in_a_column(target):
    in_column, in_index = (
        load_test_evidence(target, prior=table).prior.z_scores["mrna"] for table in (Z.reset_index(), Z)
    )
    pd.testing.assert_frame_equal(in_column, in_index)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"HR": np.exp(Z[:3])}, "holds ratios"),
        ({"a": np.exp(Z[:10] / 3)}, "as hazard"),
        ({"a": Z[:10].abs() / 9}, "as p-values"),
        ({"logHR": Z[:3], "p.value": 0.01}, "holds p-values"),
    ],
)
def test_short_table_of_other_statistics_is_rejected(target, columns, message):
    with pytest.raises(MdjlError, match=message):
        load_test_evidence(target, prior=pd.DataFrame(columns))

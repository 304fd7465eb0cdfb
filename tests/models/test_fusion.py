import numpy as np
import pandas as pd
import pytest
import torch

from mdjl_cli.models.mdjl.fusion import SimilarityFusion
from tests.models import equations


def compute_graph(sources, rule="snf", k=20, t=30):
    return (
        SimilarityFusion(rule, k, t, 0.5)
        .compute_graph([torch.tensor(x, dtype=torch.float64) for x in sources])
        .numpy()
    )


def test_fusion_matches_snftool_on_gbm(real_data):
    expected = pd.read_csv(real_data / "expected/gbm_fused_snftool.tsv.gz", sep="\t", index_col=0)
    views = [
        pd.read_csv(real_data / f"cohorts/gbm/{view}.tsv.gz", sep="\t", index_col=0).T.loc[expected.index]
        for view in ("mrna", "methylation", "mirna")
    ]
    np.testing.assert_allclose(
        compute_graph([((x - x.mean()) / x.std()).to_numpy() for x in views]), expected, rtol=1e-5
    )


def test_fusion_matches_snftool_on_four_patients():
    actual = compute_graph([[[0], [1], [3], [7]], [[0], [2], [3], [5]]], k=2, t=2)
    assert actual[0] == pytest.approx([0.5, 0.233856, 0.144397, 0.101018], abs=1e-6)


@pytest.mark.parametrize("rule", ["snf", "literal"])
@pytest.mark.parametrize("seed", range(8))
def test_sparse_fusion_matches_dense_reference(rule, seed):
    rng = np.random.default_rng(seed)
    n, k, t = rng.integers(12, 40), int(rng.integers(2, 10)), int(rng.integers(1, 9))
    sources = [rng.normal(size=(n, 6)) for _ in range(1 + seed % 4)]
    np.testing.assert_allclose(
        compute_graph(sources, rule, k, t), equations.fuse_networks(sources, k, t, rule), rtol=1e-7
    )


def test_only_literal_rule_converges_to_uniform_graph():
    sources = np.random.default_rng(0).normal(size=(3, 100, 10))
    literal, snf = (compute_graph(sources, rule)[~np.eye(100, dtype=bool)] for rule in ("literal", "snf"))
    assert literal.std() / literal.mean() < 0.01 < 0.1 < snf.std() / snf.mean()


def test_k_is_capped_at_the_other_patients():
    sources = np.random.default_rng(0).normal(size=(2, 8, 3))
    np.testing.assert_array_equal(compute_graph(sources, k=50), compute_graph(sources, k=7))


@pytest.mark.parametrize("rule", ["snf", "literal"])
def test_attached_row_approximates_joint_fusion(rule):
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(3, 81, 8)) + 1.5 * rng.normal(size=(3, 4, 8))[:, np.arange(81) % 4]
    tensors = torch.tensor(sources)
    training_graph, (rows,) = SimilarityFusion(rule, 10, 5, 0.5).attach_patients(
        list(tensors[:, 1:]), [list(tensors[:, :1])]
    )
    np.testing.assert_allclose(training_graph, compute_graph(sources[:, 1:], rule, 10, 5))
    joint = compute_graph(sources, rule, 10, 5)[0, 1:]
    assert np.corrcoef(rows[0], joint)[0, 1] > 0.97
    assert rows.sum().item() == pytest.approx(joint.sum(), rel=0.1)

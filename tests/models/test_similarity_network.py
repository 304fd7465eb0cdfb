import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl

FIRST = pd.DataFrame({"x": [0, 1, 3, 7]}, list("abcd"))
SECOND = pd.DataFrame({"x": [0, 2, 3, 5]}, list("abcd"))


def test_fused_network_matches_snftool_and_joins_views_by_patient():
    network = mdjl.fuse_similarity_networks({"a": FIRST, "b": SECOND[::-1]}, K=2, T=2)
    expected = {"a": 0.5, "b": 0.233856, "c": 0.144397, "d": 0.101018}
    assert network.loc["a"].to_dict() == pytest.approx(expected, abs=1e-6)


def test_fused_network_matches_snftool_on_gbm(real_data):
    expected = pd.read_csv(real_data / "expected/gbm_fused_snftool.tsv.gz", sep="\t", index_col=0)
    views = {
        view: pd.read_csv(real_data / f"cohorts/gbm/{view}.tsv.gz", sep="\t", index_col=0).T.loc[
            expected.index
        ]
        for view in ("mrna", "methylation", "mirna")
    }
    np.testing.assert_allclose(mdjl.fuse_similarity_networks(views), expected, rtol=1e-5)


def test_cohort_gives_the_network_of_its_tables():
    cohort = mdjl.load("simulated", n_patients=30)
    from_cohort, from_tables = (mdjl.fuse_similarity_networks(views, K=5) for views in (cohort, cohort.views))
    pd.testing.assert_frame_equal(
        from_cohort, from_tables, check_index_type=False, check_column_type=False, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("second", "message"),
    [(SECOND[:3], "one row for each patient"), (SECOND.replace(2, np.nan), "finite numbers")],
)
def test_invalid_view_is_rejected(second, message):
    with pytest.raises(mdjl.MdjlError, match=f"View b must .*{message}"):
        mdjl.fuse_similarity_networks({"a": FIRST, "b": second})

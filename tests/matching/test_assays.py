import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.assays import require_same_assay
from mdjl_cli.matching.features import match_views
from tests.matching.cohorts import build_patients, simulate_expression

EXPRESSION = simulate_expression(20)


@pytest.mark.parametrize(
    ("view", "is_matched"),
    [
        ("expression", True),
        ("data_RNA_Seq_v2", True),
        ("data", True),
        ("methylation", False),
        ("mirna_expr", False),
    ],
)
def test_single_views_match_unless_they_name_different_assays(view, is_matched):
    assert bool(match_views(["mrna"], [view])) == is_matched


def test_single_view_of_a_neutral_name_is_matched_by_its_values():
    training = build_patients(mrna=EXPRESSION)
    require_same_assay(training, build_patients(data=2**EXPRESSION), "external")
    with pytest.raises(MdjlError, match="data of external holds fractions"):
        require_same_assay(training, build_patients(data=EXPRESSION.rank(pct=True)), "external")

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.feature_tables.gene_sets import read_gene_sets, read_gene_sets_for_features

SETS = {"CYCLE": ["CDK1", "MKI67", "TOP2A"], "HORMONE": ["ESR1", "PGR"]}
FEATURES = {"mrna": np.array(["CDK1", "ESR1", "MKI67", "PGR", "TOP2A"])}


@pytest.mark.parametrize(
    "text",
    [
        "CYCLE\thttps://example.org/a, b\tCDK1\tMKI67\tTOP2A\nHORMONE\tna\tESR1\tPGR\n",
        "CYCLE\tM5890\tCDK1\tMKI67\tTOP2A\nHORMONE\tM5891\tESR1\tPGR\n",
        "CYCLE\t\tCDK1\tMKI67\tTOP2A\nHORMONE\t\tESR1\tPGR\t\n",
        "CYCLE\tCDK1\tMKI67\tTOP2A\nHORMONE\tESR1\tPGR\n",
        "My pathways\n\nCYCLE;cell cycle;CDK1;MKI67;TOP2A\nHORMONE;receptors;ESR1;PGR;\n",
        "Pathway,Gene\nCYCLE,CDK1\nCYCLE,MKI67\nCYCLE,TOP2A\nHORMONE,ESR1\nHORMONE,PGR\n",
    ],
)
def test_every_gene_of_every_set_is_read(tmp_path, text):
    (tmp_path / "sets.gmt").write_text(text)
    assert read_gene_sets_for_features(tmp_path / "sets.gmt", FEATURES, None) == SETS


def test_gene_sets_in_memory_equal_those_of_a_file():
    table = pd.Series(SETS, name="gene_symbol").explode().rename_axis("gs_name")
    assert (
        read_gene_sets(SETS)
        == read_gene_sets(table.to_frame())
        == read_gene_sets(table.reset_index())
        == SETS
    )
    with pytest.raises(MdjlError, match="needs the columns gene_set and gene"):
        read_gene_sets(pd.DataFrame({"a": ["CDK1"], "b": ["ESR1"]}))

"""Feature matching by name and by gene."""

import gzip

import numpy as np
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.feature_map import HGNC_FILE, load_feature_map
from mdjl_cli.matching.features import match_features, match_views

HGNC = """\
hgnc_id\tsymbol\tname\talias_symbol\tprev_symbol\tentrez_id\tensembl_gene_id
HGNC:1\tTP53\ta\t"p53|LFS1"\t\t7157\tENSG00000141510
HGNC:2\tSEPTIN9\tb\t"MSF1|SHARED"\t"SEPT9|MSF"\t10801\tENSG00000184640
HGNC:3\tERBB2\tc\t"HER2|SHARED|TP53"\tNGL\t2064\tENSG00000141736
HGNC:4\tHLA-A\td\t\t\t\tENSG00000206503
HGNC:5\tA2M\te\t\t\t2\t
"""


@pytest.fixture
def hgnc(tmp_path):
    (tmp_path / HGNC_FILE).write_text(HGNC)
    return load_feature_map(["hgnc"], str(tmp_path))


def write_table(tmp_path, text, name="map.csv"):
    (tmp_path / name).write_text(text)
    return str(tmp_path / name)


def match_names(requested, available, feature_map=None):
    sources = match_features(requested, available, feature_map).sources
    return [[available[index] for index in indices] for indices in sources]


def test_equal_names_and_ensembl_versions_match_without_a_map():
    requested = ["A", "ENSG00000141510.15", "ENSG00000182378.14", "AC004556.1", "ENSG00000000003"]
    available = ["ENSG00000182378.14_PAR_Y", "AC004556.3", "ENSG00000000003.2_1", "ENSG00000141510", "A"]
    assert match_names(requested, available) == [["A"], ["ENSG00000141510"], [], [], ["ENSG00000000003.2_1"]]
    assert match_features(requested, available).counts == {
        "equal name": 1,
        "Ensembl ID without its version": 2,
        "not found": 2,
    }


@pytest.mark.parametrize(
    ("first", "second", "step"),
    [
        ("TP53", "ENSG00000141510.18", "Ensembl ID"),
        ("TP53", "7157", "Entrez ID"),
        ("ENSG00000141510", "7157", "Entrez ID"),
        ("SEPTIN9", "SEPT9", "former symbol"),
        ("MSF", "ENSG00000184640", "former symbol"),
        ("ERBB2", "HER2", "alias"),
        ("HLA-A", "HLA.A", "symbol in another spelling"),
        ("TP53", "?|7157", "Entrez ID"),
        ("SEPTIN9", "SEPT9|99999", "former symbol"),
    ],
)
def test_each_kind_of_id_matches_both_ways(hgnc, first, second, step):
    assert match_features([first], [second, "X"], hgnc).counts == {step: 1}
    assert match_features([second], ["X", first], hgnc).counts == {step: 1}


def test_ambiguous_or_shadowed_alias_stays_unmatched(hgnc):
    match = match_features(["SEPTIN9", "ERBB2"], ["SHARED", "TP53"], hgnc)
    assert match.counts == {"not found": 2, "ambiguous, left unmatched": 1}


def test_alias_is_a_separate_feature_when_its_symbol_is_present(hgnc):
    assert match_names(["2064"], ["HER2", "ERBB2"], hgnc) == [["ERBB2"]]
    assert match_names(["HER2", "ERBB2"], ["ERBB2"], hgnc) == [[], ["ERBB2"]]


def test_numbered_rows_are_not_entrez_ids(hgnc):
    assert match_names(["A2M"], [str(number) for number in range(1, 50)], hgnc) == [[]]
    assert match_names(["A2M"], ["2", "7157"], hgnc) == [["2"]]


@pytest.mark.parametrize("header", ["probe,gene\n", "ID,Gene Symbol\n", ""])
def test_probes_of_one_gene_are_averaged_in_any_order(tmp_path, header):
    rows = "1_at,A\n2_at,A\n3_at,B\n4_at,A /// B\n5_at,\n6_at,B\n6_at,C\n"
    feature_map = load_feature_map([write_table(tmp_path, header + rows)])
    available = np.array(["1_at", "2_at", "3_at", "4_at", "5_at", "6_at"])
    values = np.array([[1, 3, 5, 100, 100, 100], [np.nan, 4, np.nan, 100, 100, 100]])
    for order in (np.arange(6), np.arange(6)[::-1]):
        aligned = match_features(["A", "B", "C"], available[order], feature_map).take(values[:, order])
        np.testing.assert_array_equal(aligned, [[2, 5, np.nan], [4, np.nan, np.nan]])


@pytest.mark.parametrize(
    "text",
    [
        '"","PROBEID","SYMBOL"\n"1","1_at","A"\n"2","2_at","B"\n',
        ",platform,hugo\n0,1_at,A\n1,2_at,B\n",
        "note,Gene Symbol,ID\nx,A,1_at\ny,B,2_at\n",
        "ID\tGB_ACC\tGene\n1_at\tU1\tA\n2_at\tU2\tB\n",
        "Gene stable ID\tGene name\tAFFY HG U133A probe\nENSG1\tA\t1_at\nENSG2\tB\t2_at\n",
    ],
)
def test_probes_are_found_in_any_column(tmp_path, text):
    feature_map = load_feature_map([write_table(tmp_path, text)])
    assert match_names(["A", "B"], ["2_at", "1_at"], feature_map) == [["1_at"], ["2_at"]]


def test_probe_and_hgnc_tables_chain_in_either_order(tmp_path):
    sources = [
        write_table(tmp_path, HGNC, "hgnc.tsv"),
        write_table(tmp_path, "ID,Symbol\n1_at,SEPT9\n2_at,SEPTIN9\n"),
    ]
    for order in (sources, sources[::-1]):
        assert match_names(["ENSG00000184640"], ["2_at", "1_at"], load_feature_map(order)) == [
            ["2_at", "1_at"]
        ]


def test_single_column_map_is_rejected(tmp_path):
    with pytest.raises(MdjlError, match=r"map\.csv"):
        load_feature_map([write_table(tmp_path, "gene\nA\nB\n")])


def test_views_match_by_name_unless_both_cohorts_have_a_single_view():
    assert match_views(["mrna"], ["expression"]) == {"mrna": "expression"}
    assert match_views(["mrna", "cnv"], ["mirna", "mRNA"]) == {"mrna": "mRNA"}
    with pytest.raises(MdjlError, match="geo has the views expression, and none of mrna, cnv"):
        match_views(["mrna", "cnv"], ["expression"], "geo")


def test_geo_platform_and_hgnc_tables_map_real_probes(real_data):
    platform = real_data / "native/geo/GPL96.txt.gz"
    feature_map = load_feature_map([str(platform), str(real_data / "reference/hgnc.tsv.gz")])
    with gzip.open(platform, "rt", errors="replace") as lines:
        probes = [line.partition("\t")[0] for line in lines if "_at\t" in line]
    assert match_names(["ENSG00000141510.17", "MKI67"], probes, feature_map) == [
        ["201746_at", "211300_s_at"],
        ["212020_s_at", "212021_s_at", "212022_s_at", "212023_s_at"],
    ]

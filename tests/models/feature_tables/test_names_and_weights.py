"""Read candidate lists and weight tables as written by hand, by R and by pandas."""

import pandas as pd
import pytest

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.feature_tables.names import match_features_ignoring_case, read_names
from mdjl_cli.models.feature_tables.weights import read_weights
from mdjl_cli.models.linear.score import Score
from mdjl_cli.storage.csv_files import write_csv


def write_text_file(tmp_path, text):
    path = tmp_path / "given.txt"
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize(
    "text",
    [
        "TP53,ESR1\n",
        "TP53 ESR1",
        "Genes\nTP53\nESR1\n",
        "Gene Symbol\nTP53\nESR1\n",
        "rank gene\n1 TP53\n2 ESR1\n",
        '"","x"\n"1","TP53"\n"2","ESR1"\n',
        ",0\n0,TP53\n1,ESR1\n",
    ],
)
def test_every_name_of_a_list_is_read(tmp_path, text):
    assert read_names(write_text_file(tmp_path, text)) == ["TP53", "ESR1"]


@pytest.mark.parametrize("names", [["TP53", "Cyclin B1", "ESR1"], ["Cyclin B1", "Cyclin E1", "AKT pS473"]])
def test_feature_names_may_contain_spaces(tmp_path, names):
    assert read_names(write_text_file(tmp_path, "\n".join(names))) == names


@pytest.mark.parametrize(
    "text",
    [
        '"","protein","s1"\n"1","TP53",0.2\n"2","ESR1",-1\n',
        '"","s1"\n"TP53",0.2\n"ESR1",-1\n',
        "coef,protein\n0.2,TP53\n-1,ESR1\n",
        "p,Genes,log(HR)\n0.5,TP53,0.2\n0.1,ESR1,-1\n",
    ],
)
def test_weights_are_found_in_any_column(tmp_path, text):
    weights = read_weights(write_text_file(tmp_path, text)).rows
    assert dict(zip(weights.feature, weights.weight, strict=True)) == {"TP53": 0.2, "ESR1": -1}


@pytest.mark.parametrize(
    "header", ["HR_uni", "aHR", "Hazard", "exp(coef)", "p_value", "RR", "OR", "odds.ratio", "se"]
)
def test_hazard_ratio_and_p_value_columns_are_rejected_as_weights(tmp_path, header):
    with pytest.raises(MdjlError, match="needs a column named weight"):
        read_weights(write_text_file(tmp_path, f"gene,{header}\nTP53,0.9\nESR1,0.4\n"))


def read_weight_mapping(source):
    rows = read_weights(source).rows
    return dict(zip(rows.feature, rows.weight, strict=True))


def test_unnamed_hazard_ratios_are_rejected_by_their_values(tmp_path):
    with pytest.raises(MdjlError, match="Column effect is positive and centred on 1"):
        read_weights(write_text_file(tmp_path, "gene,effect\nA,1.3\nB,0.8\nC,1.9\nD,0.6\n"))


@pytest.mark.parametrize(
    "text",
    [
        "gene,weight\nTP53,0.2\nESR1,-1\nMKI67,0.5\nTotal,-0.3\n",
        "Table 2\n\nGENE;WEIGHT\nTP53;0,2\nESR1;-1\nMKI67;0,5\nFitted on 200 patients;\n",
        '"","x","s1"\n"17","TP53",0.2\n"4","ESR1",-1\n"9","MKI67",0.5\n',
        "...1,protein,s1\n1,TP53,0.2\n2,ESR1,-1\n3,MKI67,0.5\n",
    ],
)
def test_rows_and_columns_that_are_not_weights_are_excluded(tmp_path, text):
    assert read_weight_mapping(write_text_file(tmp_path, text)) == {"TP53": 0.2, "ESR1": -1, "MKI67": 0.5}


def test_excluded_total_is_reported(tmp_path):
    path = write_text_file(tmp_path, "gene,weight\nTP53,0.2\nESR1,-1\nMKI67,0.5\nTotal,-0.3\n")
    assert "excluded 1 summary row" in read_weights(path).notices[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"","x"\n"1",0.2\n"2",-1\n', "row numbers, but no features"),
        ("gene,weight\nA,0.2\nB,-1\nC,0.4\nD,-999\n", "missing-value code"),
        ("gene,weight\nA,0.2\n,-1\nC,1\n", "without a feature"),
    ],
)
def test_invalid_weights_are_rejected(tmp_path, text, message):
    with pytest.raises(MdjlError, match=message):
        read_weights(write_text_file(tmp_path, text))


def test_names_escaped_for_spreadsheets_are_restored(tmp_path):
    weights = {"-5q": 0.2, "+8": -1.0, "=A": 0.5, "@B": 0.25}
    write_csv(pd.DataFrame({"feature": list(weights), "weight": list(weights.values())}), tmp_path / "s.csv")
    assert read_weight_mapping(str(tmp_path / "s.csv")) == weights


@pytest.mark.parametrize(
    "table",
    [
        pd.Series({"TP53": 0.1 + 0.2, "ESR1": -1}),
        pd.DataFrame({"Gene": ["TP53", "ESR1"], "coef": [0.1 + 0.2, -1], "p": [0.1, 0.2]}, index=[7, 3]),
        pd.DataFrame({"HR": [1.3, 0.4], "beta": [0.1 + 0.2, -1]}, index=["TP53", "ESR1"]),
    ],
)
def test_pandas_weights_are_read_like_files(table):
    assert Score(weights=table).clone_unfitted().weights == {"TP53": 0.1 + 0.2, "ESR1": -1}


def test_series_with_a_repeated_name_is_rejected():
    with pytest.raises(MdjlError, match="lists TP53 twice"):
        Score(weights=pd.Series([0.2, 0.5, -1], ["TP53", "TP53", "ESR1"])).clone_unfitted()


def test_case_is_ignored_only_where_the_match_is_unambiguous():
    match = match_features_ignoring_case(["tp53", "Akt", "ESR1", "esr1"], ["AKT", "akt", "ESR1", "TP53"])
    assert match.sources == [[3], [], [2], []]

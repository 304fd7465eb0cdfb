"""Every supported file variant round-trips, and corrupt bytes raise only `MdjlError`."""

import gzip
from itertools import product

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from mdjl_cli.errors import MdjlError
from mdjl_cli.io.tables import read_frame
from tests.io.studies import assert_load_raises, generate_tables, write_study


def save_random_variant(frame, stem, rng):
    frame = frame.sample(frac=1, random_state=rng)
    if rng.random() < 0.5:
        frame = frame.T.rename_axis(rng.choice(["feature", ""]) or None)
    kind = rng.choice(["text", "gzip", "xlsx", "parquet"], p=[0.55, 0.2, 0.1, 0.15])
    if kind == "xlsx":
        return frame.to_excel(stem.with_suffix(".xlsx"), startrow=int(rng.integers(3)))
    if kind == "parquet":
        mixed = {name: str for name, dtype in frame.dtypes.items() if dtype == "O"}
        return frame.astype(mixed).to_parquet(stem.with_suffix(".parquet"))
    sep, decimal = [("\t", "."), ("\t", ","), (",", "."), (";", ","), (";", ".")][rng.integers(5)]
    pad = rng.choice(["", " "])
    missing_marker = rng.choice(["", "NA", "nan", "#N/A", "[Not Available]"])
    cells = frame.map(
        lambda x: (
            x if isinstance(x, str) else missing_marker if pd.isna(x) else f"{pad}{x}".replace(".", decimal)
        )
    )
    text = cells.to_csv(
        sep=sep, quoting=int(rng.integers(2)), index_label=False if rng.random() < 0.2 else None
    )
    title = rng.choice(["", "Cohort 7, exported in May\n\n", "# a remark\n"])
    text = (title + text + "\n").replace("\n", rng.choice(["\n", "\r\n", "\r", "\n\n", f"{sep}\n"]))
    data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    stem.with_suffix(".csv.gz" if kind == "gzip" else ".TXT").write_bytes(
        gzip.compress(data) if kind == "gzip" else data
    )


@pytest.mark.parametrize("seed", range(150))
def test_random_file_variant_round_trips(tmp_path, seed):
    rng = np.random.default_rng(seed)
    survival, view = generate_tables(rng)
    save_random_variant(survival, tmp_path / "Survival", rng)
    save_random_variant(view, tmp_path / "mrna", rng)
    cohort = load(tmp_path, covariates=["age", "site"])
    patients = cohort.patients
    order = [list(patients.features["mrna"]).index(name) for name in view.columns]
    assert list(patients.ids) == list(survival.index)
    np.testing.assert_array_equal(patients.views["mrna"][:, order], view.to_numpy("float32"))
    np.testing.assert_array_equal(cohort.time, survival["os_months"])
    np.testing.assert_array_equal(cohort.event, survival["os_status"] == 1)
    assert patients.clinical.to_dict("list") == survival[["age", "site"]].to_dict("list")
    assert cohort.outcomes.unit == "months"


@pytest.mark.parametrize("seed", range(60))
def test_corrupt_bytes_raise_only_mdjl_error(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for name, frame in zip(("survival", "mrna"), generate_tables(rng), strict=True):
        save_random_variant(frame, tmp_path / name, rng)
    path = sorted(tmp_path.iterdir())[seed % 2]
    original = path.read_bytes()
    for _ in range(10):
        data = bytearray(original)
        for _ in range(rng.integers(1, 4)):
            start = int(rng.integers(len(data) + 1))
            noise = [b"", rng.bytes(3), bytes(rng.choice(list(b'\t\n,;"#.-1 '), 3).tolist())][rng.integers(3)]
            data[start : start + rng.choice([0, 1, 3, 40, len(data)])] = noise
        path.write_bytes(data)
        try:
            cohort = load(tmp_path, covariates=["age", "site"])
        except MdjlError as error:
            assert len(str(error)) < 2000
        else:
            assert cohort.patients.views["mrna"].shape[0] == len(cohort.time) == len(set(cohort.patients.ids))


@pytest.mark.parametrize(
    "text",
    [
        "A|B|C|D\ng1|1|2|3|4\ng2|5|7|6|8\n",
        ' |"A"|"B"|"C"|"D"\ng1|1|2|3|4|\ng2|5|7|6|8|\n',
        '"A"||"B"||"C"||"D"||\ng1|1|2|3|4|\ng2|5|7|6|8|\n',
        '"A" "B" "C" "D"\n"g1" 1 2 3 4\n"g2" 5 7 6 8\n',
        "Hugo_Symbol|Entrez_Gene_Id|A|B|C|D\ng1|77|1|2|3|4\ng2|99|5|7|6|8\n",
        '""|gene|A|B|C|D\n1|g1|1|2|3|4\n2|g2|5|7|6|8\n',
        "A|B|C|D|gene\n1|2|3|4|g1\n5|7|6|8|g2\n",
        "Hybridization REF|A|B|C|D\nComposite Element REF|beta|beta|beta|beta\ng1|1|2|3|4\ng2|5|7|6|8\n",
        "#gene|A|B|C|D\ng1|1|2|3|4\ng2|5|7|6|8\n",
        "gene|a|b|c|d\ng1|1|2|3|4\ng2|5|7|6|8\nTotal|6|9|9|12\n",
        "sample|g1|g2|Remarks\n|tpm|tpm|\nD|4|8|ok\nA|1|5|\nB|2|7|ok\nC|3|6|\n",
        "sample_id|patient_id|g1|g2\ns1|A|1|5\ns2|B|2|7\ns3|C|3|6\ns4|D|4|8\n",
    ],
)
def test_view_layouts_give_the_same_matrix(tmp_path, text):
    patients = load(write_study(tmp_path, mrna=text)).patients
    assert list(patients.features["mrna"]) == ["g1", "g2"]
    assert patients.views["mrna"].tolist() == [[1, 5], [2, 7], [3, 6], [4, 8]]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *product(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"], ["β-actin", "€", "≥60"]),
        *product(["cp1252"], ["Zürich", "€", "µg"]),
    ],
)
@pytest.mark.parametrize("row_count", [1, 30_000])
def test_encoding_is_detected_from_a_single_character_in_the_last_row(tmp_path, encoding, name, row_count):
    text = "gene\tbeta\n" + "TP53\t0.125\n" * row_count + f"{name}\t1\n"
    (tmp_path / "table.tsv").write_text(text, encoding=encoding)
    assert read_frame(tmp_path / "table.tsv")["gene"].tolist() == ["TP53"] * row_count + [name]


def test_numeric_column_with_an_annotation_name_is_a_feature(tmp_path):
    cohort = load(write_study(tmp_path, mrna="id|length|g2\nA|1|5\nB|2|7\nC|3|6\nD|4|8\n"))
    assert list(cohort.patients.features["mrna"]) == ["length", "g2"]


def test_names_that_became_dates_keep_their_values(tmp_path):
    cohort = load(write_study(tmp_path, mrna="gene|A|B|C|D\n1-Mar|1|2|3|4\n2-Mar|5|7|6|8\n"))
    assert list(cohort.patients.features["mrna"]) == ["1-Mar", "2-Mar"]
    assert "into dates" in cohort.data_check.notices[0]


@pytest.mark.parametrize(
    ("sep", "cells", "decimal", "expected"),
    [
        ("\t", ["1,204", "385", "2,000", "7"], "point", [1204, 385, 2000, 7]),
        ("\t", ["1,204", "385", "2,000", "7"], "comma", [1.204, 385, 2, 7]),
        (";", ["1.204", "385", "2.000", "7"], "comma", [1204, 385, 2000, 7]),
        ("\t", ["1.204", "385", "2.000", "7"], "point", [1.204, 385, 2, 7]),
    ],
)
def test_ambiguous_decimal_mark_requires_a_setting(tmp_path, sep, cells, decimal, expected):
    rows = [f"{name}{sep}{cell}{sep}1" for name, cell in zip("ABCD", cells, strict=True)]
    write_study(tmp_path, survival="\n".join([f"id{sep}time{sep}event", *rows]))
    assert_load_raises("dataset.decimal", tmp_path)
    assert load(tmp_path, decimal=decimal).time.tolist() == expected


def test_unambiguous_thousands_separators_need_no_setting(tmp_path):
    write_study(tmp_path, mrna="gene;A;B;C;D\ng1;1.204,5;2.000;\u22123,5;1 000\n")
    assert load(tmp_path).patients.views["mrna"].ravel().tolist() == [1204.5, 2000, -3.5, 1000]


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    frame = pd.DataFrame({"g1": [1, 2, 3, 4]}, index=list("ABCD"))
    with pd.ExcelWriter(write_study(tmp_path, mrna=None) / "mrna.xlsx") as workbook:
        frame.to_excel(workbook, sheet_name="raw")
        (2 * frame).to_excel(workbook, sheet_name="scaled")
    assert_load_raises("raw, scaled.*dataset.sheet", tmp_path)
    assert load(tmp_path, sheet="scaled").patients.views["mrna"].ravel().tolist() == [2, 4, 6, 8]


def test_multi_block_table_matches_pandas(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60_000, 4)).round(3), columns=list("ABCD")).rename(
        index="é{}".format
    )
    frame.to_csv(write_study(tmp_path, mrna=None) / "mrna.csv")
    np.testing.assert_array_equal(load(tmp_path).patients.views["mrna"], frame.to_numpy("float32").T)
    with (tmp_path / "mrna.csv").open("a") as file:
        file.write("last,1,2,oops,4\n")
    assert_load_raises(r"line 60002 \(last\), column 'C': 'oops'", tmp_path)

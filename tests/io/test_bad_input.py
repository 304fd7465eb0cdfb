import gzip
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdjl_cli.cohort import load
from mdjl_cli.errors import MdjlError
from mdjl_cli.io.tables import files
from tests.io.studies import SURVIVAL, VIEW, assert_load_raises, write_study


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"mrna": ""}, "mrna.tsv is empty"),
        ({"mrna": "gene|A|B|C|D\n"}, "only a header"),
        ({"mrna": VIEW + "g3|1|2"}, "line 4: 3 cells, but the header has 5"),
        ({"mrna": VIEW + "g3|1|2|3|4|5\ng4|1|2|3|4\ng5|1|2|3|4\n"}, "line 4: 6 cells"),
        ({"mrna": "gene|A|B|C\ng1|1|2|3|4\ng2|5|7|6|8\n"}, "line 2: 5 cells"),
        ({"mrna": VIEW + "g3|1|high|3|4\n"}, r"mrna.tsv, line 4 \(g3\), column 'B': 'high'"),
        ({"mrna": VIEW + "g3|1|2|-Inf|4\n"}, "line 4.*column 'C': '-Inf'"),
        ({"mrna": VIEW + "g3|1|2|1e60|4\n"}, "'1e60' is not a finite"),
        ({"mrna": "gene|A|B|C|D\ng1|1,5|2.25|3|4\n"}, "'2.25' is not"),
        ({"mrna": "gene|W|X\ng1|1|2\n"}, "shares no patient ID.*'A'.*'W'"),
        ({"mrna": VIEW + "OS.time|1|2|3|4\n"}, "holds outcomes.*OS.time"),
        ({"mrna": "id|g1|Death\nA|1|1\nB|2|0\n"}, "holds outcomes"),
        ({"mrna": "id|g1|sex\nA|1|male\nB|2|female\n"}, "'sex'.*not a measurement"),
        ({"mrna": "gene|A|B|C|D\ng1|1|1|1|1\n"}, "No feature of the view mrna"),
        ({"mrna": "version 1\n", "survival": "one\ntwo\n"}, "not a table"),
        ({"mrna": None}, "has no view"),
        ({"mrna": "version https://git-lfs.github.com/spec/v1\nsize 5\n"}, "mrna.tsv is only a Git LFS"),
        ({"survival": SURVIVAL + "A|11|1\n"}, "patient A has different outcomes"),
        ({"survival": SURVIVAL + "|11|1\n"}, "has no ID"),
        ({"survival": SURVIVAL + "E|soon|1\n"}, "'time' of E: 'soon'"),
        ({"survival": SURVIVAL.replace("\t0", '\t"0')}, "line 3: a quotation mark"),
        ({"survival": "id|time|event\nA|NA|1\nB|NA|1\n"}, "no patient has both"),
    ],
)
def test_invalid_file_raises_a_specific_error(tmp_path, files, message):
    assert_load_raises(message, write_study(tmp_path, **files))


@pytest.mark.parametrize(
    ("dataset", "other_settings", "message"),
    [
        ({"path": None}, {}, "needs dataset.path"),
        ({"path": "nowhere"}, {}, "does not exist"),
        ({"time_unit": "weeks"}, {}, "days, months or years"),
        ({"colour": 1}, {}, "no setting colour"),
        ({"time_column": ["a", "b", "c"]}, {}, "one column, or two"),
        ({"event_column": ["a"]}, {}, "one name"),
        ({"event_value": "dead"}, {}, "never holds 'dead'.*'0', '1'"),
        ({"encoding": "klingon"}, {}, "name of an encoding"),
        ({}, {"select": ["er"]}, "values by clinical column"),
        ({}, {"views": ["rna"]}, "no view 'rna'. Its views are: mrna"),
        ({}, {"keep_incomplete": "maybe"}, "true or false"),
        ({}, {"covariates": [["age"]]}, "list of names"),
    ],
)
def test_invalid_setting_raises_a_specific_error(tmp_path, dataset, other_settings, message):
    with pytest.raises(MdjlError, match=message):
        load(write_study(tmp_path), **dataset, **other_settings)


@pytest.mark.parametrize(
    "change", [{"n_patients": "many"}, {"features": {"a": 1.5}}, {"signal": None}, {"seed": -1}]
)
def test_invalid_simulation_setting_is_named_in_the_error(change):
    with pytest.raises(MdjlError, match=f"dataset.{next(iter(change))}"):
        load("simulated", **change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("survival: [", "not valid YAML"),
        ("- a list", "must have the form"),
        ("survival: survival.tsv\nviews: {a: mrna.tsv, a: mrna.tsv}", "duplicate key"),
        ("survivl: survival.tsv", "no setting survivl"),
        ("survival: survival.tsv\nviews: {a: gone.tsv}", "gone.tsv is not found"),
        (
            "platform: '*.tsv'\nsurvival: survival.tsv\nviews: {a: mrna.tsv}",
            "matches 'mrna.tsv', 'survival.tsv'",
        ),
        ("survival: survival.tsv\nviews: {a: survival.tsv}", "no column of measurements"),
    ],
)
def test_invalid_dataset_yaml_raises_a_specific_error(tmp_path, text, message):
    (write_study(tmp_path) / "study.yaml").write_text(text)
    assert_load_raises(message, tmp_path / "study.yaml")


@pytest.mark.parametrize(
    ("view", "setting"),
    [
        (VIEW + "g3|1|high|3|4\n", "dataset.missing_values"),
        (VIEW + "OS.time|1|2|3|4\n", "dataset.ignore"),
        ("one\ntwo\n", "dataset.separator"),
        ("\0\1\2" * 50, "dataset.encoding"),
        ("", None),
    ],
)
def test_error_carries_the_setting_that_it_suggests(tmp_path, view, setting):
    with pytest.raises(MdjlError) as caught:
        load(write_study(tmp_path, mrna=view))
    assert caught.value.setting == setting


def test_view_without_row_names_is_rejected(tmp_path):
    assert_load_raises("rows have no names", write_study(tmp_path, mrna="A|B|C|D\n1.5|2|3|4\n5.5|7|6|8\n"))


def test_gene_efs_is_not_treated_as_an_outcome(tmp_path):
    assert "EFS" in load(write_study(tmp_path, mrna=VIEW + "EFS|1|2|3|4\n")).patients.features["mrna"]


def test_two_files_with_the_same_role_are_rejected(tmp_path):
    (write_study(tmp_path) / "Survival.csv").write_text(SURVIVAL)
    assert_load_raises("are both 'survival'", tmp_path)


def test_truncated_gzip_is_rejected(tmp_path):
    (write_study(tmp_path) / "cnv.tsv.gz").write_bytes(gzip.compress(VIEW.encode())[:-12])
    assert_load_raises("cnv.tsv.gz is corrupt or truncated", tmp_path)


@pytest.mark.parametrize("chunk", [b"0", b"\n", b"g\t0\t0\t0\t0\n"])
def test_gzip_above_the_compression_ratio_is_rejected(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(files, "MIN_RATIO_CHECK_BYTES", 2**18)
    (write_study(tmp_path) / "cnv.tsv.gz").write_bytes(gzip.compress(VIEW.encode() + chunk * 2**21))
    assert_load_raises("cnv.tsv.gz decompresses to more than 400 times", tmp_path)


def test_workbook_and_parquet_above_the_compression_ratio_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MIN_RATIO_CHECK_BYTES", 2**18)
    with zipfile.ZipFile(write_study(tmp_path) / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(2**22))
    pq.write_table(pa.table({"A": pa.nulls(2**23, pa.int8())}), tmp_path / "b.parquet")
    monkeypatch.setattr(
        files, "MAX_COMPRESSION_RATIO", 100
    )  # newer versions of Arrow write more, shorter pages
    assert_load_raises("a.xlsx decompresses", tmp_path, views=["a"])
    assert_load_raises("b.parquet decompresses", tmp_path, views=["b"])


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_LINE_LENGTH"])
def test_row_count_and_line_length_limits_are_enforced(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 3)
    assert_load_raises("exceeds the limit", write_study(tmp_path))

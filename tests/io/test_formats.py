"""Single tables, GEO, GDC carts, MAF, AnnData and unsupported file formats."""

import gzip

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from mdjl_cli.io.load import read_new_patients
from mdjl_cli.io.tables import parse_numeric_columns, read_frame
from tests.io.studies import SyntheticTrial, build_settings


@pytest.mark.parametrize("path", ["", "all.csv"])
@pytest.mark.parametrize("transposed", [False, True])
def test_single_table_is_split_into_outcomes_clinical_columns_and_features(trial, path, transposed):
    clinical_columns = {"age": 50 + trial.genes["G1"], "smoker": "never", "PFS_time": trial.time // 2}
    clinical_columns["tp53"] = [0] * 38 + ["R175H", "R273C"]
    table = trial.outcomes.assign(**clinical_columns).join(trial.genes)
    trial.save(survival=None, mrna=None, all=table.T.rename_axis("field") if transposed else table)
    assert list(trial.assert_round_trip(path).patients.metadata) == ["age", "smoker", "tp53"]
    trial.save(all=table[["age", *trial.genes]][:2])
    data_settings = build_settings(trial.directory / path, views=["trained"], covariates=["age"])
    new = read_new_patients(data_settings, {"trained": list(trial.genes)}, []).patients
    np.testing.assert_allclose(new.views["trained"], trial.genes[:2], rtol=1e-6)
    assert new.clinical["age"].tolist() == pytest.approx(table["age"][:2].tolist())


def test_table_role_is_inferred_from_its_columns(trial):
    trial.save(survival=None, mrna=None, survival_data=trial.outcomes.join(trial.genes)).assert_round_trip()
    trial.save(survival_data=trial.outcomes.assign(weight=trial.genes["G1"])).assert_load_raises(
        "has no view"
    )
    trial.save(survival_data=None, mrna=trial.genes.T, study=trial.outcomes.set_axis(["t", "e"], axis=1))
    (trial.directory / "junk.txt").write_text("")
    trial.assert_round_trip(views="mrna", time_column="t", event_column="e")


def write_series(trial, values):
    def format_line(name, cells):
        return "\t".join([name, *(f'"{cell}"' for cell in cells)]) + "\n"

    accessions = [f"GSM{number}" for number in range(40)]
    text = format_line("!Series_title", ["A study, with; marks"]) + format_line(
        "!Sample_title", trial.time.index
    )
    text += format_line("!Sample_geo_accession", accessions)
    text += format_line("!Sample_characteristics_ch1", trial.time.map("overall survival (days): {}".format))
    text += format_line(
        "!Sample_characteristics_ch1", trial.select_by_event("vital status: dead", "vital status: alive")
    )
    text += format_line("!Sample_characteristics_ch2", ["tissue: normal reference"] * 40)
    table = values.set_axis(accessions).T.rename_axis("ID_REF").to_csv(sep="\t")
    text += f"!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    (trial.directory / "GSE1_series_matrix.txt.gz").write_bytes(gzip.compress(text.encode()))


def test_series_matrix_probes_are_mapped_by_the_platform_table(trial):
    probes = trial.genes.add_suffix("_at").assign(low=trial.genes["G0"] - 1, high=trial.genes["G0"] + 1)
    write_series(trial.save(survival=None, mrna=None), probes.assign(control=1.5, shared=trial.genes["G3"]))
    assert "G1_at" in load(trial.directory).views["mrna"]
    rows = [f"{gene}_at\tx\t{gene}" for gene in trial.genes]
    rows += ["low\tx\tG0", "high\tx\tG0 /// G0", "control\tx", "shared\tx\tG1 /// G2"]
    text = "\n".join(["^PLATFORM = GPL1", "#ID = probe", "ID\tGB_ACC\tGene Symbol", *rows, "!table_end"])
    (trial.directory / "GPL1-22.txt").write_text(text)
    trial.assert_round_trip()
    trial.assert_round_trip("GSE1_series_matrix.txt.gz", platform=trial.directory / "GPL1-22.txt")


def test_series_matrix_without_values_links_a_view_by_sample_title(trial):
    write_series(trial.save(survival=None), trial.genes[[]])
    trial.assert_round_trip()
    trial.save(mrna=None).assert_load_raises("has no values")


def test_real_platform_probes_are_averaged_per_gene(real_data):
    directory = real_data / "native/geo"
    genes = load(directory, ignore="GSE62564_series_matrix.txt").views["mrna"]
    probes = pd.read_csv(directory / "GSE55235_series_matrix.txt.gz", sep="\t", comment="!", index_col=0)
    assert len(genes) == 20  # ten more samples are of healthy controls
    expected = probes.loc[["201746_at", "211300_s_at"], genes.index].mean()
    np.testing.assert_allclose(genes["TP53"], expected, rtol=1e-6)


def test_gdc_cart_files_are_validated_and_combined_into_a_view(tmp_path):
    trial = SyntheticTrial(tmp_path, [f"C3L-{number:05d}" for number in range(40)])
    entries = []
    for kind, values in (("Tumor", trial.genes), ("Normal", trial.generate_noise(trial.genes.index[:5]))):
        for case, row in values.iterrows():
            name = f"{kind}{case}.rna_seq.augmented_star_gene_counts.tsv"
            (tmp_path / "download" / name[:-4]).mkdir(parents=True)
            table = pd.DataFrame({"gene_name": "x", "unstranded": row, "tpm_unstranded": 2 * row})
            text = table.rename_axis("gene_id").to_csv(sep="\t") + "N_unmapped\t\t7\t\n"
            (tmp_path / "download" / name[:-4] / name).write_text(f"# gene-model: v36\n{text}")
            entries.append(
                [name, "Gene Expression Quantification", f"{case}, {case}", f"{case}-{len(kind)}", kind]
            )
    sheet = pd.DataFrame(entries, columns=["File Name", "Data Type", "Case ID", "Sample ID", "Tissue Type"])
    trial.save(mrna=None, index=False, **{"gdc_sample_sheet.2025-01-01": sheet}).assert_round_trip()
    trial.assert_load_raises("'unstranded', 'tpm_unstranded' with dataset.measure", measure="counts")
    trial.genes *= 2
    trial.assert_round_trip(measure="tpm_unstranded")

    first_file = min(tmp_path.glob("download/Tumor*/*.tsv"))
    original_text = first_file.read_text()
    first_file.write_text(original_text, encoding="utf-8-sig", newline="\r\n")
    trial.assert_round_trip(measure="tpm_unstranded")
    first_file.write_text(original_text.removesuffix("\t7\t\n"))
    trial.assert_load_raises("is corrupt or truncated")
    first_file.write_text(original_text.removesuffix("N_unmapped\t\t7\t\n"))
    trial.assert_load_raises("lists other features")
    first_file.write_text(original_text.replace("\t", ";"))
    trial.assert_load_raises("has no tab-separated columns of numbers")


MAF = """#version 2.4
Hugo_Symbol|Variant_Classification|Tumor_Sample_Barcode
TP53|Missense_Mutation|K000
TP53|Nonsense_Mutation|K000
KRAS|Frame_Shift_Del|K003
KRAS|Silent|K001
TTN|3'UTR|K001
""".replace("|", "\t")


def test_a_sequenced_patient_without_mutations_is_not_missing(trial):
    (trial.save(mrna=None).directory / "calls.maf").write_text(MAF)
    cohort = load(trial.directory)
    assert cohort.views["calls"].to_dict("list") == {"KRAS": [0, 0, 1], "TP53": [1, 0, 0]}
    assert "dataset.sequenced=all" in cohort.data_check.notices[0]
    assert load(trial.directory, sequenced="all").views["calls"].sum(axis=1).value_counts().to_dict() == {
        0: 38,
        1: 2,
    }
    new = read_new_patients(build_settings(trial.directory), {"calls": ["EGFR"]}, []).patients
    assert (new.features["calls"][0], new.views["calls"][:, 0].tolist()) == ("EGFR", [0, 0, 0])


def test_cbioportal_selects_mutations_and_the_largest_profile(trial):
    trial.save(few=trial.generate_noise(trial.genes.index[:6], 300).T)
    (trial.directory / "calls.csv").write_text(MAF)
    for name in ("few", "mrna"):
        (path := trial.directory / f"{name}.csv").write_text(path.read_text().replace(",", "\t"))
    for name, kind, datatype in [
        ("survival", "CLINICAL", "PATIENT_ATTRIBUTES"),
        ("few", "MRNA_EXPRESSION", "CONTINUOUS"),
        ("mrna", "MRNA_EXPRESSION", "Z-SCORE"),
        ("calls", "MUTATION_EXTENDED", "MAF"),
    ]:
        meta = f"genetic_alteration_type: {kind}\ndatatype: {datatype}\ndata_filename: {name}.csv"
        (trial.directory / f"meta_{name}.txt").write_text(meta)
    trial.assert_round_trip(views="mrna")
    assert load(trial.directory, views="mrna", profiles="few.csv").views["mrna"].shape == (6, 300)
    (trial.directory / "case_lists").mkdir()
    case_list = "stable_id: x_sequenced\ncase_list_ids: " + "\t".join(trial.genes.index[:30])
    (trial.directory / "case_lists" / "cases_sequenced.txt").write_text(case_list)
    assert load(trial.directory).views["mutations"].shape == (30, 2)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_anndata_and_mudata_load_from_files_and_objects(trial):
    anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
    from scipy.sparse import csr_matrix

    obs = trial.outcomes.assign(sex=pd.Categorical(np.resize(["F", "M"], 40)))
    rna = anndata.AnnData(csr_matrix(trial.genes), obs, pd.DataFrame(index=trial.genes.columns))
    rna.layers["twice"] = 2 * trial.genes.to_numpy()
    rna.write_h5ad(trial.save(survival=None, mrna=None).directory / "mrna.h5ad")
    for path in ("", "mrna.h5ad"):
        assert trial.assert_round_trip(path, covariates="sex").clinical["sex"].tolist()[:2] == ["F", "M"]
    np.testing.assert_allclose(load(rna, measure="twice").views["mrna"], 2 * trial.genes, rtol=1e-6)
    both = mudata.MuData({"rna": rna, "protein": anndata.AnnData(trial.genes[:9:-1].add_prefix("p"))})
    both.write_h5mu(trial.directory / "both.h5mu")
    for cohort in (load(both), load(trial.directory / "both.h5mu")):
        assert cohort.time.to_dict() == trial.time[10:].to_dict()
        np.testing.assert_allclose(cohort.views["protein"], trial.genes[10:], rtol=1e-6)


@pytest.mark.parametrize(
    "preamble",
    ["#1.2\n12\t40\nNAME\tDescription\t{ids}\n", "#1.3\n12\t40\t1\t1\nid\tinfo\t{ids}\nbatch\tna\t{words}\n"],
)
def test_gct_versions_round_trip(trial, preamble):
    body = trial.genes.T.assign(info="na")[["info", *trial.genes.index]].to_csv(sep="\t", header=False)
    preamble = preamble.format(ids="\t".join(trial.genes.index), words="\t".join("ab" * 20))
    (trial.save(mrna=None).directory / "rna.gct").write_text(preamble + body)
    trial.assert_round_trip()


def test_numeric_gct_sample_annotations_are_not_features(trial):
    body = trial.genes.T.to_csv(sep="\t", header=False)
    preamble = (
        "#1.3\n12\t40\t0\t1\nid\t" + "\t".join(trial.genes.index) + "\nplex\t" + "\t".join("12" * 20) + "\n"
    )
    (trial.save(mrna=None).directory / "rna.gct").write_text(preamble + body)
    trial.assert_round_trip()


def test_a_hidden_sheet_is_read_only_by_name(trial):
    with pd.ExcelWriter(trial.save(survival=None).directory / "survival.xlsx") as workbook:
        trial.outcomes.to_excel(workbook, sheet_name="final")
        trial.outcomes.assign(time=1).join(trial.genes).to_excel(workbook, sheet_name="draft")
        workbook.sheets["draft"].sheet_state = "hidden"
    trial.assert_round_trip()
    assert set(load(trial.directory, sheet="draft").time) == {1}


def test_configured_separator_and_encoding_are_used(trial):
    trial.genes = trial.genes.add_prefix("ген")
    trial.genes.T.to_csv(trial.directory / "mrna.csv", sep="|", encoding="koi8-r")
    trial.outcomes.to_csv(trial.directory / "survival.csv", sep="|")
    trial.assert_load_raises("dataset.separator")
    trial.assert_round_trip(separator="pipe", encoding="koi8-r")


def test_unsupported_files_are_reported_by_name(trial):
    (trial.directory / "protein.feather").write_bytes(b"ARROW1")
    assert "protein.feather was not read" in trial.assert_round_trip().data_check.notices[0]
    trial.save(mrna=None).assert_load_raises("has no view.*protein.feather was not read")
    (trial.directory / "cnv.rds").write_bytes(gzip.compress(b"X\n\0\0\0\3"))
    trial.assert_load_raises("cnv.rds is corrupt or truncated")


def test_parquet_preserves_floats_and_a_range_index(tmp_path):
    trial = SyntheticTrial(tmp_path, [str(number) for number in range(101, 141)]).save(mrna=None)
    genes = (trial.genes / 3).astype("float32").set_axis(pd.RangeIndex(101, 141))
    genes.to_parquet(tmp_path / "mrna.parquet")
    np.testing.assert_array_equal(load(tmp_path).views["mrna"], genes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# weights\ngene;beta\nTP53;0,5\nMYC\n", {"gene": ["TP53", "MYC"], "beta": ["0,5", ""]}),
        ("gene symbol\nTP53\nMYC\nEGFR\n", {"gene symbol": ["TP53", "MYC", "EGFR"]}),
        ("TP53\n", {"TP53": []}),
    ],
)
def test_read_frame_parses_auxiliary_tables(tmp_path, text, expected):
    (tmp_path / "table.txt").write_text(text)
    frame = read_frame(tmp_path / "table.txt")
    assert frame.to_dict("list") == expected
    if "beta" in frame:
        np.testing.assert_array_equal(
            parse_numeric_columns(frame[["beta"]], "table.txt")["beta"], [0.5, np.nan]
        )

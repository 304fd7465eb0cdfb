"""MAF filters, sequenced samples, gene panels and cBioPortal's layouts."""

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load

COLUMNS = ["Hugo_Symbol", "Tumor_Sample_Barcode", "Variant_Classification", "Mutation_Status"]


def write_maf(path, calls, comment=""):
    rows = [[*call, *["Missense_Mutation", "Somatic"][len(call) - 2 :]] for call in calls]
    path.parent.mkdir(exist_ok=True)
    path.write_text(comment + pd.DataFrame(rows, columns=COLUMNS).to_csv(sep="\t", index=False))


def write_fields(path, **fields):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{key}: {value}\n" for key, value in fields.items()))


def write_profile(directory, name, kind, datatype, **fields):
    path = directory / f"meta_{datatype.lower()}.txt"
    write_fields(path, genetic_alteration_type=kind, datatype=datatype, data_filename=name, **fields)


def write_case_list(directory, name, suffix, ids):
    fields = {"cancer_study_identifier": "s", "stable_id": f"s_{suffix}", "case_list_ids": "\t".join(ids)}
    write_fields(directory / "case_lists" / name, **fields)


def read_unfiltered(directory, view="mutations", **settings):
    patients = load(directory, views=view, **settings).as_read.patients
    return pd.DataFrame(patients.views[view], patients.ids, patients.features[view])


@pytest.fixture
def portal(trial):
    write_profile(trial.directory, "survival.csv", "CLINICAL", "PATIENT_ATTRIBUTES")
    write_profile(trial.directory, "data/calls.txt", "MUTATION_EXTENDED", "MAF", stable_id="mutations")
    write_case_list(trial.directory, "any_name.txt", "sequenced", trial.genes.index)
    write_case_list(trial.directory, "cases_sequenced.txt", "not_sequenced", trial.genes.index[:3])
    return trial.directory


def test_variant_classes_and_statuses_are_filtered(portal):
    calls = [
        ("TP53", "K000"),
        ("TERT", "K001", "5'Flank"),
        ("MYC", "K002", "5'Flank"),
        ("ATM", "K002", "Silent", ""),
    ]
    calls += [(status, "K003", "Missense_Mutation", status) for status in ("Germline", "LOH", "Wildtype")]
    write_maf(portal / "data/calls.txt", calls)
    view = read_unfiltered(portal)
    assert (len(view), view.sum().to_dict()) == (40, {"TERT": 1, "TP53": 1})
    assert "1 with Mutation_Status LOH" in " ".join(load(portal).data_check.long.split())
    assert read_unfiltered(portal, mutation_filter=[]).shape[1] == 7
    assert list(read_unfiltered(portal, mutation_filter=["5'Flank", "silent", "LOH", "Wildtype"])) == [
        "Germline",
        "TP53",
    ]
    write_profile(
        portal, "data/calls.txt", "MUTATION_EXTENDED", "MAF", variant_classification_filter="5'Flank, IGR"
    )
    assert list(read_unfiltered(portal)) == ["ATM", "TP53"]


@pytest.mark.parametrize("has_definitions", [True, False])
@pytest.mark.parametrize("assignment", ["matrix", "clinical"])
def test_genes_outside_a_panel_are_missing(trial, portal, has_definitions, assignment):
    calls = [("TP53", "K000"), ("TP53", "K020"), ("EGFR", "K021"), ("KRAS", "K022"), ("MYC", "K039")]
    write_maf(portal / "data/calls.txt", calls)
    panels = pd.Series(["SMALL"] * 20 + ["LARGE"] * 15 + ["WES"] * 5, trial.genes.index)
    if assignment == "matrix":
        panels.rename("mutations").rename_axis("SAMPLE_ID").to_csv(portal / "matrix.txt", sep="\t")
        write_profile(portal, "matrix.txt", "GENE_PANEL_MATRIX", "GENE_PANEL_MATRIX")
    else:
        trial.save(survival=trial.outcomes.assign(GENE_PANEL=panels))
    if has_definitions:
        write_fields(portal / "data/data_gene_panel_a.txt", stable_id="SMALL", gene_list="TP53\tKRAS")
        write_fields(portal / "data/data_gene_panel_b.txt", stable_id="LARGE", gene_list="TP53\tKRAS\tEGFR")
    missing_counts = read_unfiltered(portal).isna().sum().to_dict()
    assert missing_counts == {"EGFR": 20, "KRAS": 0 if has_definitions else 20, "MYC": 35, "TP53": 0}
    assert ("no gene list" in " ".join(load(portal).data_check.notices)) != has_definitions
    assert read_unfiltered(portal, gene_panels="ignore").notna().all(axis=None)


def test_a_view_named_after_a_gene_panel_is_read(trial):
    trial.save(mrna=None, gene_panel=trial.genes).assert_round_trip()


def test_gene_panel_files_in_a_directory_are_not_views(trial):
    directory = trial.save(mrna=None, gene_panels={"panel": trial.select_by_event("A", "B")}).directory
    write_maf(directory / "mutations.maf", [("TP53", "K000"), ("EGFR", "K001"), ("TP53", "K001")])
    write_fields(directory / "data_gene_panel_a.txt", stable_id="A", gene_list="TP53")
    view = read_unfiltered(directory, sequenced="all")
    assert view["EGFR"].isna().tolist() == trial.dead.tolist()
    assert list(load(directory, sequenced="all").views["mutations"]) == ["TP53"]


@pytest.mark.parametrize("listing", ["comment", "all"])
def test_unmutated_primary_is_not_replaced_by_its_metastasis(trial, listing):
    samples = pd.DataFrame(
        {
            "sample_id": ["p0", "m0", "p1"],
            "patient_id": ["K000", "K000", "K001"],
            "sample_type": ["Primary", "Metastasis", "Primary"],
        }
    )
    trial.save(mrna=None, index=False, samples=samples)
    comment = "#sequenced_samples: p0 m0 p1 K002 K003\n" if listing == "comment" else ""
    write_maf(trial.directory / "mutations.maf", [("TP53", "m0"), ("TP53", "p1")], comment)
    view = read_unfiltered(trial.directory, sequenced=None if comment else "all")
    assert view["TP53"][:3].tolist() == [0, 1, 0]


def test_listed_barcode_does_not_replace_its_mutated_aliquot(trial):
    patients = [f"TCGA-AA-{number:04d}" for number in range(40)]
    trial.save(mrna=None, survival=trial.outcomes.set_axis(patients))
    calls = [("TP53", f"{patients[0]}-01A-11D-A1"), ("TP53", patients[1]), ("TP53", f"{patients[2]}-06A")]
    listed = [f"{patient}-01" for patient in patients] * 300  # longer than the csv module's default limit
    write_maf(trial.directory / "mutations.maf", calls, f"#sequenced_samples: {' '.join(listed)}\n")
    assert read_unfiltered(trial.directory)["TP53"][:4].tolist() == [1, 1, 0, 0]


def test_discrete_long_copy_numbers_are_zero_where_not_listed(trial, portal):
    write_profile(portal, "cna.txt", "COPY_NUMBER_ALTERATION", "DISCRETE_LONG", stable_id="cna")
    write_case_list(portal, "profiled.txt", "cna", trial.genes.index[:30])
    rows = [
        "Hugo_Symbol|Entrez_Gene_Id|Sample_Id|Value|cbp_driver",
        "MYC|4609|K000|2|Putative_Driver",
        "PTEN|5728|K004|-2|",
    ]
    (portal / "cna.txt").write_text("\n".join(rows).replace("|", "\t"))
    expected = np.zeros((30, 2))
    expected[0, 0], expected[4, 1] = 2, -2
    view = read_unfiltered(portal, "cnv")
    assert list(view) == ["MYC", "PTEN"]
    np.testing.assert_array_equal(view, expected)


def test_a_gene_absent_from_one_of_several_maf_files_is_wild_type(trial):
    write_maf(trial.directory / "a.maf", [("TP53", "K000"), ("ATM", "K003", "Silent")])
    write_maf(trial.directory / "b.maf", [("KRAS", "K001"), ("KRAS", "K000")])
    write_maf(trial.directory / "c.maf", [("KRAS", "K002", "Silent")])
    (trial.directory / "study.yaml").write_text("survival: survival.csv\nviews: {mutations: '*.maf'}")
    view = read_unfiltered(trial.directory / "study.yaml")
    assert view.to_dict("list") == {"TP53": [1, 0, 0, 0], "KRAS": [1, 1, 0, 0]}

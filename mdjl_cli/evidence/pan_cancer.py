"""OncoLnc's Cox regression of each gene in 21 of TCGA's cancers (Anaya, PeerJ Computer Science, 2016)."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mdjl_cli.io.download import fetch_file

NAME = "pan_cancer"
REPOSITORY = "https://raw.githubusercontent.com/OmnesRes/onco_lnc/e8d20e43026ffe4651bd25783db36cabc2c1519f"
GIT_HASHES = {
    "BLCA": "1923a1a8069f30f696a813a3aea264de7c37f330",
    "BRCA": "43e0b2e290b31737a057a3fcfa3799eb449cecb9",
    "CESC": "052994946f1482c291daa84048790823c6847ce4",
    "COAD": "ef464dad5781f174b77fdd76c3df4fc72a569713",
    "ESCA": "3ecaa6c80384ae053396c2fd6cf5e688b7753971",
    "GBM": "65985603e2ad5db8bcca4991ecd7ce5655b9b68e",
    "HNSC": "047d97b49cbac86492ebd84a07776f6c6ebb28b6",
    "KIRC": "c9425efd3b6e0161aebf720c71060479ba12767f",
    "KIRP": "45d2a389ef5d045ce99b0e7392aea67e570d8fe5",
    "LAML": "fc150d847a039e011c7f01a5b3d3be7345c07ca8",
    "LGG": "9c6e6fabd23f0f750911a9f791ee73258cbad429",
    "LIHC": "fd3ac260b38a06c4ae38c9d68d73cf46c53c637a",
    "LUAD": "c443f26af8e0b64623c16168c8091a1a4506ab3b",
    "LUSC": "1c7dd72a254e538e9d2f65679067b175f73a5cd0",
    "OV": "a69cd87c5d369fe715f527173ad208ebadd7fa32",
    "PAAD": "b7359dab2ee41405a264da5c9bbb0950e9ef5d9d",
    "READ": "134989fffcc54199864293f272656a2690a003a2",
    "SARC": "597a97f271f8ba8f2e2c9e0d641753a4040e73b6",
    "SKCM": "c8377f5c2c075043dd5e8c6d5030fba51c1ef300",
    "STAD": "94d26edaf67af728907c2e7b84051940118006a2",
    "UCEC": "32840b9af0054a02285117926a831f671b7e5f6b",
}


def load_pan_cancer_z_scores(data_dir: str | None) -> pd.DataFrame:
    """Load the z-scores as a table of Entrez IDs by cancers; positive means a higher hazard.

    Files that are missing from `data_dir` are downloaded.

    Raises:
        MdjlError: a file is unavailable. The message has its URL and its local path.
    """
    columns = {}
    for cancer, git_hash in GIT_HASHES.items():
        file = f"mrna/cox/{cancer}/coeffs_pvalues.txt"
        path = fetch_file(f"{REPOSITORY}/{file}", f"oncolnc/{file}", data_dir, f"git:{git_hash}")
        genes = pd.read_csv(path, sep="\t", names=["gene", "coefficient", "p"], index_col="gene")
        columns[cancer] = np.sign(genes["coefficient"]) * -ndtri(genes["p"] / 2)
    return pd.DataFrame(columns).rename(index=str)

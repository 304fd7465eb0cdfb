# UCSC Xena, TCGA hub, kidney clear cell carcinoma. Put this file beside the downloads.
name: xena_kirc
survival: "*KIRC_survival.txt*"  # "Curated survival data", with the columns sample, _PATIENT, OS and OS.time
clinical: "*KIRC_clinicalMatrix*"  # "Phenotypes", for covariates
time_unit: days
views:
  mirna: "*miRNA_HiSeq_gene*"

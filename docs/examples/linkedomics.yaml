# LinkedOmics, a TCGA cohort. Put this file beside the downloads; * stands for the rest of a long name.
name: linkedomics
survival: "*.tsi"  # also holds the covariates
time_column: overall_survival
event_column: status
event_value: 1
time_unit: days
views:
  mirna: "*miRNA*.cct*"

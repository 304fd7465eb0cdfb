# Broad GDAC Firehose, kidney clear cell carcinoma. Put this file beside the unpacked archives.
name: firehose_kirc
survival: "*Clinical_Pick_Tier1*/KIRC.clin.merged.picked.txt"  # also holds the covariates
time_column: [days_to_death, days_to_last_followup]
event_column: vital_status
event_value: 1
views:
  mirna:
    file: "*Merge_mirnaseq*/KIRC.mirnaseq*.data.txt"
    measure: reads_per_million_miRNA_mapped  # of the three columns that each sample has

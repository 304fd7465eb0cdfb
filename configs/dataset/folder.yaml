# Your own cohort: a folder of tables, a cBioPortal study or a dataset YAML.
kind: folder

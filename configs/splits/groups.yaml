# Each value of the clinical column splits.column, such as each site, is the test set once.
kind: groups

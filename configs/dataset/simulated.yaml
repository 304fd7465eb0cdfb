# Simulated data with a planted signal; needs no files.
kind: simulated
features: {mrna: 600, methylation: 400, mirna: 150}

# Ablation: what all views have in common, with a graph of the raw views.
name: ciad
estimator: mdjl
representation: common
graph: raw

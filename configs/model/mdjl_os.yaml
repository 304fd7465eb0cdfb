# Ablation: MDJL with a graph of the raw views.
name: mdjl_os
estimator: mdjl
graph: raw

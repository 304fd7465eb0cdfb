# Ablation: the concatenated views, with a graph of the raw views.
name: comd
estimator: mdjl
representation: concatenated
graph: raw

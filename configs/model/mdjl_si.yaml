# Ablation: MDJL without a graph.
name: mdjl_si
estimator: mdjl
graph: none
fusion: null

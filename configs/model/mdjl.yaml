# Pairwise view interactions, a fused patient graph, and a graph network with the Cox loss.
name: mdjl

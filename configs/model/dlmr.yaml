# Aligned view codes and highway layers.
name: dlmr

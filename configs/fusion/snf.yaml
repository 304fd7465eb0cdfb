# Fusion as SNFtool does it: Eq. 6 again after every iteration.
rule: snf

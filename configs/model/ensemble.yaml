# A Bayesian average of Cox models over how much each view matters. Needs no tuning.
name: ensemble

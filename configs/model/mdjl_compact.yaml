# A much cheaper approximation of MDJL.
name: mdjl_compact
estimator: mdjl
compact: true

# Leave-one-out, scored as one pool. A number for n gives that many folds instead.
kind: pooled

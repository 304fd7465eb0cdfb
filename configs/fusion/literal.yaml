# Eq. 6-9 as printed; the matrix becomes constant as T grows.
rule: literal

# Repeated stratified splits into training and test patients.
kind: holdout

# The Laplacian SVM, with unlabelled patients in its graph.
name: lapsvm
estimator: svm
sigma: 3.0
intrinsic: [0, 0.01, 0.1, 1, 10, 100]
neighbours: [5, 10]

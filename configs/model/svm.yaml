# A linear SVM on mRMR features.
name: svm

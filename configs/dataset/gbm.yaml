# TCGA glioblastoma, from the SNF paper; downloaded into data_dir.
kind: snf
name: gbm
url: http://compbio.cs.toronto.edu/SNF/SNF/Software_files/GBM.zip

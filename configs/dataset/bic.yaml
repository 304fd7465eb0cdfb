# TCGA breast invasive carcinoma, from the SNF paper; downloaded into data_dir.
kind: snf
name: bic
url: http://compbio.cs.toronto.edu/SNF/SNF/Software_files/Breast.zip

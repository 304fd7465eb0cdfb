# TCGA kidney renal clear cell carcinoma, from the SNF paper; downloaded into data_dir.
kind: snf
name: krccc
url: http://compbio.cs.toronto.edu/SNF/SNF/Software_files/Kidney.zip

# TCGA colon adenocarcinoma, from the SNF paper; downloaded into data_dir.
kind: snf
name: coad
url: http://compbio.cs.toronto.edu/SNF/SNF/Software_files/Colon.zip

# TCGA lung squamous cell carcinoma, from the SNF paper; downloaded into data_dir.
kind: snf
name: lscc
url: http://compbio.cs.toronto.edu/SNF/SNF/Software_files/Lung.zip
death_flag: corrected  # the file has it inverted; as_distributed reads it unchanged

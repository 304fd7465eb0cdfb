# "An Integrated Deep Network for Cancer Survival Prediction Using Omics Data".
name: dbn
title: Reproduction of the DBN paper
datasets: []  # its cohorts cannot be downloaded, so datasets= is required
splits: repeats

# By the cohort's name. Any other cohort gets its training patients' median time of death.
horizon_years: {kirc: 5.0, krccc: 5.0, hnsc: 2.5, seqc_nb: 9.0, nb: 9.0}

# Settings that a model gets.
models:
  dbn_labelled_only: {model: dbn, model.use_unlabelled: false}

items:
  table1:
    kind: cohorts
    title: Table 1. Cohorts
  fig3:
    kind: pooled_groups
    title: Figure 3. Survival of the predicted classes
    models: [dbn]
    splits: loo
    views: 1
    most_views: 3
    prefer_views: [gene, junction, isoform, transcript, mrna, mirna, methylation]
  fig4:
    kind: accuracy_boxes
    title: Figure 4. Accuracy by view
    models: &classifiers [dbn, svm, lapsvm]
    views: 1
  table2:
    kind: accuracy
    title: Table 2. Accuracy by view
    models: *classifiers
    views: 1
  fig5:
    kind: view_pairs
    title: Figure 5. Gain from adding a second view
    models: [dbn]
    views: 2  # every view alone, and every pair
  unlabelled:
    kind: accuracy
    title: Do the unlabelled patients help?
    models: [dbn, dbn_labelled_only]
    views: 1

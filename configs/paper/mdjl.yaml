# Hao, Jing and Sun, BMC Bioinformatics 23:553 (2022).
name: mdjl
title: Reproduction of the MDJL paper
datasets: [gbm, krccc, lscc, bic]
splits: holdout
fusion: {rule: snf, K: 20, T: 30}  # output made with other values is marked so

# A named dataset that is also run in a second reading.
readings:
  lscc: {label: flag as distributed, settings: {dataset.death_flag: as_distributed}}

audited: mdjl  # its main runs also store test predictions during training, and their graphs

# Settings that compact=true gives a model.
compact:
  mdjl: {model: mdjl_compact}
  ciad: {model.compact: true}
  comd: {model.compact: true}
  mdjl_os: {model.compact: true}
  mdjl_si: {model.compact: true}

items:
  claims:
    kind: claims
    title: The paper's claims
    needs: [fig3, fig4, fig5, fig6, fig8]  # baselines, risk groups, ablations, sensitivity
    # All numbers are from the paper's text. It does not say whether its gains are relative or absolute.
    baselines: [mkl_cox, mdnnmd, dlmr, crossae, vaecox, deepsurv]
    gain_percent: {gbm: 4.4, krccc: 6.3, lscc: 6.9, bic: 7.2}
    logrank_p: {gbm: 3.0e-5, krccc: 0.02, lscc: 0.03, bic: 4.91e-4}
    largest_range: 0.2
  table2:
    kind: cohorts
    title: Table 2. Cohorts
  fig2:
    kind: survival_times
    title: Figure 2. Survival times
  fig3:
    kind: models
    title: Figure 3. MDJL against the baselines
    headline: true
    models: &all_models [mdjl, mkl_cox, mdnnmd, dlmr, crossae, vaecox, deepsurv, ridge_cox, lasso_cox]
  fig4:
    kind: risk_groups
    title: Figure 4. Survival of the test patients
    models: [mdjl]
  fig5:
    kind: models
    title: Figure 5. Ways to learn the representation
    models: [mdjl, ciad, comd]
  fig6:
    kind: models
    title: Figure 6. Ways to use the graph
    models: [mdjl, mdjl_os, mdjl_si]
    also_compare: [[mdjl_os, mdjl_si]]
  fig7:
    kind: graphs
    title: Figure 7. Fused similarity matrices
    models: [mdjl]
  fig8:
    kind: sensitivity
    title: Figure 8. Sensitivity to K and T
    models: [mdjl]
    most_cohorts: 2  # the paper shows GBM and KRCCC
    fusion:
      K: {values: [5, 10, 20, 30, 40, 50], at: {T: 50}}
      T: {values: [10, 20, 30, 50, 70, 100], at: {K: 20}}
  table3:
    kind: timing
    title: Table 3. Training time
    models: *all_models
  audit:
    kind: audit
    title: Audit of picking the best epoch on the test set
    models: [mdjl]

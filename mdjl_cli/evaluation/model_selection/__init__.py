"""Model selection: train/test splits, hyperparameter tuning, and the task that fits one split."""

"""The presets: one folder per group of settings, and in it one file per choice."""

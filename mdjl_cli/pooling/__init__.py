"""Combine several cohorts, from any platforms, into one training cohort that is stratified by cohort."""

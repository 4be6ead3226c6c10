"""Random chains of ops, right and wrong, which mypy and the run time must judge alike."""

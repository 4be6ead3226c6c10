"""Defaults for the fused families, built from the basic ones, so that they run on every back end."""

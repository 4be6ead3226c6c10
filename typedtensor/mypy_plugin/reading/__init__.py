"""Reads the user's code: its syntax, the place that is being checked, and the values of its expressions."""

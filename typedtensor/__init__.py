"""Deep learning with shapes, dtypes, devices and tapes that mypy checks."""

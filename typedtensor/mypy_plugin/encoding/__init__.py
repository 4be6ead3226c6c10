"""How dims, shapes, dtypes, devices and tapes are held in mypy's types."""

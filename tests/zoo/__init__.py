"""Models as a PyTorch user would write them. Each must pass mypy with no cast, ignore or local annotation."""

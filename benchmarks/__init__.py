"""Times typedtensor beside PyTorch and JAX. Run `python -m benchmarks --help`, and see docs/speed.md."""

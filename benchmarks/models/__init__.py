"""Eight kinds of model that people really train, beside PyTorch: python -m benchmarks.models"""

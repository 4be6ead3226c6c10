"""Implementations of the kernel traits. They see buffers, never tensors or tapes."""

"""Functions that make other functions or gradients out of functions of tensors."""

"""Follows plain code: an abstract interpreter, which runs a file on shapes in place of tensors.

It reads Python's own syntax tree, and never runs the user's code. Each op and layer goes through the same checks as
it does for mypy's types. Whatever it cannot follow is `ANYTHING`, which fits everywhere, so it errs towards silence.
"""

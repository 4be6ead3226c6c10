"""Checks one call, of an op, a function or a module, and gives the type of its result."""

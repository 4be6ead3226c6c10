"""Reads tables of numbers: `sheet` finds the cells, `layout` what they are for, and `values` their values."""

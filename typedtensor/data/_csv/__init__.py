"""Reads tables of numbers: `sheet` finds the cells, `layout` what they are for, `values` and `labels` what they say."""

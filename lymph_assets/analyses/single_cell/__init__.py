"""Analyses of the `single_cell` domain."""

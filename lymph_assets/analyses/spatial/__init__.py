"""Analyses of the `spatial` domain."""

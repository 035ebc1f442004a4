"""Analyses of the `survival` domain."""

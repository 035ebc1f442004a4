"""Analyses of the `states` domain."""

"""Analyses of the `subtypes` domain."""

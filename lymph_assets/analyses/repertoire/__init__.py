"""Analyses of the `repertoire` domain."""

"""Analyses of the `expression` domain."""

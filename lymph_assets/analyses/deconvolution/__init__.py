"""Analyses of the `deconvolution` domain."""

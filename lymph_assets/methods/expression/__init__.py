"""Normalisation, scaling and quality control of genes-by-samples matrices."""

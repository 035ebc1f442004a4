"""Simulated cohorts with known ground truth, for the demo, tests and benchmarks.

The figures in the docs depend on the exact random streams, so the order and shape of the draws must not change.
"""

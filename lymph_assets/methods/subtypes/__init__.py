"""Subtype classifiers. Each module declares its own as a `Classifier`, and `registry` discovers them."""

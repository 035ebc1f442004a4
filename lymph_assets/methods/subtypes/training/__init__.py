"""Training of new classifiers on a cohort. The registry does not import this package."""

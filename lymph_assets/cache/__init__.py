"""Content-based caching: what each asset read, and whether that has changed. No Dagster."""

"""Immutable Parquet files, pointers to the current ones, and a DuckDB catalogue of views over them."""

"""Analysis functions, which turn `Inputs` into tables. No Dagster, DuckDB or storage paths."""

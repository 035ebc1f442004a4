"""The `Table` objects, in one module per domain. Parquet schemas, views and the docs derive from them."""

"""The values of the `--format` options."""

from enum import StrEnum


class QueryFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class ExportFormat(StrEnum):
    """The value is also the file extension."""

    CSV = "csv"
    XLSX = "xlsx"
    PARQUET = "parquet"
    H5AD = "h5ad"
    DUCKDB = "duckdb"
    SVG = "svg"
    PDF = "pdf"

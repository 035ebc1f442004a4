"""Writers for the formats that DuckDB streams: CSV, Parquet and DuckDB.

Each writes the tables `table_names`, or all if that is empty, to `output_directory`.
"""

from collections.abc import Sequence
from pathlib import Path

from lymph_assets.warehouse.catalog import COMPATIBLE_STORAGE, VERSION_MACRO
from lymph_assets.warehouse.export.source import ExportSource, qualify_table_name
from lymph_assets.warehouse.names import FORMULA_PREFIXES, quote_identifier, quote_literal


def write_csv(source: ExportSource, table_names: Sequence[str], output_directory: Path) -> None:
    """Write a file per table. Text that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    with source.connect(output_directory) as connection:
        for name in source.count_rows(connection, table_names):
            relation = connection.sql(f"FROM {qualify_table_name(name)}")
            expressions = [
                _build_formula_escape(column) if str(column_type) == "VARCHAR" else column
                for column, column_type in zip(map(quote_identifier, relation.columns), relation.types, strict=True)
            ]
            query = f"SELECT {', '.join(expressions)} FROM {qualify_table_name(name)}"
            connection.execute(f"COPY ({query}) TO {quote_literal(output_directory / f'{name}.csv')}")


def _build_formula_escape(quoted_column: str) -> str:
    # DuckDB would plan `IN` as a join, which lets its threads reorder the rows.
    is_formula = " OR ".join(f"prefix({quoted_column}, {quote_literal(prefix)})" for prefix in FORMULA_PREFIXES)
    return f"if({is_formula}, '''' || {quoted_column}, {quoted_column}) AS {quoted_column}"


def write_parquet(source: ExportSource, table_names: Sequence[str], output_directory: Path) -> None:
    """Write a file per table."""
    with source.connect(output_directory) as connection:
        for name in source.count_rows(connection, table_names):
            path = output_directory / f"{name}.parquet"
            connection.execute(f"COPY (FROM {qualify_table_name(name)}) TO {quote_literal(path)} (COMPRESSION zstd)")


def write_database(source: ExportSource, table_names: Sequence[str], output_directory: Path) -> None:
    """Write one database. It includes the empty tables, so that any query of `lymph.duckdb` also runs on it."""
    path = output_directory / "export.duckdb"
    with source.connect(output_directory) as connection:
        connection.execute(f"ATTACH {quote_literal(path)} AS output ({COMPATIBLE_STORAGE}); USE output; BEGIN")
        for name in table_names or source.tables:
            table = source.tables[name]
            output_table = f"output.main.{quote_identifier(name)}"
            statements = [
                f"CREATE TABLE {output_table} AS FROM {qualify_table_name(name)}",
                f"COMMENT ON TABLE {output_table} IS {quote_literal(table.description)}",
            ]
            for column in table.columns:
                output_column = f"{output_table}.{quote_identifier(column.name)}"
                statements.append(f"COMMENT ON COLUMN {output_column} IS {quote_literal(column.description)}")
            connection.execute("; ".join(statements))
        connection.execute(f"{VERSION_MACRO}; COMMIT; USE memory; CHECKPOINT output; DETACH output")

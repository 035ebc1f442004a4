"""The Excel writer: a contents sheet, then a sheet per table. Text is never converted to a number, link or formula."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from lymph_assets.warehouse.export.source import ExportSource, qualify_table_name
from lymph_assets.warehouse.names import deduplicate_names, quote_identifier
from lymph_assets.warehouse.query import fetch_rows

# Excel's limits. The row count excludes the header.
MAX_ROW_COUNT = 1_048_575
MAX_COLUMN_COUNT = 16_384
MAX_CELL_LENGTH = 32_767
MAX_SHEET_NAME_LENGTH = 31
# A longer table makes the workbook slow to write and to open, so it is written only if it is requested by name.
MAX_DEFAULT_ROW_COUNT = 100_000

_CONTENTS_SHEET_NAME = "contents"
_RESERVED_SHEET_NAMES = (_CONTENTS_SHEET_NAME, "history")  # Excel reserves "History" for change tracking.
_CONTENTS_COLUMN_WIDTHS = {"table": 30, "rows": 12, "description": 110, "left out because": 60}
# In a column with the text format, "@", Excel does not convert `007` or `SEPT9` even when the cell is edited.
_NUMBER_FORMATS = {"VARCHAR": "@", "JSON": "@", "TIMESTAMP": "yyyy-mm-dd hh:mm:ss"}
_TEXT_COLUMN_WIDTH = 20
_NUMBER_COLUMN_WIDTH = 12
_FILTER_BUTTON_WIDTH = 4
_ALL_CELLS = "A1:XFD1048576"


def write_workbook(source: ExportSource, table_names: Sequence[str], output_directory: Path) -> None:
    """Write the tables `table_names`, or all that have rows if that is empty, to a workbook in `output_directory`."""
    options = {"constant_memory": True, "tmpdir": output_directory, "use_zip64": True}
    with source.connect(output_directory) as connection:
        row_counts = source.count_rows(connection, table_names)
        sheet_names = _assign_sheet_names(list(row_counts))
        workbook = Workbook(output_directory / "export.xlsx", options)
        contents_sheet = workbook.add_worksheet(_CONTENTS_SHEET_NAME)
        for name, row_count in row_counts.items():
            column_count = len(connection.sql(f"FROM {qualify_table_name(name)}").columns)
            if row_count > MAX_ROW_COUNT or column_count > MAX_COLUMN_COUNT:
                source.omissions[name] = "too large for an Excel sheet; use --format csv or parquet"
            elif row_count > MAX_DEFAULT_ROW_COUNT and not table_names:
                source.omissions[name] = (
                    f"over {MAX_DEFAULT_ROW_COUNT:,} rows; request it with --table, or use --format csv"
                )
            else:
                is_truncated = _write_table_sheet(workbook, workbook.add_worksheet(sheet_names[name]), connection, name)
                if is_truncated:
                    source.omissions[f"the ends of long cells in {name}"] = (
                        f"an Excel cell holds at most {MAX_CELL_LENGTH:,} characters"
                    )
    _write_contents_sheet(workbook, contents_sheet, source, row_counts, sheet_names)
    try:
        workbook.close()
    except FileCreateError as error:
        raise OSError(f"The export could not be written: {error}") from error


def _assign_sheet_names(table_names: Sequence[str]) -> dict[str, str]:
    """Return the sheet name of each table: its own, unless that is reserved or too long, as a plugin's may be."""
    sheet_names = {
        name: name for name in table_names if len(name) <= MAX_SHEET_NAME_LENGTH and name not in _RESERVED_SHEET_NAMES
    }
    invalid_names = [name for name in table_names if name not in sheet_names]
    prefix_length = MAX_SHEET_NAME_LENGTH - len("_999")  # Leaves room for the suffix of `deduplicate_names`.
    replacements = deduplicate_names(
        (name[:prefix_length] for name in invalid_names), reserved=(*_RESERVED_SHEET_NAMES, *sheet_names)
    )
    return sheet_names | dict(zip(invalid_names, replacements, strict=True))


def _write_contents_sheet(
    workbook: Workbook, sheet: Worksheet, source: ExportSource, row_counts: dict[str, int], sheet_names: dict[str, str]
) -> None:
    """Write a row for each table, with a link to its sheet, and for each omission."""
    for column_index, width in enumerate(_CONTENTS_COLUMN_WIDTHS.values()):
        sheet.set_column(column_index, column_index, width)
    _write_header(workbook, sheet, _CONTENTS_COLUMN_WIDTHS)
    name_column, row_count_column, description_column, reason_column = range(len(_CONTENTS_COLUMN_WIDTHS))
    for row_index, name in enumerate(row_counts | source.omissions, start=1):
        if name in source.omissions:
            _write_text(sheet, row_index, name_column, name)
            _write_text(sheet, row_index, reason_column, source.omissions[name])
        else:
            sheet.write_url(row_index, name_column, f"internal:'{sheet_names[name]}'!A1", string=name)
        if name in row_counts:
            sheet.write_number(row_index, row_count_column, row_counts[name])
            _write_text(sheet, row_index, description_column, source.tables[name].description)


def _write_table_sheet(
    workbook: Workbook, sheet: Worksheet, connection: duckdb.DuckDBPyConnection, table_name: str
) -> bool:
    """Write the table `table_name`, and return whether any text was truncated to `MAX_CELL_LENGTH`."""
    relation = connection.sql(f"FROM {qualify_table_name(table_name)}")
    column_types = dict(zip(relation.columns, map(str, relation.types), strict=True))
    _format_columns(workbook, sheet, column_types)
    _write_header(workbook, sheet, column_types)
    # Widening through text keeps a single-precision 0.1 from becoming 0.10000000149.
    expressions = [
        f"{quote_identifier(name)}::VARCHAR::DOUBLE" if column_type == "FLOAT" else quote_identifier(name)
        for name, column_type in column_types.items()
    ]
    connection.execute(f"SELECT {', '.join(expressions)} FROM {qualify_table_name(table_name)}")
    row_index = 0
    is_truncated = False
    for row_index, row in enumerate(fetch_rows(connection), start=1):
        for column_index, value in enumerate(row):
            if isinstance(value, str):
                is_truncated |= len(value) > MAX_CELL_LENGTH
                _write_text(sheet, row_index, column_index, value[:MAX_CELL_LENGTH])
            elif isinstance(value, float) and not math.isfinite(value):
                sheet.write_string(row_index, column_index, str(value))
            elif value is not None:
                sheet.write(row_index, column_index, value)
    sheet.autofilter(0, 0, row_index, len(column_types) - 1)
    sheet.ignore_errors({"number_stored_as_text": _ALL_CELLS})
    return is_truncated


def _format_columns(workbook: Workbook, sheet: Worksheet, column_types: dict[str, str]) -> None:
    formats = {column_type: workbook.add_format({"num_format": code}) for column_type, code in _NUMBER_FORMATS.items()}
    for column_index, (name, column_type) in enumerate(column_types.items()):
        min_width = _TEXT_COLUMN_WIDTH if column_type in formats else _NUMBER_COLUMN_WIDTH
        width = max(len(name) + _FILTER_BUTTON_WIDTH, min_width)
        sheet.set_column(column_index, column_index, width, formats.get(column_type))


def _write_header(workbook: Workbook, sheet: Worksheet, column_names: Iterable[str]) -> None:
    sheet.set_row(0, None, workbook.add_format({"bold": True, "bottom": 1}))
    for column_index, name in enumerate(column_names):
        _write_text(sheet, 0, column_index, name)
    sheet.freeze_panes(1, 0)


def _write_text(sheet: Worksheet, row_index: int, column_index: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would write this string unescaped, as its own rich text markup. It escapes rich text fragments,
        # and requires at least three of them.
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        sheet.write_string(row_index, column_index, text)

"""Quoting and normalization of users' text for SQL, spreadsheets, column names and file names."""

import re
from collections.abc import Iterable

# A spreadsheet evaluates a CSV cell that starts with one of these as a formula.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def quote_literal(value: object) -> str:
    """Return `str(value)` as an SQL string literal."""
    return "'" + str(value).replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier, which may be a keyword or contain any character."""
    return '"' + name.replace('"', '""') + '"'


def to_identifier(text: str) -> str:
    """Convert `text` to snake case, such as ``lymphoma_b_cells``, which cannot be a formula, markup or a path."""
    return re.sub(r"[\W_]+", "_", text).strip("_").lower() or "unnamed"


def deduplicate_names(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Append the first unused suffix of `_2`, `_3`, ... to each name that is repeated or in `reserved`.

    The comparison is case-insensitive.
    """
    used_keys = {name.casefold() for name in reserved}
    unique_names = []
    for name in names:
        candidate = name
        suffix = 1
        while candidate.casefold() in used_keys:
            suffix += 1
            candidate = f"{name}_{suffix}"
        used_keys.add(candidate.casefold())
        unique_names.append(candidate)
    return unique_names

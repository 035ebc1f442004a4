"""The types that describe a table and its data checks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lymph_assets.partition import PartitionKind

type ColumnType = Literal["VARCHAR", "DOUBLE", "FLOAT", "BIGINT", "BOOLEAN", "JSON", "TIMESTAMP"]

_TABLE_NAME = re.compile(r"[a-z][a-z0-9_]*")


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    description: str


@dataclass(frozen=True)
class Table:
    """The schema of a table. Create one with `define_table`.

    Attributes
    ----------
    key_column_count
        The number of leading `own_columns` that identify a row within a partition.
    own_columns
        Every column except the first, `cohort` or `study`, which the warehouse adds.
    """

    name: str
    description: str
    key_column_count: int
    own_columns: tuple[Column, ...]
    partition_kind: PartitionKind = PartitionKind.COHORT

    def __post_init__(self) -> None:
        if not _TABLE_NAME.fullmatch(self.name):
            raise ValueError(f"Table name {self.name!r}: expected lowercase letters, digits and underscores.")
        if len({column.name.casefold() for column in self.columns}) < len(self.columns):
            raise ValueError(f"Table {self.name}: expected distinct column names, other than `{self.partition_kind}`.")

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def columns(self) -> tuple[Column, ...]:
        kind = self.partition_kind.value
        return (Column(kind, "VARCHAR", f"The {kind}'s name"), *self.own_columns)


@dataclass(frozen=True)
class Check:
    """A data quality check. A failure is reported and stops nothing.

    Attributes
    ----------
    description
        The condition under which the check passes.
    measure
        The label of the number that the check measures, such as "minimum event count".
    """

    name: str
    description: str
    measure: str


def define_table(
    name: str,
    description: str,
    key_columns: Sequence[Column],
    *value_columns: Column,
    partition_kind: PartitionKind = PartitionKind.COHORT,
) -> Table:
    """Create a `Table` whose rows are unique in `key_columns` within each cohort or study."""
    return Table(name, description, len(key_columns), (*key_columns, *value_columns), partition_kind)


def text_column(name: str, description: str) -> Column:
    return Column(name, "VARCHAR", description)


def float_column(name: str, description: str) -> Column:
    return Column(name, "DOUBLE", description)


def integer_column(name: str, description: str) -> Column:
    return Column(name, "BIGINT", description)


def boolean_column(name: str, description: str) -> Column:
    return Column(name, "BOOLEAN", description)

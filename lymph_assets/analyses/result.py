"""The return value of an analysis."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd

from lymph_assets.analyses.frames import concat_frames
from lymph_assets.errors import format_count, format_list
from lymph_assets.intake.files import IngestionLog
from lymph_assets.methods.withheld import Withheld
from lymph_assets.tables.rows import Rows
from lymph_assets.tables.schema import Check, Table


@dataclass(frozen=True)
class CheckResult:
    """`value` is the check's measure. `problem` describes the failure, and is None if the check passed."""

    value: float
    problem: str | None = None


@dataclass
class AnalysisResult:
    """The tables of one asset for one cohort or study, which are published together.

    Attributes
    ----------
    tables
        The rows of each table, without the first column. An omitted table is published empty.
    withheld
        By result, the reason why it was not computed.
    checks
        The checks that were evaluated. Omit a check that had no data to check.
    seed
        The random seed, if one was used.
    state
        Values that the next computation receives as `Inputs.previous_state`.
    """

    tables: dict[Table, Rows] = field(default_factory=dict)
    withheld: dict[str, str] = field(default_factory=dict)
    checks: dict[Check, CheckResult] = field(default_factory=dict)
    ingestion_log: IngestionLog = field(default_factory=IngestionLog)
    seed: int | None = None
    state: dict[str, dict[str, str]] = field(default_factory=dict)
    _pending_rows: dict[Table, list[pd.DataFrame]] = field(default_factory=dict, init=False)

    def append_rows(self, tables: Mapping[Table, pd.DataFrame]) -> None:
        """Append rows to tables that are built in parts."""
        for table, rows in tables.items():
            self._pending_rows.setdefault(table, []).append(rows)

    def collect_tables(self) -> dict[Table, Rows]:
        """Move the appended rows into `tables`, and return `tables`."""
        while self._pending_rows:
            table, frames = self._pending_rows.popitem()
            self.tables[table] = concat_frames(frames)
        return self.tables

    def get_frame(self, table: Table) -> pd.DataFrame:
        """Return the rows of `table` so far; an empty frame if it has none."""
        rows = self.collect_tables().get(table, pd.DataFrame())
        if not isinstance(rows, pd.DataFrame):
            raise TypeError(f"{table.name} was given as matrices, not as a frame.")
        return rows

    @contextmanager
    def catch_withheld(self, result_name: str) -> Iterator[None]:
        """Catch `Withheld`, and record its message as the reason why `result_name` is withheld."""
        try:
            yield
        except Withheld as reason:
            self.withheld[result_name] = str(reason)


def describe_findings(names: Collection[str] | pd.Index, noun: str, finding: str) -> str | None:
    """Format a check's problem, such as `2 samples with no clinical row: A, B`. Return None if `names` is empty."""
    return f"{format_count(len(names), noun)} {finding}: {format_list(names, 20)}" if len(names) else None

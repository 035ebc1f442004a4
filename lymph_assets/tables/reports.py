"""Tables that list the figures of the HTML reports."""

from lymph_assets.partition import PartitionKind
from lymph_assets.tables.columns import REASON
from lymph_assets.tables.schema import Check, define_table, text_column

_FIGURE = [text_column("table_name", "The table that it shows"), text_column("figure", "The figure's name")]

COHORT_REPORT = define_table(
    "cohort_report", "The cohort's page, `reports/<cohort>.html`, with a row for each figure.", _FIGURE, REASON
)

STUDY_REPORT = define_table(
    "study_report",
    "The study's page, `reports/studies/<study>.html`, with a row for each figure.",
    _FIGURE,
    REASON,
    partition_kind=PartitionKind.STUDY,
)

FIGURES_DRAWN = Check("figures_drawn", "Every figure could be drawn.", "figures that failed")

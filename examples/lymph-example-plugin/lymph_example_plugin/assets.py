"""An asset with a warehouse table, and a plain Dagster asset that reads one."""

import dagster as dg
import pandas as pd

from lymph_assets.analyses.inputs import Inputs
from lymph_assets.analyses.result import AnalysisResult
from lymph_assets.defs.decorator import table_asset
from lymph_assets.defs.partitions import COHORTS
from lymph_assets.tables.schema import define_table, integer_column, text_column
from lymph_assets.tables.states import ECOTYPE_CALLS, ECOTYPES

ECOTYPE_COUNTS = define_table(
    "ecotype_counts",
    "The number of samples called as each ecotype.",
    [text_column("model", "State model"), text_column("ecotype", "Ecotype")],
    integer_column("sample_count", "Samples with this call"),
)


@table_asset(tables=[ECOTYPE_COUNTS], group_name="example", deps=[ECOTYPES])
def ecotype_counts(inputs: Inputs) -> AnalysisResult:
    """The number of samples called as each ecotype."""
    calls = inputs.read_table(ECOTYPE_CALLS)
    counts = calls.groupby(["model", "ecotype"]).size().reset_index(name="sample_count")
    return AnalysisResult({ECOTYPE_COUNTS: counts})


@dg.asset(
    partitions_def=COHORTS,
    group_name="example",
    ins={"calls": dg.AssetIn("ecotypes", metadata={"table": "ecotype_calls"})},
)
def called_fraction(calls: pd.DataFrame) -> float:
    """The fraction of samples that have an ecotype call."""
    return float(calls["ecotype"].notna().mean())

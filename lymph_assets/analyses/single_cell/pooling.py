"""Meta-analysis of cell states over the single-cell cohorts of a study."""

import pandas as pd

from lymph_assets.analyses.inputs import Inputs, Relation
from lymph_assets.analyses.result import AnalysisResult
from lymph_assets.methods.single_cell.pooling import pool_markers, pool_states
from lymph_assets.tables.schema import Table
from lymph_assets.tables.single_cell import (
    POOLED_CELL_STATES,
    POOLED_STATE_MARKERS,
    SINGLE_CELL_RECOVERY,
    SINGLE_CELL_STATE_GENES,
    STATE_ENRICHMENT,
)


def pool_cell_states(inputs: Inputs) -> AnalysisResult:
    """Pool each state's markers, recovery and tumor enrichment over the study's cohorts."""
    state_genes = _read_from_all_cohorts(inputs, SINGLE_CELL_STATE_GENES)
    if state_genes.empty:
        return AnalysisResult()
    tumor_tests = _read_from_all_cohorts(inputs, STATE_ENRICHMENT).query("variable == 'origin'")
    states = pool_states(_read_from_all_cohorts(inputs, SINGLE_CELL_RECOVERY), tumor_tests)
    return AnalysisResult({POOLED_STATE_MARKERS: pool_markers(state_genes), POOLED_CELL_STATES: states})


def _read_from_all_cohorts(inputs: Inputs, table: Table) -> pd.DataFrame:
    """Concatenate `table` over the study's cohorts, with a `cohort` column. An empty table keeps its columns."""
    cohorts = inputs.get_related_cohorts(Relation.STUDY_MEMBERS)
    if not cohorts:
        return pd.DataFrame()
    frames = [inputs.read_table(table, cohort).assign(cohort=cohort) for cohort in cohorts]
    nonempty_frames = [frame for frame in frames if len(frame)]
    return pd.concat(nonempty_frames, ignore_index=True) if nonempty_frames else frames[0]

"""The assets of the `repertoire` domain."""

from typing import TYPE_CHECKING

from lymph_assets.analyses.inputs import Inputs, Relation
from lymph_assets.analyses.repertoire import checks
from lymph_assets.defs import input_assets
from lymph_assets.defs.decorator import table_asset
from lymph_assets.paths import InputDirectory
from lymph_assets.tables.expression import SAMPLES
from lymph_assets.tables.repertoire import (
    CLONOTYPES,
    DIAGNOSIS_CALLS,
    DIAGNOSIS_CLASSES,
    DIAGNOSIS_COMPONENTS,
    DIAGNOSIS_CONFOUNDERS,
    DIAGNOSIS_CONFUSION,
    DIAGNOSIS_CURVE,
    DIAGNOSIS_HELD_OUT,
    DIAGNOSIS_MODELS,
    DIAGNOSIS_PREDICTORS,
    DIAGNOSIS_PROBABILITIES,
    DIAGNOSIS_REFERENCE,
    DIAGNOSIS_SCORES,
    DIAGNOSIS_SEARCH,
    DIAGNOSIS_TREES,
    DIAGNOSIS_WEIGHTS,
    REPERTOIRE_COMPARISONS,
    REPERTOIRE_GENE_USAGE,
    REPERTOIRE_GROUPS,
    REPERTOIRE_METRICS,
    SHARED_CLONES,
    TOP_CLONOTYPES,
)

if TYPE_CHECKING:
    from lymph_assets.analyses.result import AnalysisResult

GROUP_NAME = "repertoire"


@table_asset(
    tables=[CLONOTYPES, REPERTOIRE_METRICS, TOP_CLONOTYPES, REPERTOIRE_GENE_USAGE, SHARED_CLONES],
    group_name=GROUP_NAME,
    deps=[input_assets.repertoire_files, SAMPLES],
    checks=[checks.REPERTOIRES_ARE_DISTINCT, checks.TOP_CLONES_ARE_PRIVATE, checks.DOMINANT_CLONES_ARE_PRODUCTIVE],
    required_inputs=[f"{InputDirectory.REPERTOIRES}/"],
)
def clonotypes(inputs: Inputs) -> AnalysisResult:
    """Clonotypes, diversity and gene usage of the B-cell receptor repertoires in `repertoires/`."""
    from lymph_assets.analyses.repertoire.clonotypes import collect_clonotypes

    return collect_clonotypes(inputs)


@table_asset(
    tables=[
        DIAGNOSIS_MODELS,
        DIAGNOSIS_SEARCH,
        DIAGNOSIS_CURVE,
        DIAGNOSIS_HELD_OUT,
        DIAGNOSIS_SCORES,
        DIAGNOSIS_CONFUSION,
        DIAGNOSIS_CLASSES,
        DIAGNOSIS_PREDICTORS,
        DIAGNOSIS_COMPONENTS,
        DIAGNOSIS_CONFOUNDERS,
        DIAGNOSIS_WEIGHTS,
        DIAGNOSIS_TREES,
        DIAGNOSIS_REFERENCE,
    ],
    group_name=GROUP_NAME,
    deps=[input_assets.cohort_settings, CLONOTYPES, SAMPLES],
    checks=[checks.DIAGNOSIS_IS_NOT_CONFOUNDED, checks.DIAGNOSIS_CLASSES_ARE_LARGE, checks.DIAGNOSIS_BEATS_CHANCE],
    required_inputs=["discover.diagnosis"],
)
def diagnosis_models(inputs: Inputs) -> AnalysisResult:
    """A classifier of diagnosis from repertoires, trained on this cohort, with its held-out scores."""
    from lymph_assets.analyses.repertoire.training import train_diagnosis_model

    return train_diagnosis_model(inputs)


@table_asset(
    tables=[DIAGNOSIS_CALLS, DIAGNOSIS_PROBABILITIES, REPERTOIRE_GROUPS, REPERTOIRE_COMPARISONS],
    group_name=GROUP_NAME,
    # A name in `groups` that is not a clinical column is an error, unless the cohort has files in cells/.
    deps=[input_assets.cohort_settings, input_assets.cell_files, CLONOTYPES, DIAGNOSIS_MODELS, SAMPLES],
    cross_cohort_deps={Relation.DIAGNOSIS_TRAINING: [DIAGNOSIS_MODELS]},
    required_inputs=[f"{InputDirectory.REPERTOIRES}/"],
)
def diagnosis_calls(inputs: Inputs) -> AnalysisResult:
    """The calls of the study's repertoire classifiers, and comparisons of repertoires between groups."""
    from lymph_assets.analyses.repertoire.calls import call_diagnoses

    return call_diagnoses(inputs)

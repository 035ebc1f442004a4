"""The assets of the `spatial` domain."""

from typing import TYPE_CHECKING

from lymph_assets.analyses.inputs import Inputs, Relation
from lymph_assets.analyses.spatial import checks
from lymph_assets.defs import input_assets
from lymph_assets.defs.decorator import table_asset
from lymph_assets.paths import InputDirectory
from lymph_assets.tables.deconvolution import SIGNATURE_MATRIX
from lymph_assets.tables.expression import SAMPLES
from lymph_assets.tables.spatial import (
    CLUSTER_NEIGHBOURS,
    ECOTYPE_COLOCALISATION,
    IMAGING_CELLS,
    IMAGING_REGIONS,
    REGION_CLUSTERS,
    REGION_NEIGHBOURS,
    REGION_PHENOTYPES,
    SAMPLE_NEIGHBOURS,
    SECTION_FITS,
    SPATIAL_DIFFERENCES,
    SPATIAL_FEATURES,
    SPOT_DISTANCES,
    SPOT_ECOTYPES,
    SPOT_FRACTIONS,
    SPOT_REGIONS,
    SPOT_STATES,
    SPOTS,
    STATE_COLOCALISATION,
    STATE_DISTANCES,
)
from lymph_assets.tables.states import STATE_BASIS

if TYPE_CHECKING:
    from lymph_assets.analyses.result import AnalysisResult

GROUP_NAME = "spatial"
_IMAGING_DIRECTORY = f"{InputDirectory.IMAGING}/"
_VISIUM_DIRECTORY = f"{InputDirectory.VISIUM}/"


@table_asset(
    tables=[IMAGING_CELLS, IMAGING_REGIONS, REGION_PHENOTYPES, REGION_NEIGHBOURS, SAMPLE_NEIGHBOURS],
    group_name=GROUP_NAME,
    deps=[input_assets.cohort_settings, input_assets.spatial_files, SAMPLES],
    checks=[checks.CELLS_HAVE_NEIGHBOURS],
    required_inputs=[_IMAGING_DIRECTORY],
)
def imaging_cells(inputs: Inputs) -> AnalysisResult:
    """Phenotypes and neighbors of the imaged cells in `imaging/`."""
    from lymph_assets.analyses.spatial.imaging import analyze_imaging

    return analyze_imaging(inputs)


@table_asset(
    tables=[
        SPOTS,
        SPOT_REGIONS,
        SPOT_FRACTIONS,
        SECTION_FITS,
        SPOT_STATES,
        SPOT_ECOTYPES,
        STATE_COLOCALISATION,
        ECOTYPE_COLOCALISATION,
        SPOT_DISTANCES,
        STATE_DISTANCES,
    ],
    group_name=GROUP_NAME,
    deps=[
        input_assets.cohort_settings,
        input_assets.models,
        input_assets.spatial_files,
        SAMPLES,
        SIGNATURE_MATRIX,
        STATE_BASIS,
    ],
    cross_cohort_deps={Relation.SIGNATURE: [SIGNATURE_MATRIX], Relation.STATE_DISCOVERY: [STATE_BASIS]},
    checks=[checks.SPOTS_USABLE, checks.SECTIONS_FIT],
    required_inputs=[_VISIUM_DIRECTORY],
)
def spots(inputs: Inputs) -> AnalysisResult:
    """Fractions, states and ecotypes of each Visium spot, and their colocalization."""
    from lymph_assets.analyses.spatial.spots import analyze_spots

    return analyze_spots(inputs)


@table_asset(
    tables=[SPATIAL_FEATURES, REGION_CLUSTERS, CLUSTER_NEIGHBOURS, SPATIAL_DIFFERENCES],
    group_name=GROUP_NAME,
    # `cell_files` decides whether a name in `groups` that is not a clinical column is an error.
    deps=[input_assets.cell_files, input_assets.cohort_settings, IMAGING_CELLS, SAMPLES, SPOTS],
    required_inputs=[_IMAGING_DIRECTORY, _VISIUM_DIRECTORY],
)
def spatial_features(inputs: Inputs) -> AnalysisResult:
    """Spatial features of each sample, clusters of imaged regions, and differences between groups."""
    from lymph_assets.analyses.spatial.features import collect_spatial_features

    return collect_spatial_features(inputs)

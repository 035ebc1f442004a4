"""The data checks of the `spatial` domain."""

from lymph_assets.tables.schema import Check

CELLS_HAVE_NEIGHBOURS = Check(
    "cells_have_neighbours",
    "In every sample, at least 80% of the imaged cells are in a Delaunay edge.",
    "minimum share of a sample's cells that are in an edge",
)
SPOTS_USABLE = Check(
    "spots_usable",
    "In every section, at least half of the spots have `space.min_genes` genes.",
    "minimum share of a section's spots with enough genes",
)
SECTIONS_FIT = Check(
    "sections_fit",
    "In every section with states, the spots fit the model with a mean z-score of at least 2.",
    "minimum mean fit z-score",
)

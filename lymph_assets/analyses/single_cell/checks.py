"""The data checks of the `single_cell` domain."""

from lymph_assets.tables.schema import Check

CELLS_USABLE = Check(
    "cells_usable",
    "In every sample, at least half of the cells pass quality control.",
    "minimum share of a sample's cells that pass",
)
CELLS_TYPED = Check(
    "cells_typed",
    "In every sample, at least half of the cells have a type.",
    "minimum share of a sample's cells with a type",
)
CELL_GENES_SHARED = Check(
    "cell_genes_shared",
    "At least half of the genes of every count file are in all the other count files.",
    "minimum share of a file's genes that are shared",
)

"""The data checks of the `states` domain."""

from lymph_assets.tables.schema import Check

MIN_GENE_COVERAGE = 0.7

STATE_GENES_MEASURED = Check(
    "state_genes_measured",
    f"At least {MIN_GENE_COVERAGE:.0%} of every cell type's genes were measured.",
    "minimum gene coverage",
)

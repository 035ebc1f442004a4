"""The data checks of the `subtypes` domain."""

from lymph_assets.tables.schema import Check

SUBTYPES_DISTINCT = Check(
    "subtypes_distinct",
    "The trained subtypes are distinct clusters, not partitions of a gradient.",
    "separation of the two closest clusters, in standard deviations",
)

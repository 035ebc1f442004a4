"""The data checks of the `repertoire` domain."""

from lymph_assets.tables.schema import Check

REPERTOIRES_ARE_DISTINCT = Check(
    "repertoires_are_distinct", "No two samples have identical clonotypes and counts.", "duplicate repertoire count"
)
TOP_CLONES_ARE_PRIVATE = Check(
    "top_clones_are_private",
    "No dominant clone is shared between patients.",
    "count of sample sets that share a dominant clone",
)
DOMINANT_CLONES_ARE_PRODUCTIVE = Check(
    "dominant_clones_are_productive",
    "The productive filter removed no repertoire's only dominant clone.",
    "count of repertoires with a non-productive dominant clone",
)
DIAGNOSIS_IS_NOT_CONFOUNDED = Check(
    "diagnosis_is_not_confounded",
    "Neither depth, format, tissue, primers nor batch predicts the label.",
    "confounded variable count",
)
DIAGNOSIS_CLASSES_ARE_LARGE = Check(
    "diagnosis_classes_are_large",
    "Every class has enough patients to be trained on.",
    "minimum patient count per class",
)
DIAGNOSIS_BEATS_CHANCE = Check(
    "diagnosis_beats_chance",
    "The 95% interval of the held-out weighted F1 is above the score of random guessing.",
    "lower bound of weighted F1 minus chance",
)

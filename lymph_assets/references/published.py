"""The pins of the published models that no classifier declares, from `published.json`. No model is bundled.

`analyses.subtypes.classifiers.collect_references` adds those of the classifiers.
"""

import json
from pathlib import Path

from lymph_assets.methods.reference import Reference
from lymph_assets.paths import DataDirectory

__all__ = ["REFERENCES", "Reference", "get_reference_directory"]

REFERENCES = {
    name: Reference(name=name, **pin)
    for name, pin in json.loads(Path(__file__).with_name("published.json").read_bytes()).items()
}


def get_reference_directory(reference: Reference, data_directory: DataDirectory) -> Path:
    """Return the directory into which the files of `reference` are fetched."""
    return data_directory.references / reference.repository

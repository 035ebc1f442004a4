"""The features that spatial data contribute to the `patient_features` asset. This module reads only tables."""

from collections.abc import Iterator

import pandas as pd

from lymph_assets.analyses.inputs import Inputs
from lymph_assets.tables.spatial import SPATIAL_FEATURES


def list_features(inputs: Inputs) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield (source, samples-by-features frame) for each source in `spatial_features`."""
    for source, rows in inputs.read_table(SPATIAL_FEATURES).groupby("source"):
        yield str(source), rows.pivot(index="sample", columns="feature", values="value")

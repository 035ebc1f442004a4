"""Matching of the sample ids in spatial files to the `samples` table."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from lymph_assets.analyses.inputs import Inputs
from lymph_assets.intake.clinical.matching import match_ids
from lymph_assets.tables.expression import SAMPLES


def resolve_sample_ids(inputs: Inputs, sample_ids: Iterable[str]) -> dict[str, str]:
    """Map each of `sample_ids` to its spelling in `samples`, or to itself if it has no unique match."""
    sample_ids = list(sample_ids)
    matches = match_ids(sample_ids, inputs.read_table(SAMPLES)["sample"])
    # Two sections of one patient may both match an id that names only the patient.
    match_counts = Counter(matches.values())
    unique_matches = {sample: match for sample, match in matches.items() if match_counts[match] == 1}
    return {sample: unique_matches.get(sample, sample) for sample in sample_ids}


def get_patients(inputs: Inputs, sample_ids: Iterable[str]) -> pd.Series:
    """Return the patients of those `sample_ids` that match a row of `samples`, indexed by sample id."""
    patients = inputs.read_table(SAMPLES).set_index("sample")["patient"]
    return pd.Series(match_ids(sample_ids, patients.index), dtype=object).map(patients)

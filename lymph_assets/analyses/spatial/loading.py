"""Reading of the files in `imaging/` and `visium/`.

The `samples` asset of every cohort imports this module, so the readers are imported only if there is a file.
"""

from typing import TYPE_CHECKING

import pandas as pd

from lymph_assets.analyses.inputs import Inputs
from lymph_assets.intake.files import IngestionLog
from lymph_assets.paths import InputDirectory

if TYPE_CHECKING:
    from lymph_assets.intake.spatial.sections import SectionFiles


def load_imaged_cells(inputs: Inputs, ingestion_log: IngestionLog) -> pd.DataFrame:
    """Read the cell tables in `imaging/`. If there are none, return an empty frame with a `sample` column."""
    files = inputs.list_files(InputDirectory.IMAGING, ingestion_log)
    if not files:
        return pd.DataFrame(columns=["sample"])
    from lymph_assets.intake.spatial.imaging import read_imaging

    return read_imaging(files, inputs.settings.space.columns, inputs.settings.space.phenotypes, ingestion_log)


def list_sections(inputs: Inputs, ingestion_log: IngestionLog) -> list[SectionFiles]:
    """Group the files in `visium/` into sections, sorted by name."""
    files = inputs.list_files(InputDirectory.VISIUM, ingestion_log)
    if not files:
        return []
    from lymph_assets.intake.spatial.sections import find_sections

    return find_sections(files, inputs.cohort, ingestion_log)
